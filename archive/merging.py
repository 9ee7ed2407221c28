"""From the crowns of all frames to one outline a tree."""

from dataclasses import dataclass

import numpy as np
import shapely

from treescout.archive.flight import SolvedFlight
from treescout.edge.frame import Sighting
from treescout.edge.geometry import measure_crowns
from treescout.edge.outlines import RAYS
from treescout.edge.ranking import best_of_each, quantile_of_each
from treescout.edge.tracking import Tracker

MEASURING_VIEWS = 3
MAX_SHARED = 0.4  # two tracks with more of the smaller crown in common are one tree


@dataclass(frozen=True)
class Merged:
    owner: np.ndarray  # the tree of each crown of the flight
    xyz_m: np.ndarray  # the centre of each tree's crown
    covariance: np.ndarray
    outlines_m: np.ndarray


def merge_crowns(flight: SolvedFlight) -> Merged:
    tracker, sightings = Tracker(), flight.sightings
    # Well placed frames go first, so that the doubtful ones join their trees and do not found their own.
    order = sorted(range(len(sightings)), key=lambda number: round(sightings[number].error_m))
    observed = {number: tracker.observe(sightings[number]) for number in order}
    track = np.concatenate([observed[number] for number in range(len(sightings))])

    xyz_m, covariance = tracker.tracks["xyz_m"], tracker.tracks["covariance"] * tracker.variance_factor
    outlines_m = _outlines_m(flight, track, xyz_m)
    keeper = _absorb_overlaps(outlines_m, np.bincount(track, flight.quality))
    standing, tree = np.unique(keeper, return_inverse=True)
    return Merged(tree[track], xyz_m[standing], covariance[standing], outlines_m[standing])


def _outlines_m(flight: SolvedFlight, track: np.ndarray, xyz_m: np.ndarray) -> np.ndarray:
    """The shape of each track's best view, at the middle size of its few best."""
    best = best_of_each(track, flight.quality + flight.whole, MEASURING_VIEWS)
    chosen = np.zeros(len(track), bool)
    chosen[best] = True
    seen_m = np.concatenate(
        [
            _at_height(sighting, wanted, xyz_m[tracks[wanted]])
            for sighting, wanted, tracks in zip(
                flight.sightings, flight.by_frame(chosen), flight.by_frame(track), strict=True
            )
        ]
    )[np.argsort(np.argsort(best))]
    owner, whole = track[best], flight.whole[best]
    first = np.searchsorted(owner, np.arange(len(xyz_m)))
    areas_m2 = measure_crowns(seen_m).area_m2
    growth = np.sqrt(quantile_of_each(owner, np.where(whole, areas_m2, np.nan), 0.5, len(xyz_m)) / areas_m2[first])
    centres_m = xyz_m[:, None, :2]
    outlines_m = centres_m + (seen_m[first] - centres_m) * np.nan_to_num(growth, nan=1)[:, None, None]

    # A crown that no frame holds whole is put together from its pieces.
    for number in np.flatnonzero(~whole[first]):
        pieces = seen_m[first[number] : np.searchsorted(owner, number, "right")]
        rim = shapely.convex_hull(shapely.multipoints(pieces.reshape(-1, 2))).exterior
        outlines_m[number] = shapely.get_coordinates(rim.interpolate(np.arange(RAYS) / RAYS, normalized=True))
    return outlines_m


def _at_height(sighting: Sighting, wanted: np.ndarray, xyz_m: np.ndarray) -> np.ndarray:
    """Outlines on the map at their trees' heights. Whole ones are centred on their trees."""
    crowns, z_m = sighting.crowns[wanted], xyz_m[:, None, 2:]
    shift_m = xyz_m[:, None, :2] - sighting.placement.to_map(crowns.centres_px[:, None], z_m)
    return sighting.placement.to_map(crowns.outlines_px, z_m) + shift_m * sighting.whole[wanted, None, None]


def _absorb_overlaps(outlines_m: np.ndarray, support: np.ndarray) -> np.ndarray:
    """For each outline, itself or the better supported one that it duplicates."""
    crowns = shapely.make_valid(shapely.polygons(outlines_m))
    first, second = shapely.STRtree(crowns).query(crowns)
    rank = np.argsort(np.argsort(-support, kind="stable"))
    strong, weak = (each[rank[first] < rank[second]] for each in (first, second))
    shared = shapely.area(shapely.intersection(crowns[strong], crowns[weak]))
    same = shared > MAX_SHARED * np.minimum(shapely.area(crowns[strong]), shapely.area(crowns[weak]))
    keeper = np.arange(len(crowns))
    for _, kept, other in sorted(zip(rank[strong[same]], strong[same], weak[same], strict=True)):
        if keeper[kept] == kept and keeper[other] == other:
            keeper[other] = kept
    return keeper

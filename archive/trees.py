"""Deriving a flight's trees from the facts in its buffer."""

from dataclasses import dataclass

import numpy as np
import shapely

from treescout.edge.buffer import Buffer
from treescout.edge.frame import Sighting
from treescout.edge.geodesy import MapGrid
from treescout.edge.geometry import CrownGeometry, measure_crowns
from treescout.edge.species import SpeciesHead
from treescout.edge.tracking import Tracker
from treescout.edge.views import VOTERS

MAX_SHARED = 0.5  # two tracks with more of the smaller crown in common are one tree
RADIUS_95 = 2.45  # standard deviations of a circular normal error


@dataclass(frozen=True)
class Trees:
    """One value a tree in each field."""

    outlines_m: np.ndarray
    geometry: CrownGeometry
    lonlat: np.ndarray
    species: np.ndarray
    confidence: np.ndarray
    views: np.ndarray
    height_m: np.ndarray
    position_error_m: np.ndarray

    def __len__(self) -> int:
        return len(self.views)


@dataclass(frozen=True)
class FlightMap:
    grid: MapGrid
    sightings: list[Sighting]
    trees: Trees
    tree_of_crown: list[np.ndarray]  # for each sighting, the index of each crown's tree


def derive_map(buffer: Buffer, grid: MapGrid, head: SpeciesHead) -> FlightMap:
    sightings, tracker = list(buffer.sightings()), Tracker()
    track = np.concatenate([tracker.observe(sighting) for sighting in sightings])
    frame_starts = np.cumsum([len(sighting.crowns) for sighting in sightings])[:-1]
    quality = np.concatenate([sighting.quality for sighting in sightings])

    xyz_m = tracker.tracks["xyz_m"]
    outlines_m = np.concatenate(
        [
            _outlines_at(each, xyz_m[tracks])
            for each, tracks in zip(sightings, np.split(track, frame_starts), strict=True)
        ]
    )[_best_of_each(track, quality, 1)]
    standing, tree_of_track = np.unique(_absorb_overlaps(outlines_m, np.bincount(track, quality)), return_inverse=True)
    tree, outlines_m = tree_of_track[track], outlines_m[standing]

    geometry = measure_crowns(outlines_m)
    lonlat = grid.to_lonlat(geometry.centre_m)
    species, confidence = head.name(_vote(buffer, sightings, head, tree, quality), lonlat)
    frame = np.repeat(np.arange(len(sightings)), [len(sighting.crowns) for sighting in sightings])
    variance_m2 = np.linalg.eigvalsh(tracker.tracks["covariance"][standing, :2, :2])[:, -1]
    trees = Trees(
        outlines_m,
        geometry,
        lonlat,
        species,
        confidence,
        views=np.bincount(np.unique([tree, frame], axis=1)[0]),
        height_m=np.full(len(standing), np.nan),
        position_error_m=RADIUS_95 * np.sqrt(variance_m2 + max(each.error_m for each in sightings) ** 2),
    )
    return FlightMap(grid, sightings, trees, np.split(tree, frame_starts))


def _outlines_at(sighting: Sighting, xyz_m: np.ndarray) -> np.ndarray:
    """Each crown's outline on the map, measured at its tree's height and centred on its position."""
    z_m = xyz_m[:, None, 2:]
    outlines_m = sighting.placement.to_map(sighting.crowns.outlines_px, z_m)
    return outlines_m - sighting.placement.to_map(sighting.crowns.centres_px[:, None], z_m) + xyz_m[:, None, :2]


def _best_of_each(owner: np.ndarray, quality: np.ndarray, count: int) -> np.ndarray:
    """The indices of each owner's `count` best entries, in order of owner."""
    order = np.lexsort((-quality, owner))
    return order[np.arange(len(order)) - np.searchsorted(owner[order], owner[order]) < count]


def _absorb_overlaps(outlines_m: np.ndarray, support: np.ndarray) -> np.ndarray:
    """For each outline, itself or the better supported one that it duplicates."""
    crowns = shapely.polygons(outlines_m)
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


def _vote(
    buffer: Buffer, sightings: list[Sighting], head: SpeciesHead, tree: np.ndarray, quality: np.ndarray
) -> np.ndarray:
    """Each tree's species probabilities: the mean over its best embedded views, weighted by their quality."""
    indices, probabilities, start = [], [np.empty((0, len(head.bias)))], 0
    for sighting in sightings:
        if embeddings := buffer.embeddings(sighting.name):
            indices += [start + crown for crown in embeddings]
            probabilities.append(head.probabilities(np.array(list(embeddings.values()), np.float32)))
        start += len(sighting.crowns)
    embedded = np.array(indices, int)
    best = _best_of_each(tree[embedded], quality[embedded], VOTERS)
    votes = np.zeros((tree.max(initial=-1) + 1, len(head.bias)))
    np.add.at(votes, tree[embedded[best]], np.concatenate(probabilities)[best] * quality[embedded[best], None])
    return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-9)

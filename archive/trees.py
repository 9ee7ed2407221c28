"""Deriving a flight's trees from the facts in its buffer."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from treescout.archive.canopy import Canopy, map_canopy
from treescout.archive.flight import SolvedFlight, solve_flight
from treescout.archive.heights import tree_heights_m
from treescout.archive.merging import Merged, merge_crowns
from treescout.edge.buffer import Buffer
from treescout.edge.camera import Orthographic, Perspective
from treescout.edge.frame import Sighting
from treescout.edge.geodesy import MapGrid
from treescout.edge.geometry import CrownGeometry, measure_crowns
from treescout.edge.ranking import quantile_of_each
from treescout.edge.species import Names, SpeciesHead
from treescout.edge.views import mean_of_views

RADIUS_95 = 2.45  # standard deviations of a circular normal error
CLEAR_SLOPE = 0.55  # a more oblique view may be blocked by a neighbour
SEVERAL_VIEWS = 3
MIN_SEEN_SHARE = 0.2  # of the frames that had a clear view


@dataclass(frozen=True)
class Trees:
    """One value a tree in each field."""

    outlines_m: np.ndarray
    geometry: CrownGeometry
    lonlat: np.ndarray
    names: Names
    views: np.ndarray
    height_m: np.ndarray
    position_error_m: np.ndarray
    covariance_m2: np.ndarray  # 2 x 2: of its place against the flight's other trees
    measured: np.ndarray  # whether one frame holds all of its crown, and enough others fix its distance

    def __len__(self) -> int:
        return len(self.views)

    @property
    def species(self) -> np.ndarray:
        return self.names.species


@dataclass(frozen=True)
class FlightMap:
    grid: MapGrid
    sightings: list[Sighting]
    trees: Trees
    tree_of_crown: np.ndarray  # through all the sightings in order; -1 for a crown that proved to be no tree
    canopy: Canopy | None


def derive_map(buffer: Buffer, grid: MapGrid, head: SpeciesHead) -> FlightMap:
    flight = solve_flight(buffer)
    merged = merge_crowns(flight)
    views = np.bincount(np.unique(merged.owner * len(flight.sightings) + flight.frame) // len(flight.sightings))
    height_m, flat = tree_heights_m(flight, merged)
    real = ~flat & _confirmed(flight, merged, views)

    geometry = measure_crowns(merged.outlines_m[real])
    lonlat = grid.to_lonlat(geometry.centre_m)
    names = head.name(_embeddings(buffer, flight, merged, head.weights.shape[1])[real], lonlat)
    map_error_m = quantile_of_each(merged.owner, flight.map_error_m, 0.5, len(views))
    covariance_m2 = merged.covariance[real, :2, :2]
    error_m = RADIUS_95 * np.sqrt(np.linalg.eigvalsh(covariance_m2)[:, -1] + map_error_m[real] ** 2)
    placed = (views[real] >= SEVERAL_VIEWS) | isinstance(flight.sightings[0].placement, Orthographic)
    measured = placed & (np.bincount(merged.owner, flight.whole)[real] > 0)
    trees = Trees(
        merged.outlines_m[real],
        geometry,
        lonlat,
        names,
        views[real],
        height_m[real],
        error_m,
        covariance_m2,
        measured,
    )
    tree_of_crown = np.where(real, np.cumsum(real) - 1, -1)[merged.owner]
    return FlightMap(grid, flight.sightings, trees, tree_of_crown, map_canopy(flight.sightings, merged.xyz_m[real]))


def _confirmed(flight: SolvedFlight, merged: Merged, views: np.ndarray) -> np.ndarray:
    """False for what was seen once, or hardly ever, where several frames had a clear view."""
    clear = np.zeros(len(views), int)
    index = cKDTree(merged.xyz_m[:, :2])
    for view in (each.placement for each in flight.sightings):
        if isinstance(view, Perspective):
            near = np.array(index.query_ball_point(view.position_m[:2], CLEAR_SLOPE * view.height_m), int)
            z_m = np.broadcast_to(merged.xyz_m[near, None, 2:], (len(near), merged.outlines_m.shape[1], 1))
            rim_px = view.to_pixels(np.dstack([merged.outlines_m[near], z_m]))
            clear[near] += ((rim_px > 0) & (rim_px < view.size_px)).all(axis=(1, 2))
    return (clear < SEVERAL_VIEWS) | (views >= np.maximum(2, MIN_SEEN_SHARE * clear))


def _embeddings(buffer: Buffer, flight: SolvedFlight, merged: Merged, size: int) -> np.ndarray:
    """Each tree's, from its best embedded views."""
    indices, views = [], list[np.ndarray]()
    for sighting, crowns in zip(flight.sightings, flight.by_frame(np.arange(len(flight.frame))), strict=True):
        embeddings = buffer.embeddings(sighting.name)
        indices += crowns[list(embeddings)].tolist()
        views += embeddings.values()
    return mean_of_views(
        np.reshape(views, (-1, size)), merged.owner[indices], flight.quality[indices], len(merged.xyz_m)
    )

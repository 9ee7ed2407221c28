"""A flight's canopy: the frames' masks, laid on the map at the height of the trees, and put to the vote."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from treescout.edge.camera import Perspective, footprint
from treescout.edge.frame import TYPICAL_CROWN_HEIGHT_M, Sighting
from treescout.edge.threads import mapped_ahead

CELL_M = 0.4
TILE_CELLS = 128
KNOT_CELLS = 8  # a frame is projected exactly at knots this far apart, and linearly between them
TILE_M = CELL_M * TILE_CELLS
NADIR_SLOPE = 0.25  # a view this oblique has a quarter of the vote, since it sees the sides of trees
MIN_PATCH_M2 = 1.0


@dataclass(frozen=True)
class Canopy:
    patches_m: np.ndarray  # polygons
    survey_m: shapely.Geometry  # the ground that was seen

    @property
    def area_m2(self) -> float:
        return float(shapely.area(self.patches_m).sum())

    @property
    def surveyed_m2(self) -> float:
        return float(self.survey_m.area)

    @property
    def cover(self) -> float:
        return min(self.area_m2 / self.surveyed_m2, 1.0)


def map_canopy(sightings: Sequence[Sighting], crowns_xyz_m: np.ndarray) -> Canopy | None:
    """Canopy is taken to be as high as the nearest of these crowns. None if no frame has a mask."""
    by_tile = defaultdict(list)
    for sighting in (each for each in sightings if each.crowns.canopy is not None):
        corners = np.floor(footprint(sighting.placement) / TILE_M).astype(int)
        for tile in product(*map(range, corners.min(axis=0), corners.max(axis=0) + 1)):
            by_tile[tile].append(sighting)

    nearest = cKDTree(crowns_xyz_m[:, :2])

    def vote(tile: tuple[int, ...]) -> tuple[list[shapely.Geometry], list[shapely.Geometry]]:
        # One more knot lies beyond each edge, so that there is one on either side of every cell.
        steps_m = (np.arange(-1, TILE_CELLS // KNOT_CELLS + 1) + 0.5) * KNOT_CELLS * CELL_M
        knots_m = np.dstack(np.meshgrid(steps_m, steps_m)) + np.multiply(tile, TILE_M)
        z_m = crowns_xyz_m[nearest.query(knots_m)[1], 2:] if len(crowns_xyz_m) else None
        ayes, cast = np.sum([_votes(each, knots_m, z_m) for each in by_tile[tile]], axis=0)
        return _polygons(2 * ayes > cast, tile), _polygons(cast > 0, tile)

    patches, survey = [], []
    for covered, seen in mapped_ahead(vote, by_tile):
        patches += covered
        survey += seen
    if not survey:
        return None
    whole = _on_map(patches)
    return Canopy(whole[shapely.area(whole) >= MIN_PATCH_M2], shapely.union_all(_on_map(survey)))


def _votes(sighting: Sighting, knots_m: np.ndarray, z_m: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each cell of a tile, the weight with which a frame votes for canopy, and with which it votes at all."""
    view, crowns = sighting.placement, sighting.crowns
    assert crowns.canopy is not None
    weight = np.ones(knots_m.shape[:2])
    z_m = np.full((*weight.shape, 1), view.ground_m + TYPICAL_CROWN_HEIGHT_M) if z_m is None else z_m
    if isinstance(view, Perspective):
        z_m = z_m.clip(max=view.position_m[2] - 0.3 * view.height_m)
        slopes = (knots_m - view.position_m[:2]) / (view.position_m[2] - z_m)
        weight /= (1 + (slopes**2).sum(axis=2) / NADIR_SLOPE**2) ** 2 * (1 + sighting.error_m**2)
    in_mask = view.to_pixels(np.dstack([knots_m, z_m])) / view.size_px * crowns.canopy.shape[::-1] - 0.5
    places, cast = _between_knots(in_mask.clip(-3e4, 3e4)), _between_knots(weight)

    def read(mask: np.ndarray) -> np.ndarray:
        return cv2.remap(mask.view(np.uint8), places, None, cv2.INTER_NEAREST)

    cast = cast * read(np.ones_like(crowns.canopy) if crowns.surveyed is None else crowns.surveyed)
    return cast * read(crowns.canopy), cast


def _between_knots(values: np.ndarray) -> np.ndarray:
    cells = cv2.resize(values.astype(np.float32), None, fx=KNOT_CELLS, fy=KNOT_CELLS)
    return cells[KNOT_CELLS:-KNOT_CELLS, KNOT_CELLS:-KNOT_CELLS]


def _polygons(mask: np.ndarray, tile: tuple[int, ...]) -> list[shapely.Geometry]:
    """In whole cells, so that those of neighbouring tiles meet exactly."""
    # A contour runs through the middles of pixels. At twice the size, each of those rounds to its cell's corner.
    doubled = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    numbers, parents = np.arange(len(contours)), hierarchy[0, :, 3]
    corners = (np.concatenate(contours)[:, 0] + 1) // 2 + TILE_CELLS * np.array(tile)
    rings = shapely.linearrings(corners, indices=np.repeat(numbers, list(map(len, contours))))
    owners = np.unique(np.where(parents < 0, numbers, parents), return_inverse=True)[1]
    order = np.lexsort((parents, owners))  # each shell before its holes
    # Cells that meet at a corner share a ring, until it is made valid.
    return list(shapely.get_parts(shapely.make_valid(shapely.polygons(rings[order], indices=owners[order]))))


def _on_map(polygons: list[shapely.Geometry]) -> np.ndarray:
    """Joined where the tiles cut them, and with the cells' staircases smoothed away."""
    pieces = np.array(polygons, object)
    cut = (shapely.bounds(pieces) % TILE_CELLS == 0).any(axis=1)
    # One union of all that is cut would take much longer than one for each group that touches.
    edges = shapely.STRtree(pieces[cut]).query(pieces[cut])
    _, groups = connected_components(coo_array((np.ones(edges.shape[1]), edges), (cut.sum(),) * 2))
    members = np.split(pieces[cut][np.argsort(groups, kind="stable")], np.bincount(groups).cumsum()[:-1])
    whole = np.append(pieces[~cut], shapely.get_parts([shapely.union_all(each) for each in members]))
    return shapely.transform(shapely.simplify(whole, 0.75), lambda cells: cells * CELL_M)

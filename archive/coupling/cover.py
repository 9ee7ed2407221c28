"""The vegetation half: canopy cover V (equation 20) and tree density D (equation 21) on a grid."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely
from scipy.spatial import cKDTree

from treescout.archive.coupling.scanlines import BLOCK_M, BLOCK_PLOTS, PLOT_M, Block, Region
from treescout.archive.inventory import StandingCrowns
from treescout.archive.stores.base import Row, Store, shapes_of
from treescout.edge.geometry import equivalent_diameter_m
from treescout.edge.progress import Progress

LINES_A_PLOT = 25  # 20 cm apart, which is exact for the canopy's cells of 40 cm
MAX_REFINEMENT, REFINED_BLOCKS = 10, 100  # a small site's errors do not average out, and it can afford closer lines
MIN_SURVEYED_M2 = 1e-3
DENSITY_DIAMETERS = 4  # the paper's "three to five times a typical crown diameter"
TYPICAL_DIAMETER_M = 6.0  # where there is no tree to tell
DISC_POINTS = 300
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True)
class Cells:
    """Those with some surveyed ground, one value a cell in each array. They are laid out from the map's origin."""

    size_m: int
    centres_m: np.ndarray
    surveyed_m2: np.ndarray
    canopy_m2: np.ndarray
    crown_m2: np.ndarray
    open_m2: np.ndarray  # under no tree, and neither roof nor water

    def __len__(self) -> int:
        return len(self.centres_m)

    @property
    def covers(self) -> dict[str, np.ndarray]:
        areas_m2 = {"canopy_cover": self.canopy_m2, "crown_cover": self.crown_m2}
        return {name: (area_m2 / self.surveyed_m2).clip(0, 1) for name, area_m2 in areas_m2.items()}  # (20)

    @property
    def mostly_surveyed(self) -> np.ndarray:
        """A sliver's cover is nearly always 0 or 1, so only these are fitted."""
        return self.surveyed_m2 >= self.size_m**2 / 2


@dataclass(frozen=True)
class Vegetation:
    cells: dict[int, Cells]  # by their size
    survey_m: shapely.Geometry
    trees_m: np.ndarray  # the centres of the standing crowns
    density_radius_m: float

    def density(self, xy_m: np.ndarray) -> np.ndarray:
        """Trees to the square metre, in the part of a circle around each place that was surveyed."""
        radius_m, shares = self.density_radius_m, np.ones(len(xy_m))
        near_edge = np.flatnonzero(~shapely.contains_xy(self.survey_m.buffer(-radius_m), xy_m))
        steps = np.arange(DISC_POINTS)
        disc_m = radius_m * np.sqrt((steps + 0.5) / DISC_POINTS) * np.exp(1j * GOLDEN_ANGLE * steps)
        shapely.prepare(self.survey_m)
        seen = sum(shapely.contains_xy(self.survey_m, xy_m[near_edge] + (each.real, each.imag)) * 1 for each in disc_m)
        shares[near_edge] = np.where(seen, seen, np.nan) / DISC_POINTS
        counts = cKDTree(self.trees_m).query_ball_point(xy_m, radius_m, return_length=True)
        return counts / (np.pi * radius_m**2 * shares)  # (21)


def measure_vegetation(
    store: Store, surveys: list[Row], sizes_m: Collection[int], closed_m: np.ndarray, progress: Progress
) -> Vegetation:
    """Each place has the canopy of the first of `surveys` that saw it. Nothing can be planted in `closed_m`."""
    flown, closed, standing = shapely.STRtree(shapes_of(surveys)), shapely.STRtree(closed_m), StandingCrowns(store)
    blocks, trees = list(_blocks(shapes_of(surveys))), []
    pieces: dict[int, list[np.ndarray]] = {size_m: [] for size_m in sizes_m}
    for done, block in enumerate(blocks, 1):
        box_m, seen, canopy = shapely.box(*block.box_m), Region(), Region()
        flight_ids, patches_m = store.shapes_near("canopy", block.box_m, "flight_id")
        for survey in (surveys[index] for index in np.sort(flown.query(box_m))):
            fresh = block.region(shapes_of([survey])) - seen
            if len(fresh.starts):
                canopy |= block.region(patches_m[flight_ids == survey["flight_id"]]) & fresh
                seen |= fresh
        crowns_m = standing.near(block.box_m)
        crowns = block.region(crowns_m) & seen
        bare = seen - (canopy | crowns | block.region(closed_m[closed.query(box_m)]))
        plots_m2 = np.dstack([block.areas_m2(each) for each in (seen, canopy, crowns, bare)])
        for size_m, so_far in pieces.items():
            so_far.append(_in_cells(block, plots_m2, size_m))
        trees.append(_own_trees(block, crowns_m))
        progress("Measuring", done, len(blocks))

    trees_m, areas_m2 = np.hsplit(np.concatenate(trees), [2])
    survey_m = shapely.union_all(shapes_of(surveys))
    typical_m = float(np.median(equivalent_diameter_m(areas_m2))) if len(trees_m) else TYPICAL_DIAMETER_M
    cells = {size_m: _joined(np.concatenate(each), size_m) for size_m, each in pieces.items()}
    return Vegetation(
        cells, survey_m, trees_m[shapely.intersects_xy(survey_m, trees_m)], round(DENSITY_DIAMETERS * typical_m, 1)
    )


def _blocks(surveys_m: np.ndarray) -> Iterator[Block]:
    spans = (shapely.bounds(shapely.get_parts(surveys_m)) // BLOCK_M).astype(int)
    corners = {each for span in spans for each in product(*map(range, span[:2], span[2:] + 1))}
    refinement = min(max(REFINED_BLOCKS // len(corners), 1), MAX_REFINEMENT)
    return (Block(BLOCK_M * np.array(corner, float), refinement * LINES_A_PLOT) for corner in sorted(corners))


def _own_trees(block: Block, crowns_m: np.ndarray) -> np.ndarray:
    """x, y and area of the crowns whose centres lie in the block."""
    crowns_m = crowns_m[shapely.area(crowns_m) > 0]
    centres_m = shapely.get_coordinates(shapely.centroid(crowns_m))
    own = ((centres_m - block.corner_m) // BLOCK_M == 0).all(axis=1)
    return np.column_stack([centres_m, shapely.area(crowns_m)])[own]


def _in_cells(block: Block, plots_m2: np.ndarray, size_m: int) -> np.ndarray:
    """The row, column and areas of each cell, as far as it lies in the block."""
    numbers = []
    for axis, start_m in enumerate(block.corner_m[::-1]):
        cells, firsts = np.unique((start_m + PLOT_M * np.arange(BLOCK_PLOTS)) // size_m, return_index=True)
        plots_m2 = np.add.reduceat(plots_m2, firsts, axis)
        numbers.append(cells)
    return np.dstack([*np.meshgrid(*numbers, indexing="ij"), plots_m2])[plots_m2[..., 0] > MIN_SURVEYED_M2]


def _joined(pieces: np.ndarray, size_m: int) -> Cells:
    rows, columns = pieces[:, :2].astype(np.int64).T
    _, firsts, cell = np.unique((rows << 32) + columns, return_index=True, return_inverse=True)
    areas_m2 = (np.bincount(cell, each).round(6).clip(min=0) for each in pieces[:, 2:].T)
    return Cells(size_m, (pieces[firsts, 1::-1] + 0.5) * size_m, *areas_m2)

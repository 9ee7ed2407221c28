"""The vegetation half: canopy cover V (equation 20) and tree density D (equation 21) on a grid."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely
from scipy.spatial import cKDTree

from treescout.archive.coupling.scanlines import BLOCK_M, BLOCK_PLOTS, PLOT_M, Block, Region
from treescout.archive.inventory import StandingCrowns
from treescout.archive.stores.base import Row, Store, shapes_of
from treescout.edge.errors import InputError
from treescout.edge.geometry import equivalent_diameter_m
from treescout.edge.progress import Progress, silent
from treescout.edge.threads import mapped_ahead

# Lines are from 2 cm to 50 cm apart: a small site's errors do not average out, and it can afford more of them.
LINES_A_PLOT, LINES_IN_ALL = (10, 250), 2500
MIN_SURVEYED_M2 = 1e-3
OVERHANG_M = 30.0  # of a crown, beyond the survey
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

    def usable(self, limit: int) -> tuple[np.ndarray, int]:
        """Up to so many of those that are at least half surveyed, at random, and how many of them there are.

        A sliver's cover is nearly always 0 or 1.
        """
        indices = np.flatnonzero(self.surveyed_m2 >= self.size_m**2 / 2)
        return np.sort(np.random.default_rng(0).permutation(indices)[:limit]), len(indices)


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
        seen = sum(shapely.contains_xy(self.survey_m, xy_m[near_edge] + (each.real, each.imag)) * 1 for each in disc_m)
        shares[near_edge] = np.where(seen, seen, np.nan) / DISC_POINTS
        counts = cKDTree(self.trees_m).query_ball_point(xy_m, radius_m, return_length=True)
        return counts / (np.pi * radius_m**2 * shares)  # (21)


def measure_vegetation(
    store: Store,
    surveys: list[Row],
    sizes_m: Collection[int],
    closed_m: Sequence[shapely.Geometry] = (),
    boundary_m: shapely.Geometry | None = None,
    progress: Progress = silent,
) -> Vegetation:
    """Each place has the canopy of the first of `surveys` that saw it. Nothing can be planted in `closed_m`."""
    flown, closed, standing = shapely.STRtree(shapes_of(surveys)), shapely.STRtree(closed_m), StandingCrowns(store)
    survey_m = shapely.union_all(shapes_of(surveys))
    survey_m = survey_m if boundary_m is None else (survey_m & boundary_m).buffer(0)
    if survey_m.area < MIN_SURVEYED_M2:
        raise InputError("nothing inside the `boundary` has been surveyed; is it a layer of polygons?")
    shapely.prepare(survey_m)
    blocks, trees = _blocks(survey_m), []

    def read(block: Block) -> _Contents:
        box_m, crowns_m = shapely.box(*block.box_m), standing.near(block.box_m)
        if not survey_m.covers(box_m):
            crowns_m = crowns_m[shapely.intersects(survey_m, crowns_m)]
        trees.append(_own_trees(block, crowns_m, boundary_m))
        progress("Measuring", len(trees), len(blocks))
        flight_ids, patches_m = store.shapes_near("canopy", block.box_m, "flight_id")
        near = (surveys[index] for index in np.sort(flown.query(box_m)))
        flights = [(shapes_of([each]), patches_m[flight_ids == each["flight_id"]]) for each in near]
        return _Contents(block, flights, crowns_m, closed.geometries[closed.query(box_m)], boundary_m)

    pieces = list(mapped_ahead(lambda contents: contents.measure(sizes_m), map(read, blocks), most_threads=2))
    cells = {size_m: _joined(np.concatenate([each[size_m] for each in pieces]), size_m) for size_m in sizes_m}
    trees_m, areas_m2 = np.hsplit(np.concatenate(trees), [2])
    typical_m = float(np.median(equivalent_diameter_m(areas_m2))) if len(trees_m) else TYPICAL_DIAMETER_M
    return Vegetation(cells, survey_m, trees_m, round(DENSITY_DIAMETERS * typical_m, 1))


@dataclass(frozen=True)
class _Contents:
    """The polygons that meet a block."""

    block: Block
    flights: list[tuple[np.ndarray, np.ndarray]]  # the survey and the canopy of each, the newest first
    crowns_m: np.ndarray
    closed_m: np.ndarray
    boundary_m: shapely.Geometry | None

    def measure(self, sizes_m: Collection[int]) -> dict[int, np.ndarray]:
        block, seen, canopy = self.block, Region(), Region()
        for survey_m, patches_m in self.flights:
            canopy, seen = canopy | (block.region(patches_m) - seen), seen | block.region(survey_m)
        crowns = block.region(self.crowns_m)
        shade = canopy | crowns
        seen |= shade  # a crown that overhangs the survey's edge was seen too
        regions = [seen, canopy, crowns, seen - (shade | block.region(self.closed_m))]
        if self.boundary_m is not None:
            site = block.region(np.array([self.boundary_m]))
            regions = [each & site for each in regions]
        plots_m2 = np.dstack([block.areas_m2(each) for each in regions])
        return {size_m: _in_cells(block, plots_m2, size_m) for size_m in sizes_m}


def _blocks(survey_m: shapely.Geometry) -> list[Block]:
    bounds_m = shapely.bounds(shapely.get_parts(survey_m)) + OVERHANG_M * np.array([-1, -1, 1, 1])
    spans = (bounds_m // BLOCK_M).astype(int)
    corners = {each for span in spans for each in product(*map(range, span[:2], span[2:] + 1))}
    lines = int(np.clip(LINES_IN_ALL // len(corners), *LINES_A_PLOT))
    return [Block(BLOCK_M * np.array(corner, float), lines) for corner in sorted(corners)]


def _own_trees(block: Block, crowns_m: np.ndarray, boundary_m: shapely.Geometry | None) -> np.ndarray:
    """x, y and area of the crowns whose centres lie in the block, and inside the boundary."""
    areas_m2 = shapely.area(crowns_m)
    centres_m = shapely.get_coordinates(shapely.centroid(crowns_m[areas_m2 > 0]))
    own = ((centres_m - block.corner_m) // BLOCK_M == 0).all(axis=1)
    if boundary_m is not None:
        own &= shapely.contains_xy(boundary_m, centres_m)
    return np.column_stack([centres_m, areas_m2[areas_m2 > 0]])[own]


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

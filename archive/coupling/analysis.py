"""The whole analysis: from an archive and an activity file to the grid, the fits and the places to plant."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from treescout.archive.coupling.activity import MIN_PULL, REACH_DECAYS, ActivityIndex
from treescout.archive.coupling.controls import read_controls
from treescout.archive.coupling.counts import MAX_SITE_M, Calibration, Counts
from treescout.archive.coupling.cover import Cells, measure_vegetation
from treescout.archive.coupling.features import DECAYS_M, read_extract, read_features
from treescout.archive.coupling.intervals import Estimate
from treescout.archive.coupling.models import Fits, Sample, correlate, fit_models
from treescout.archive.coupling.settings import PARTS, Activity
from treescout.archive.inventory import surveys_newest_first
from treescout.archive.layer_files import Surroundings
from treescout.archive.stores.base import Store, shapes_of
from treescout.edge.documents import Record
from treescout.edge.geodesy import MapGrid
from treescout.edge.progress import Progress

MAX_FITTED, MAX_COMPARED = 10_000, 50_000  # cells: for the models, and for each row of Table 1
PLACES_LISTED = 100
MIN_OPEN_M2 = 25.0  # room for one crown
CAUTION = (
    "Whatever is found here is an association between places, not a cause. It does not show that people avoid or "
    "seek trees, or that either makes the other scarce."
)


class GridSize(Record):
    """A row of Table 1."""

    cell_m: int
    cells: int
    mean_cover: float | None
    mean_activity: float | None
    correlation: Estimate | None
    statement: str | None  # why there is no correlation


class Place(Record):
    rank: int
    lat: float
    lon: float
    activity: float
    cover: float
    open_m2: float
    unshaded_activity: float


class Coupling(Record):
    """What coupling.json holds."""

    cell_m: int
    cells: int
    surveyed_m2: float
    canopy_m2: float
    crown_m2: float
    trees: int
    density_radius_m: float
    cover: str
    weights: dict[str, float]
    activity_unit: str | None
    calibration: Calibration | None
    fits: Fits | None
    caution: str = CAUTION
    sensitivity: list[GridSize]
    planting: list[Place]
    notes: list[str]


@dataclass(frozen=True)
class Analysis:
    coupling: Coupling
    grid: MapGrid
    survey_m: shapely.Geometry
    cells: Cells
    columns: dict[str, np.ndarray]  # of the layer `grid`
    sample: Sample | None  # the cells that were fitted


def analyse(store: Store, settings: Activity, folder: Path, progress: Progress) -> Analysis:
    """The files that `settings` names are looked for from `folder`."""
    surveys, grid, shares = surveys_newest_first(store), store.grid, settings.shares
    decay_m = max((settings.part(name).decay_m or DECAYS_M[name] for name in shares), default=0)
    margins_m = (MAX_SITE_M + REACH_DECAYS * decay_m) * np.array([-1, -1, 1, 1])
    around = Surroundings(grid.crs, shapely.total_bounds(shapes_of(surveys)) + margins_m)
    extract = read_extract(folder / settings.openstreetmap, around) if settings.openstreetmap else {}
    # A part without a weight still has roofs or water, on which nothing can be planted.
    given = [name for name in PARTS if settings.openstreetmap or settings.part(name).file]
    parts = {name: read_features(name, settings.part(name), folder, extract, around) for name in given}
    counts = Counts.read(folder / settings.counts, grid, shapes_of(surveys)) if settings.counts else None
    boundary_m = None
    if outline := settings.boundary:
        shapes_m = shapely.make_valid(around.read(folder / outline.file, outline.layer).shapes)
        boundary_m = shapely.union_all(shapely.buffer(shapes_m, 0))

    closed_m = [shape_m for part in parts.values() for shape_m in part.closed_m]
    sizes_m = {settings.cell_m, *settings.sensitivity_m}
    vegetation = measure_vegetation(store, surveys, sizes_m, closed_m, boundary_m, progress)
    cells = vegetation.cells[settings.cell_m]
    activity, activity_at, calibration, sample, notes = np.full(len(cells), np.nan), None, None, None, list[str]()
    if shares:
        index = ActivityIndex({name: parts[name] for name in shares}, shares, cells.centres_m)
        notes = [
            f"The part `{name}` has no feature near the survey, so it adds next to nothing to the index."
            for name, peak in index.peaks.items()
            if peak < MIN_PULL
        ]
        calibration = counts and counts.calibrate(index.at(counts.sites_m))
        factor = calibration.factor if calibration else 1.0
        activity, activity_at = factor * index.of_cells, lambda xy_m: factor * index.at(xy_m)
        sample = _sample(cells, activity, settings, folder, around, notes)

    columns = {
        **cells.covers,
        "surveyed_m2": cells.surveyed_m2,
        "tree_density": vegetation.density(cells.centres_m),
        "activity": activity,
        "open_m2": cells.open_m2,
        **_planting(cells, activity),
    }
    coupling = Coupling(
        cell_m=cells.size_m,
        cells=len(cells),
        surveyed_m2=cells.surveyed_m2.sum(),
        canopy_m2=cells.canopy_m2.sum(),
        crown_m2=cells.crown_m2.sum(),
        trees=len(vegetation.trees_m),
        density_radius_m=vegetation.density_radius_m,
        cover=settings.cover,
        weights={str(name): share for name, share in shares.items()},
        activity_unit=("persons/min" if calibration else "index") if shares else None,
        calibration=calibration,
        fits=sample and fit_models(sample),
        sensitivity=[
            _grid_size(vegetation.cells[size_m], settings.cover, activity_at)
            for size_m in sorted(set(settings.sensitivity_m))
        ],
        planting=_places(grid, cells, columns, settings.cover),
        notes=notes,
    )
    return Analysis(coupling, grid, vegetation.survey_m, cells, columns, sample)


def _sample(
    cells: Cells, activity: np.ndarray, settings: Activity, folder: Path, around: Surroundings, notes: list[str]
) -> Sample:
    chosen, usable = cells.usable(MAX_FITTED)
    if len(chosen) < usable:
        notes.append(f"The models are fitted to {len(chosen):,} of {usable:,} cells, drawn at random.")
    controls = read_controls(settings.controls if len(chosen) else {}, folder, around, cells.centres_m[chosen])
    known = np.isfinite([activity[chosen], *controls.values()]).all(axis=0)
    if not known.all():
        notes.append(f"{(~known).sum()} cell(s) are left out of the fits, because a control has no value there.")
    if same := [name for name, values in controls.items() if len(np.unique(values[known])) < 2]:
        notes.append(f"Left out of the fits, being the same everywhere: {', '.join(same)}.")
    controls, chosen = {name: values[known] for name, values in controls.items() if name not in same}, chosen[known]
    return Sample(cells.centres_m[chosen], cells.covers[settings.cover][chosen], activity[chosen], controls)


def _grid_size(cells: Cells, name: str, activity_at: Callable[[np.ndarray], np.ndarray] | None) -> GridSize:
    used, _ = cells.usable(MAX_COMPARED)
    cover, xy_m = cells.covers[name][used], cells.centres_m[used]
    sample = Sample(xy_m, cover, activity_at(xy_m), {}) if activity_at else None
    obstacle = sample.obstacle() if sample else None
    return GridSize(
        cell_m=cells.size_m,
        cells=len(cover),
        mean_cover=cover.mean() if len(cover) else None,
        mean_activity=sample.activity.mean() if sample and len(cover) else None,
        correlation=correlate(sample) if sample and not obstacle else None,
        statement=obstacle,
    )


def _planting(cells: Cells, activity: np.ndarray) -> dict[str, np.ndarray]:
    """Planting shades the most people where the most walk over open ground."""
    unshaded = activity * cells.open_m2 / cells.size_m**2
    candidates = np.flatnonzero((unshaded > 0) & (cells.open_m2 >= MIN_OPEN_M2))
    ranks = np.zeros(len(cells), int)
    ranks[candidates[np.argsort(-unshaded[candidates], kind="stable")]] = np.arange(1, len(candidates) + 1)
    return {"unshaded_activity": unshaded, "planting_rank": np.ma.masked_equal(ranks, 0)}


def _places(grid: MapGrid, cells: Cells, columns: dict[str, np.ndarray], cover: str) -> list[Place]:
    ranks = columns["planting_rank"]
    best = np.ma.argsort(ranks)[: min(np.ma.count(ranks), PLACES_LISTED)]
    return [
        Place(
            rank=ranks[cell],
            lat=round(lat, 7),
            lon=round(lon, 7),
            cover=round(columns[cover][cell], 3),
            open_m2=round(cells.open_m2[cell], 1),
            **{name: round(columns[name][cell], 4) for name in ("activity", "unshaded_activity")},
        )
        for cell, (lon, lat) in zip(best, grid.to_lonlat(cells.centres_m[best]).tolist(), strict=True)
    ]

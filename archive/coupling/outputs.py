"""What `couple` leaves in its folder."""

from pathlib import Path

import numpy as np
import shapely

from treescout.archive.coupling.analysis import Analysis, Coupling, Place
from treescout.archive.coupling.models import Fit, Fits
from treescout.archive.exports import export_table
from treescout.archive.pages.rendering import MAP_AND_CHARTS, MapData, is_ours, jpeg_url, render
from treescout.archive.report.frames import read_frames
from treescout.archive.report.mosaic import Mosaic, make_mosaics
from treescout.archive.stores.base import Store
from treescout.archive.vectors import write_layer
from treescout.edge.errors import InputError
from treescout.edge.files import staged

PAGE, FITS, GRID, PLANTING = "coupling.html", "coupling.json", "grid.gpkg", "planting.csv"
FILES = (PAGE, FITS, GRID, PLANTING)
MAX_PICTURED_FRAMES = 1000
MAX_POINTS = 2000
PINS = 10
DECIMALS = {"surveyed_m2": 0, "open_m2": 0, "tree_density": 1}  # on the page


def require_own(out: Path) -> None:
    """An earlier analysis is replaced, but nothing else is."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is not a folder; choose another --out")
    if not is_ours(out / PAGE) and (taken := [name for name in FILES if (out / name).exists()]):
        raise InputError(f"{out} already holds a {taken[0]} that is not from `treescout couple`; choose another --out")


def backdrop(store: Store, analysis: Analysis) -> list[Mosaic]:
    if store.number("SELECT count(*) FROM frames") > MAX_PICTURED_FRAMES:
        return []
    return make_mosaics(store, read_frames(store), analysis.survey_m)


def write_outputs(analysis: Analysis, mosaics: list[Mosaic], title: str, out: Path) -> None:
    """All are written before any takes the place of an older one."""
    coupling, centres_m = analysis.coupling, analysis.cells.centres_m
    squares_m = shapely.box(*(centres_m - coupling.cell_m / 2).T, *(centres_m + coupling.cell_m / 2).T)
    with staged(out / FITS) as draft:
        draft.write_text(coupling.model_dump_json(indent=2), encoding="utf-8")
        draft.with_name(PAGE).write_bytes(_render(analysis, squares_m, mosaics, title))
        wkb = shapely.to_wkb(squares_m)
        write_layer(draft.with_name(GRID), "GPKG", "grid", analysis.columns, wkb, "Polygon", analysis.grid.crs)
        if coupling.planting:
            kinds: dict[str, type] = dict.fromkeys(Place.model_fields, float) | {"rank": int}
            export_table([place.model_dump() for place in coupling.planting], kinds, draft.with_name(PLANTING))
        for name in (PAGE, f"{GRID}-wal", f"{GRID}-shm", GRID, PLANTING):  # an old log would spoil the new grid
            if draft.with_name(name).exists():
                draft.with_name(name).replace(out / name)
            else:
                (out / name).unlink(missing_ok=True)


def _render(analysis: Analysis, squares_m: np.ndarray, mosaics: list[Mosaic], title: str) -> bytes:
    coupling, sample = analysis.coupling, analysis.sample
    on_map = MapData(analysis.grid, shapely.total_bounds(squares_m))
    columns = analysis.columns | {"tree_density": 1e4 * analysis.columns["tree_density"]}
    shown = {name: np.ma.masked_invalid(each).round(DECIMALS.get(name, 3)) for name, each in columns.items()}
    points = np.column_stack([sample.activity, sample.cover]).round(4) if sample else np.empty((0, 2))
    data = {
        "frame": on_map.frame(),
        "mosaics": [{"bounds": on_map.box(each.bounds_m), "url": jpeg_url(each.jpeg)} for each in mosaics],
        "outlines": on_map.outlines(squares_m),
        "cells": {name: each.tolist() for name, each in shown.items() if each.count()},
        "fits": coupling.fits and coupling.fits.model_dump(),
        "points": points[:: len(points) // MAX_POINTS + 1].tolist(),
        "unit": coupling.activity_unit,
        "cell_m": coupling.cell_m,
        "radius": coupling.density_radius_m,
        "pins": PINS,
    }
    figures, models = _figures(coupling), _models(coupling.fits)
    return render("coupling", MAP_AND_CHARTS, data, title=title, coupling=coupling, figures=figures, models=models)


def _figures(coupling: Coupling) -> dict[str, str]:
    return {
        "Surveyed": f"{coupling.surveyed_m2 / 1e4:,.2f} ha",
        "Canopy cover": f"{coupling.canopy_m2 / coupling.surveyed_m2:.0%}",
        "Crown cover": f"{coupling.crown_m2 / coupling.surveyed_m2:.0%}",
        "Trees": f"{coupling.trees:,}",
        "Trees a hectare": f"{1e4 * coupling.trees / coupling.surveyed_m2:,.0f}",
    }


def _models(fits: Fits | None) -> list[tuple[str, str, Fit | None]]:
    if not fits or not fits.quantile:
        return []
    return [
        ("Log-linear", "ln(1 / (V + 0.01)) = θ0 + θ1 H* + θ2 Z", fits.log_linear),
        ("Exponential decay", "V = a exp(-b H*) + c", fits.exponential_decay),
        ("LOESS", "A smooth curve of no set shape", fits.loess),
        *((f"Quantile {tau}", "V = α0 + α1 H* + α2 H*² + α3 Z", fit) for tau, fit in fits.quantile.items()),  # noqa: RUF001
    ]

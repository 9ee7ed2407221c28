"""Putting the flight report together."""

from datetime import datetime
from itertools import chain, cycle

import numpy as np
import shapely

from treescout.archive import inventory
from treescout.archive.coupling.cover import measure_vegetation
from treescout.archive.coupling.scanlines import BLOCK_M
from treescout.archive.pages.rendering import MAP_AND_CHARTS, MapData, jpeg_url, render
from treescout.archive.report import portraits
from treescout.archive.report.frames import footprints_m, read_frames
from treescout.archive.report.inspection import inspect_survey
from treescout.archive.report.mosaic import make_mosaics
from treescout.archive.stores.base import Row, Store, shapes_of
from treescout.edge.errors import InputError
from treescout.edge.species import UNKNOWN

MAX_TREES = 200_000
# Bright enough to stand out from a picture of foliage.
COLOURS = ("#ffb000", "#3fb4ff", "#ff5c8a", "#2fe0c0", "#b98cff", "#f5f03a", "#ff6d2e", "#4f6bff", "#a4e83c", "#ff9ff0")
RARE_COLOURS = ("#c9a27e", "#8fb0c4", "#c794ab", "#9cc2a5")
UNKNOWN_COLOUR = "#f4f4f4"
LEGEND_SPECIES = 12
SHOWN = (
    *("tree_id", "species", "confidence", "best_guess", "verified", "views", "diameter_m", "area_m2", "height_m"),
    *("lat", "lon", "position_error_m", "status", "last_seen", "growth_m", "asset_id", "note"),
)


def render_report(store: Store, title: str) -> bytes:
    surveys = inventory.surveys_newest_first(store)
    if (count := store.number("SELECT count(*) FROM trees")) > MAX_TREES:
        raise InputError(f"{store.name} has {count:,} trees, and a report holds at most {MAX_TREES:,}; open it in QGIS")
    trees, frames = list(inventory.current_trees(store, (*SHOWN, "geom"))), read_frames(store)
    vegetation = measure_vegetation(store, surveys, [BLOCK_M])
    inspection, species, outlines_m = inspect_survey(store, frames), _species(trees), shapes_of(trees)
    packed = portraits.pack_portraits(store, [row["tree_id"] for row in trees if row["tree_id"] is not None])

    on_map = MapData(store.grid, shapely.total_bounds(np.append(outlines_m, vegetation.survey_m)))
    overlays = [
        ("gaps", "#ff2d2d", True, True, inspection.gaps_m),
        ("blurred frames", "#ff9d00", False, True, footprints_m(inspection.blurred)),
        ("frames", "#ffffff", False, False, footprints_m(frames)),
    ]
    data = {
        "frame": on_map.frame(),
        "mosaics": [
            {"bounds": on_map.box(mosaic.bounds_m), "url": jpeg_url(mosaic.jpeg)}
            for mosaic in make_mosaics(store, frames, vegetation.survey_m, trees)
        ],
        "outlines": on_map.outlines(outlines_m),
        "overlays": [
            {"name": name, "colour": colour, "filled": filled, "shown": shown, "outlines": on_map.outlines(shapes_m)}
            for name, colour, filled, shown, shapes_m in overlays
            if len(shapes_m)
        ],
        "trees": {column: [row[column] for row in trees] for column in SHOWN},
        "species": species,
        "legend": LEGEND_SPECIES,
        "pictures": {
            "places": [packed.places.get(row["tree_id"], -1) for row in trees],
            "across": portraits.ACROSS,
        },
    }

    cells, flights = vegetation.cells[BLOCK_M], _flights(store, surveys)
    widths_m = [row["diameter_m"] for row in trees if row["diameter_m"]]
    figures = {
        "Trees": f"{len(trees):,}",
        "Species": f"{sum(row['species'] != UNKNOWN for row in species):,}",
        "Named": f"{np.mean([row['species'] != UNKNOWN for row in trees] or 0):.0%}",
        "Canopy cover": f"{cells.canopy_m2.sum() / vegetation.survey_m.area:.0%}",
        "Surveyed": f"{vegetation.survey_m.area / 1e4:,.2f} ha",
        "Median crown": f"{np.median(widths_m):.1f} m" if widths_m else "\N{EN DASH}",
    }
    return render(
        "report",
        MAP_AND_CHARTS,
        data,
        title=title,
        subtitle=_subtitle(flights),
        inspection=inspection,
        figures=figures,
        species=species,
        verified=sum(bool(row["verified"]) for row in trees),
        heights=sum((row["height_m"] or 0) > 0 for row in trees),
        flights=flights,
        sheets=map(jpeg_url, packed.sheets),
        crs=store.grid.crs.name,
    )


def _species(trees: list[Row]) -> list[Row]:
    rows, colours = inventory.by_species(inventory.measures_of(trees)), chain(COLOURS, cycle(RARE_COLOURS))
    return [
        row
        | {"share": row["trees"] / len(trees), "colour": UNKNOWN_COLOUR if row["species"] == UNKNOWN else next(colours)}
        for row in rows
    ]


def _flights(store: Store, surveys: list[Row]) -> list[Row]:
    flights = {row["flight_id"]: row for row in store.select("flights")}
    return [
        flights[row["flight_id"]] | {"surveyed_ha": row["area_m2"] / 1e4, "canopy_cover": row["canopy_cover"]}
        for row in surveys
    ]


def _subtitle(flights: list[Row]) -> str:
    flown = flights[0]["flown"] and datetime.fromisoformat(flights[0]["flown"])
    date = f"{flown.day} {flown:%B %Y}" if flown else ""
    if len(flights) > 1:
        return f"{len(flights):,} flights{date and ', the latest on '}{date}"
    return f"Flown on {date}" if date else ""

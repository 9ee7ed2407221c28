"""A tree's record as its history implies it, before people have their say."""

import math
from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np
import shapely

from treescout.archive.stores.base import Row
from treescout.archive.stores.schema import SIZES
from treescout.edge.geodesy import MapGrid
from treescout.edge.geometry import measure_crowns
from treescout.edge.species import UNKNOWN

FOUND, MISSED, BARE = "found", "missed", "bare"  # what a flight says of a tree
NEW, SEEN_AGAIN, NOT_SEEN, NOT_FLOWN, GONE = "new", "seen again", "not seen", "not flown", "gone"

# Standard deviations of the change in a crown's diameter between two flights.
USUAL_SCATTER = 0.25  # of its logarithm, on real flights, where too few trees are shared to measure it
SHARED_ERROR = 0.06  # what light and scale do to all crowns alike, which no scatter shows
RIM_ERROR_M = 0.2
MIN_SHARED_TREES = 10
GROWTH_SIGMAS = 2.0


def in_order(flight: Row) -> tuple[float, int]:
    return flight["order_s"], flight["flight_id"]


def best_sighting(history: Sequence[Row], flights: Mapping[int, Row]) -> Row | None:
    """The newest that measured the crown well, or else the newest."""
    sightings = (row for row in history if row["finding"] == FOUND)
    return max(sightings, key=lambda row: (bool(row["measured"]), in_order(flights[row["flight_id"]])), default=None)


def derive_state(history: Sequence[Row], flights: Mapping[int, Row]) -> Row:
    """The columns that flights can fill in."""
    history = sorted(history, key=lambda row: in_order(flights[row["flight_id"]]))
    sightings = [row for row in history if row["finding"] == FOUND]
    if not (outline := best_sighting(history, flights)):
        return {"status": _status(history, flights)}
    named = [row for row in sightings if row["species"] != UNKNOWN] or sightings
    guessed = [row for row in named if row["best_guess"]] or named
    dates = [date for row in sightings if (date := flights[row["flight_id"]]["flown"])]
    model = flights[outline["flight_id"]]["model"]
    # Two finders draw the same crown differently.
    alike = [row for row in sightings if row["measured"] and flights[row["flight_id"]]["model"] == model]
    return {
        **{column: outline[column] for column in ("geom", *SIZES, "position_error_m", "lat", "lon")},
        "species": named[-1]["species"],
        "confidence": named[-1]["confidence"],
        "best_guess": guessed[-1]["best_guess"],
        "views": sum(row["views"] for row in sightings),
        "height_m": next((row["height_m"] for row in reversed(sightings) if row["height_m"] is not None), None),
        "status": _status(history, flights),
        "provisional": not any(flights[row["flight_id"]]["ended"] for row in sightings),
        "first_seen": dates[0][:10] if dates else None,
        "last_seen": dates[-1][:10] if dates else None,
        "growth_m": _growth_m(alike[0], alike[-1], flights) if alike else None,
    }


def size_scatter(ratios: np.ndarray) -> float | None:
    """How well two flights agree on the diameters of the crowns that they share, whatever they all have grown."""
    if len(ratios) < MIN_SHARED_TREES:
        return None
    changes = np.log(ratios)
    return round(float(np.percentile(np.abs(changes - np.median(changes)), 85)) / 1.44, 3)  # as for a normal error


def measure_outline(outline_m: shapely.Geometry, grid: MapGrid) -> Row:
    """The sizes and place of an outline that a person drew."""
    largest = max(shapely.get_parts(shapely.force_2d(outline_m).buffer(0)), key=shapely.area, default=None)
    if largest is None or largest.is_empty:
        return {}
    crown = measure_crowns(np.array(largest.exterior.coords)[None, :-1])
    lon, lat = grid.to_lonlat(crown.centre_m[0]).round(8).tolist()
    return {"lat": lat, "lon": lon, **{size: round(getattr(crown, size).item(), 3) for size in SIZES}}


def times_bare(history: Sequence[Row], flights: Mapping[int, Row]) -> int:
    """How many flights have found its place bare since it was last found."""
    newest_first = sorted(history, key=lambda row: in_order(flights[row["flight_id"]]), reverse=True)
    return sum(row["finding"] == BARE for row in takewhile(lambda row: row["finding"] != FOUND, newest_first))


def _status(history: Sequence[Row], flights: Mapping[int, Row]) -> str:
    if times_bare(history, flights):
        return GONE
    latest = {row["finding"] for row in history if flights[row["flight_id"]]["latest"]}
    if FOUND not in latest:
        return NOT_SEEN if latest else NOT_FLOWN
    return NEW if sum(row["finding"] == FOUND for row in history) == 1 else SEEN_AGAIN


def _growth_m(first: Row, last: Row, flights: Mapping[int, Row]) -> float | None:
    scatters = [each for row in (first, last) if (each := flights[row["flight_id"]]["size_scatter"]) is not None]
    first_m, last_m = first["diameter_m"], last["diameter_m"]
    sigma = math.hypot(max(scatters, default=USUAL_SCATTER), SHARED_ERROR, RIM_ERROR_M / first_m)
    return round(last_m - first_m, 2) if abs(math.log(last_m / first_m)) > GROWTH_SIGMAS * sigma else None

"""Pedestrian counts, laid out as in Table 8, and the one factor that turns the index H into the flow H*."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from treescout.archive.coupling.activity import MIN_PULL
from treescout.edge import tables
from treescout.edge.documents import Record
from treescout.edge.errors import InputError
from treescout.edge.geodesy import MapGrid

COLUMNS = {
    "site": ("site", "location", "place"),
    "slot": ("slot", "period"),
    "interval": ("interval", "time"),
    "minutes": ("T (min)", "minutes", "duration (min)", "duration", "T", "T (minutes)"),
    "persons": ("N (persons)", "persons", "count", "people", "pedestrians", "N", "N (people)"),
    "flow": ("H (persons/min)", "persons/min", "flow", "H"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude", "lng", "long"),
}
REQUIRED = ("site", "minutes", "persons", "lat", "lon")
MAX_MINUTES, MAX_PERSONS = 1e6, 1e9
GROUPED = r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*"
SAME_PLACE_DEG = 1e-4
MAX_SITE_M = 1000.0  # from the survey


class Count(Record):
    site: str
    slot: str
    interval: str
    minutes: float
    persons: int
    persons_per_min: float


class Site(Record):
    site: str
    lat: float
    lon: float
    persons_per_min: float  # over all its counts
    index: float = 0.0
    fitted_per_min: float = 0.0


class Calibration(Record):
    factor: float  # persons a minute, at an index of 1
    sites: list[Site]
    counts: list[Count]


@dataclass(frozen=True)
class Counts:
    path: Path
    counts: list[Count]
    sites: list[Site]
    sites_m: np.ndarray

    @classmethod
    def read(cls, path: Path, grid: MapGrid, surveys_m: np.ndarray) -> "Counts":
        counts, sites = read_counts(path)
        sites_m = grid.to_map(np.array([(site.lon, site.lat) for site in sites]))
        for site, place_m in zip(sites, sites_m, strict=True):
            if not (
                np.isfinite(place_m).all() and shapely.dwithin(surveys_m, shapely.Point(place_m), MAX_SITE_M).any()
            ):
                raise InputError(
                    f"{path}: {site.site} is at latitude {site.lat:g}, longitude {site.lon:g}, "
                    f"over {MAX_SITE_M:g} m from the survey; are they swapped?"
                )
        return cls(path, counts, sites, sites_m)

    def calibrate(self, index: np.ndarray) -> Calibration:
        """By least squares through the origin. `index` is H at each site."""
        flows = np.array([site.persons_per_min for site in self.sites])
        if index.max() < MIN_PULL:  # the factor would be the counts divided by next to nothing
            raise InputError(f"{self.path}: no site is near a road, a function or water, so the index cannot be scaled")
        if not (factor := float(flows @ index / (index @ index))):
            raise InputError(f"{self.path}: nobody was counted, so the index cannot be scaled")
        fitted = [
            site.model_copy(update={"index": own, "fitted_per_min": factor * own})
            for site, own in zip(self.sites, index.tolist(), strict=True)
        ]
        return Calibration(factor=factor, sites=fitted, counts=self.counts)


def read_counts(path: Path) -> tuple[list[Count], list[Site]]:
    """A site's name and place may stand in its first row alone, as merged cells leave them."""
    counts, places = list[Count](), dict[str, tuple[str, float, float]]()
    for row in tables.read_table(path, COLUMNS, REQUIRED):
        where, name = f"{path}, line {row.line}", " ".join(row.text("site").split())
        if not name and not (counts and (row.text("slot") or row.text("interval"))):
            raise InputError(f"{where} has no site")
        key, lat, lon = (name or counts[-1].site).casefold(), row.number("lat", -90, 90), row.number("lon", -180, 180)
        if lat is not None and lon is not None:
            if np.abs(np.subtract(places.setdefault(key, (name, lat, lon))[1:], (lat, lon))).max() > SAME_PLACE_DEG:
                raise InputError(f"{where}: {places[key][0]} is at another place than before; give each its own name")
        elif key not in places:
            raise InputError(f"{where}: {name} has no lat and lon")
        counts.append(_count(row, places[key][0], where))

    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for count in counts:
        totals[count.site] += count.persons, count.minutes
    sites = [
        Site(site=name, lat=lat, lon=lon, persons_per_min=np.divide(*totals[name]))
        for name, lat, lon in places.values()
    ]
    return counts, sites


def _count(row: tables.Row, site: str, where: str) -> Count:
    stated, text = row.number("flow", 0, MAX_PERSONS), row.text("persons")
    for column, unclear in (("persons", r"\d+[,.]000"), ("minutes", GROUPED)):
        if stated is None and re.fullmatch(unclear, row.text(column)):
            raise InputError(
                f"{where}: {row.text(column)} {column} could be read in two ways; write it with no separator"
            )
    # People come whole, so 1,350 and 1.350 can only be 1350.
    persons = float(re.sub(r"\D", "", text)) if re.fullmatch(GROUPED, text) else row.number("persons", 0, MAX_PERSONS)
    if not (minutes := row.number("minutes", 0, MAX_MINUTES)) or persons is None:
        raise InputError(f"{where} needs the minutes and the persons that were counted in them")
    if persons % 1:
        raise InputError(f"{where}: {text} is not a whole number of persons")
    flow, names = persons / minutes, {"site": site, "slot": row.text("slot"), "interval": row.text("interval")}
    if stated is not None and abs(stated - flow) > max(0.5, 0.01 * stated):
        raise InputError(f"{where}: {persons:g} persons in {minutes:g} minutes are not {stated:g} a minute")
    return Count(**names, minutes=minutes, persons=int(persons), persons_per_min=flow)

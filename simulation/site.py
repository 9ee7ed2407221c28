"""The made-up park's paths, buildings and pedestrian counts, as the files that `couple` reads."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from treescout.simulation.park import Park

ACTIVITY = "activity.yaml"
SETTINGS = """\
# The paths, buildings and counts of a made-up park.
roads:
  file: paths.geojson
  class_column: kind
  classes: {footpath: 0.6, drive: 1.0}
functions: buildings.geojson
weights: {roads: 0.7, functions: 0.3}
counts: counts.csv
boundary: park.geojson
cell_m: 15  # the park is too small for the usual 25 m
sensitivity_m: [10, 15, 20]
"""
DRIVE_M = 5.0  # a wider path is one
INTERVALS = {"07:40-08:10": 1.2, "11:50-12:20": 0.8, "17:10-17:40": 1.0}  # and how busy each is
PERSONS_A_METRE = 60  # of a path's width, in half an hour

ToLonLat = Callable[[np.ndarray], np.ndarray]


def write_site(park: Park, to_lonlat: ToLonLat, folder: Path, rng: np.random.Generator) -> None:
    """Nothing is written for a park that is too small to have both a path and a building."""
    if not (park.paths and park.roofs_m):
        return
    folder.mkdir()
    (folder / ACTIVITY).write_text(SETTINGS, encoding="utf-8")
    paths = ((line_m, {"kind": "drive" if width_m > DRIVE_M else "footpath"}) for line_m, width_m in park.paths)
    write_geojson(folder / "paths.geojson", paths, to_lonlat)
    write_geojson(folder / "buildings.geojson", ((roof_m, {}) for roof_m in park.roofs_m), to_lonlat)
    write_geojson(folder / "park.geojson", [(shapely.box(0, 0, *park.size_m), {})], to_lonlat)
    lines = ["Site,Slot,Interval,T (min),N (Persons),lat,lon"]
    for site, (line_m, width_m) in enumerate(park.paths, 1):
        lon, lat = to_lonlat(shapely.get_coordinates(line_m.interpolate(0.5, normalized=True)))[0]
        for slot, (interval, busy) in enumerate(INTERVALS.items(), 1):
            persons = rng.poisson(busy * PERSONS_A_METRE * width_m)
            lines.append(f"S{site},T{slot},{interval},30,{persons},{lat:.7f},{lon:.7f}")
    (folder / "counts.csv").write_text("\n".join([*lines, ""]), encoding="utf-8")


def write_geojson(
    path: Path, features: Iterable[tuple[shapely.Geometry, dict[str, Any]]], to_lonlat: ToLonLat, **members: Any
) -> None:
    listed = [
        {"type": "Feature", "properties": own, "geometry": shapely.transform(shape_m, to_lonlat).__geo_interface__}
        for shape_m, own in features
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", **members, "features": listed}), encoding="utf-8")

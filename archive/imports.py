"""Reading a tree register: a GIS layer, or a table of coordinates."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyogrio.raw import read
from pyproj import CRS

from treescout.archive.layer_files import as_text
from treescout.archive.stores.base import Row
from treescout.edge.errors import InputError
from treescout.edge.geodesy import MapGrid, reproject
from treescout.edge.gis_files import reading_layer
from treescout.edge.species import UNKNOWN, one_spelling
from treescout.edge.tables import BLANKS, find_columns, read_table

LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json")
NO_SPECIES = (*BLANKS, UNKNOWN, "?", "unidentified", "other", "stump", "vacant", "vacant site", "planting site")
MAX_COORDINATE = 1e8
COLUMNS = {
    "asset_id": ("asset_id", "asset", "asset_no", "tree_id", "tree_no", "tree_number", "id", "tag", "objectid"),
    "species": (
        *("species", "scientific_name", "botanical_name", "latin_name", "species_name", "taxon"),
        *("scientific", "botanical", "common_name", "common_nam"),  # some as a Shapefile cuts them short
    ),
}
DEGREES = {"x": ("lon", "longitude", "lng", "long"), "y": ("lat", "latitude")}
PLANE = {"x": ("x", "easting", "east"), "y": ("y", "northing", "north")}


@dataclass(frozen=True)
class Register:
    path: Path
    asset_ids: list[str]
    species: list[str]
    lonlats: np.ndarray

    def rows(self, grid: MapGrid) -> list[Row]:
        for index in {*self.lonlats.argmin(axis=0), *self.lonlats.argmax(axis=0)}:
            lon, lat = self.lonlats[index]
            if not grid.holds(lon, lat):
                raise InputError(
                    f"{self.path}: {self.asset_ids[index]} is at latitude {lat:.4f}, longitude {lon:.4f}, far from "
                    "the archive's trees; are its coordinates swapped, or in another CRS?"
                )
        stems_m = shapely.points(grid.to_map(self.lonlats).round(3))
        return [
            {"asset_id": asset_id, "species": None if species.casefold() in NO_SPECIES else species, "geom": stem_m}
            for asset_id, species, stem_m in zip(self.asset_ids, one_spelling(self.species), stems_m, strict=True)
        ]


def read_register(
    path: Path, *, id_column: str | None, species_column: str | None, crs: CRS | None, layer: str | None
) -> Register:
    named = {column: (name,) for column, name in (("asset_id", id_column), ("species", species_column)) if name}
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        texts, xy, crs = _read_table(path, COLUMNS | named, crs)
    elif path.suffix.lower() in LAYER_SUFFIXES:
        texts, xy, crs = _read_layer(path, COLUMNS | named, crs, layer)
    else:
        raise InputError(f"{path} is not a register that can be read: give a .csv, {', '.join(LAYER_SUFFIXES)} file")

    asset_ids, lonlats = texts["asset_id"], reproject(xy, crs, CRS(4326))
    if "" in asset_ids:
        raise InputError(f"{path}: entry {asset_ids.index('') + 1} has no ID")
    if repeated := [asset_id for asset_id, count in Counter(asset_ids).items() if count > 1]:
        raise InputError(f"{path}: the ID {repeated[0]} is given to more than one entry")
    placed = (np.abs(lonlats) <= (180, 90)).all(axis=1) & xy.any(axis=1)
    if not placed.all():
        raise InputError(f"{path}: {asset_ids[placed.argmin()]} has no position in {crs.name}")
    return Register(path, asset_ids, texts["species"], lonlats)


Columns = dict[str, tuple[str, ...]]
Content = tuple[dict[str, list[str]], np.ndarray, CRS]


def _read_table(path: Path, columns: Columns, crs: CRS | None) -> Content:
    """Latitude and longitude, unless a projected CRS is named."""
    axes = PLANE if crs and crs.is_projected else DEGREES
    hint = "Name other columns with --id-column and --species-column; x and y need their --crs"
    rows = read_table(path, columns | {names[0]: names for names in axes.values()}, hint=hint)
    xy = [[row.number(names[0], -MAX_COORDINATE, MAX_COORDINATE) for names in axes.values()] for row in rows]
    return {column: [row.text(column) for row in rows] for column in columns}, np.array(xy, float), crs or CRS(4326)


def _read_layer(path: Path, columns: Columns, crs: CRS | None, layer: str | None) -> Content:
    with reading_layer(path, layer, "--layer") as layer:
        meta, fids, shapes, fields = read(path.resolve(), layer, return_fids=True)
        fid_column = pyogrio.read_info(path.resolve(), layer)["fid_column"]
    if not (crs := crs or (meta["crs"] and CRS(meta["crs"]))):
        raise InputError(f"{path} does not say what its CRS is; give --crs")
    if not len(shapes):
        raise InputError(f"{path} has no entries")
    headings, fields = [*meta["fields"], fid_column], [*fields, fids]
    places = find_columns(headings, columns)
    if missing := [names[0] for column, names in columns.items() if column not in places]:
        raise InputError(
            f"{path} has no column {' or '.join(missing)}, only {', '.join(meta['fields'])}. "
            "Name others with --id-column and --species-column"
        )
    centres = shapely.centroid(shapely.from_wkb(shapes, on_invalid="ignore"))
    centres[shapely.is_empty(centres)] = None
    texts = {column: [as_text(value) for value in fields[place].tolist()] for column, place in places.items()}
    return texts, np.column_stack([shapely.get_x(centres), shapely.get_y(centres)]), crs

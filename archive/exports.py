"""The archive's trees in other formats."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from treescout.archive.stores.base import Row, shapes_of
from treescout.archive.stores.schema import TABLES
from treescout.archive.vectors import write_layer
from treescout.edge.errors import InputError
from treescout.edge.files import require_new, staged
from treescout.edge.geodesy import reproject

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".csv": "CSV", ".kml": "KML", ".shp": "ESRI Shapefile"}
DRIVERS |= {".parquet": "Parquet"}
WGS84 = CRS(4326)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SHAPEFILE_TEXT_BYTES = 254
SHAPEFILE_NAMES = {"perimeter_m": "perim_m", "perimeter_edge_m": "edge_m", "position_error_m": "error_m"}
SHAPEFILE_NAMES |= {"provisional": "provis"}


@dataclass(frozen=True)
class TreeExport:
    """Trees as columns, which take far less memory than rows do."""

    path: Path
    driver: str
    crs: CRS
    columns: dict[str, np.ndarray]
    wkb: np.ndarray

    def write(self) -> int:
        """Gives the number of trees."""
        with _new_files(self.path) as draft:
            if self.driver == "Parquet":
                _write_parquet(draft, self.columns, self.wkb, self.crs)
            else:
                write_layer(draft, self.driver, "trees", self.columns, self.wkb, "Polygon", self.crs)
        return len(self.wkb)


def gather_trees(batches: Iterable[Sequence[Row]], own: CRS, path: Path, crs: CRS | None) -> TreeExport:
    """There is at least one batch. The archive is not needed while the result is written."""
    driver = DRIVERS.get(path.suffix.lower())
    if driver is None:
        raise InputError(f"cannot export to {path.name}; end its name in {', '.join(DRIVERS)}")
    crs = crs or (WGS84 if driver in ("GeoJSON", "KML") else own)
    if driver == "KML" and not crs.equals(WGS84, ignore_axis_order=True):
        raise InputError("KML is always in WGS 84; leave --crs out")
    if driver == "GeoJSON" and not crs.to_epsg():
        raise InputError("GeoJSON can name only a CRS that has an EPSG code")
    require_new(path)

    parts, wkb = defaultdict(list), []
    for trees in batches:
        shapes = shapes_of(trees)
        if crs != own:
            shapes = shapely.transform(shapes, lambda xy: reproject(xy, own, crs))
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise InputError(f"the trees lie outside {crs.name}")
        wkb.append(shapely.to_wkb(shapes, output_dimension=2))
        for name, column in _columns(trees, TABLES["trees"].columns).items():
            parts[name].append(column)
    columns = {name: np.ma.concatenate(parts.pop(name)) for name in list(parts)}
    if driver == "CSV":
        columns = _spreadsheet_safe(columns)
    if driver == "ESRI Shapefile":
        columns = _for_a_shapefile(columns)
    return TreeExport(path, driver, crs, columns, np.concatenate(wkb))


def export_table(rows: Sequence[Row], kinds: dict[str, type], path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"a list is written as CSV; end {path.name} in .csv")
    with _new_files(path) as draft:
        write_layer(draft, "CSV", path.stem, _spreadsheet_safe(_columns(rows, kinds)))


@contextmanager
def _new_files(path: Path) -> Iterator[Path]:
    """A place to write `path` and its companions, none of which may be there already."""
    require_new(path)
    with staged(path) as draft:
        yield draft
        companions = {each: path.with_name(each.name) for each in draft.parent.iterdir() if each != draft}
        for place in companions.values():
            require_new(place)
        for companion, place in companions.items():
            companion.rename(place)


def _columns(rows: Sequence[Row], kinds: dict[str, type]) -> dict[str, np.ndarray]:
    return {name: _column([row[name] for row in rows], kind) for name, kind in kinds.items()}


def _column(values: list[Any], kind: type) -> np.ndarray:
    if kind is str:  # most texts are one of a few, and are then kept once
        values = list(map({value: value for value in values}.get, values))
    column = np.array(values, object)
    null = np.equal(column, np.array(None))
    column[null] = kind()
    return np.ma.array(column, mask=null, dtype=object if kind is str else kind)


def _spreadsheet_safe(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    for column in (each for each in columns.values() if each.dtype == object):
        texts = np.ma.getdata(column)
        texts[:] = ["'" * text.lstrip(" ").startswith(FORMULA_STARTS) + text for text in texts]
    return columns


def _for_a_shapefile(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name, column in columns.items():
        if column.dtype == object and any(len(text.encode()) > SHAPEFILE_TEXT_BYTES for text in np.ma.getdata(column)):
            raise InputError(f"a {name} is longer than a Shapefile's {SHAPEFILE_TEXT_BYTES} bytes; export to .gpkg")
    return {SHAPEFILE_NAMES.get(name, name): column for name, column in columns.items()}


def _write_parquet(path: Path, columns: dict[str, np.ndarray], wkb: np.ndarray, crs: CRS) -> None:
    """The GDAL in pyogrio's wheels has no Parquet driver."""
    from arro3.core import Array, DataType, Table
    from arro3.io import write_parquet

    types = {"i": DataType.int64(), "f": DataType.float64(), "b": DataType.bool(), "O": DataType.string()}
    arrays: dict[str, Any] = {
        name: Array(column.tolist(), types[column.dtype.kind]) for name, column in columns.items()
    }
    arrays["geometry"] = Array(wkb.tolist(), DataType.binary())
    geometry = {"encoding": "WKB", "geometry_types": [], "crs": crs.to_json_dict()}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": geometry}}
    write_parquet(Table.from_pydict(arrays), path, compression="snappy", key_value_metadata={"geo": json.dumps(geo)})

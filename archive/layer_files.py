"""Reading a layer of someone else's GIS file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyogrio.raw import read
from pyproj import CRS, Transformer

from treescout.edge.errors import InputError
from treescout.edge.geodesy import reproject
from treescout.edge.gis_files import reading_layer

SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".kml", ".fgb")


@dataclass(frozen=True)
class Layer:
    path: Path
    shapes: np.ndarray
    columns: dict[str, np.ndarray]

    def column(self, name: str) -> np.ndarray:
        """In any letter case, which a Shapefile does not keep."""
        for heading, values in self.columns.items():
            if heading.casefold() == name.casefold():
                return values
        raise InputError(f"{self.path} has no column {name}, only {', '.join(self.columns) or 'shapes'}")

    def texts(self, name: str) -> list[str]:
        return [as_text(value) for value in self.column(name).tolist()]


@dataclass(frozen=True)
class Surroundings:
    """The part of a map in which features are wanted."""

    crs: CRS
    box_m: np.ndarray

    def read(self, path: Path, name: str | None) -> Layer:
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path} is not a GIS layer that can be read: give a {', '.join(SUFFIXES)} file")
        layer = self.read_any(path, name)
        if not len(layer.shapes):
            raise InputError(f"{path} has nothing near the survey; is its CRS right?")
        return layer

    def read_any(self, path: Path, name: str | None, **options: str) -> Layer:
        """The features that meet the box, on the map and cut to the box. `options` are GDAL's."""
        with reading_layer(path, name, "`layer`") as name:
            if not (stated := pyogrio.read_info(path.resolve(), name, **options)["crs"]):
                raise InputError(f"{path} does not say what its CRS is; assign one, in QGIS for example")
            box = Transformer.from_crs(self.crs, stated, always_xy=True).transform_bounds(*self.box_m.tolist())
            meta, _, stored, fields = read(path.resolve(), name, bbox=box, force_2d=True, **options)
        shapes = shapely.from_wkb(stored, on_invalid="ignore")
        shapes = shapely.transform(shapes, lambda xy: reproject(xy, CRS(stated), self.crs))
        usable = np.isfinite(shapely.length(shapes)) & ~shapely.is_empty(shapes)
        shapes, box_m = shapes[usable], shapely.box(*self.box_m)
        cut = ~shapely.contains(box_m, shapes)  # a coast or a county may run on for a thousand kilometres
        shapes[cut] = shapely.intersection(shapely.make_valid(shapes[cut]), box_m)
        inside = ~shapely.is_empty(shapes)
        columns = {heading: values[usable][inside] for heading, values in zip(meta["fields"], fields, strict=True)}
        return Layer(path, shapes[inside], columns)


def as_text(value: object) -> str:
    """A column of whole numbers may be stored as one of floats."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()

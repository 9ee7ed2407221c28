"""The controls Z of equations 22 and 24, such as terrain and zoning, read at the middle of each cell."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import rasterio
import shapely
from pyproj import CRS
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from treescout.archive.coupling.settings import Control
from treescout.archive.layer_files import Surroundings
from treescout.edge.errors import InputError
from treescout.edge.files import TIFF_SUFFIXES
from treescout.edge.geodesy import reproject

MAX_CATEGORIES = 20


def read_controls(
    controls: Mapping[str, Control], folder: Path, around: Surroundings, xy_m: np.ndarray
) -> dict[str, np.ndarray]:
    """A column for each number, which is NaN where it is not known, and for each category but the commonest."""
    columns = {}
    for name, control in controls.items():
        path = folder / control.file
        is_raster = path.suffix.lower() in TIFF_SUFFIXES
        values = _sample_raster(path, around, xy_m) if is_raster else _sample_layer(path, control, around, xy_m)
        if (np.isnan(values) if values.dtype.kind == "f" else values == "").all():
            raise InputError(f"{path} has no value anywhere in the survey; is its CRS right?")
        if values.dtype.kind == "f" and not control.categorical:
            columns[name] = values
            continue
        kinds, counts = np.unique(values.astype(str), return_counts=True)
        if len(kinds) > MAX_CATEGORIES:
            raise InputError(f"the control `{name}` has {len(kinds)} categories, and the limit is {MAX_CATEGORIES}")
        for kind in np.delete(kinds, counts.argmax()):
            columns[f"{name}: {kind or 'none'}"] = (values.astype(str) == kind).astype(float)
    return columns


def _sample_raster(path: Path, around: Surroundings, xy_m: np.ndarray) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with rasterio.open(path.resolve(), driver="GTiff") as raster:
                if not raster.crs:
                    raise InputError(f"{path} does not say what its CRS is")
                xy = reproject(xy_m, around.crs, CRS(raster.crs.to_wkt()))
                return np.ma.concatenate(list(raster.sample(xy, [1], masked=True))).astype(float).filled(np.nan)
    except RasterioError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _sample_layer(path: Path, control: Control, around: Surroundings, xy_m: np.ndarray) -> np.ndarray:
    """Without a column, whether a cell lies in any polygon. Where polygons overlap, the smallest counts."""
    layer = around.read(path, control.layer)
    order = np.argsort(-shapely.area(layer.shapes), kind="stable")
    ranks, cells = shapely.STRtree(shapely.points(xy_m)).query(layer.shapes[order], "intersects")
    top = np.full(len(xy_m), -1)
    np.maximum.at(top, cells, ranks)
    if not control.column:
        return np.where(top < 0, "", "inside")
    if layer.column(control.column).dtype.kind in "iuf" and not control.categorical:
        return np.append(layer.column(control.column)[order].astype(float), np.nan)[top]
    return np.append(np.array(layer.texts(control.column))[order], "")[top]

"""Writing GeoTIFFs and reading maps, for tests and benchmarks."""

import numpy as np
import rasterio
import shapely
from pyogrio.raw import read
from rasterio.transform import from_origin

WEST_M, NORTH_M = 500_000.0, 5_000_000.0


def write_geotiff(path, image, gsd=0.1, west=WEST_M, north=NORTH_M, crs="EPSG:32632", alpha=None, **profile):
    """`image` is BGR, of any number type."""
    bands = list(np.moveaxis(image[..., ::-1], 2, 0)) + ([] if alpha is None else [alpha])
    profile = {"transform": from_origin(west, north, gsd, gsd), **profile}
    if alpha is not None:
        profile |= {"photometric": "RGB", "alpha": "YES"}
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = image.shape[:2]
    with rasterio.open(
        path, "w", driver="GTiff", width=width, height=height, count=len(bands), dtype=image.dtype, crs=crs, **profile
    ) as dataset:
        dataset.write(np.array(bands))
    return path


def read_layer(out, layer="trees", file="trees.gpkg"):
    """A layer of a run's GeoPackage as columns, with `geometry` and `crs`."""
    meta, _, geometry, columns = read(out / file, layer=layer)
    shapes = None if geometry is None else shapely.from_wkb(geometry)
    return {**dict(zip(meta["fields"], columns, strict=True)), "geometry": shapes, "crs": meta["crs"]}

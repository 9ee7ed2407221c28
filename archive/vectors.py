"""Writing one layer through GDAL."""

from pathlib import Path

import numpy as np
from pyproj import CRS

DATASET_OPTIONS = {"GPKG": {"VERSION": "1.2"}}  # the QGIS releases in use warn about newer ones
LAYER_OPTIONS = {"CSV": {"GEOMETRY": "AS_WKT", "WRITE_BOM": "YES"}}  # without a BOM, Excel garbles accents


def write_layer(
    path: Path,
    driver: str,
    layer: str,
    columns: dict[str, np.ndarray],
    wkb: np.ndarray | None = None,
    kind: str | None = None,
    crs: CRS | None = None,
) -> None:
    """Masked values and NaN are written as null."""
    # GDAL, and the pandas that pyogrio looks for, take longer to load than most commands take to run.
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.raw import write

    try:
        write(
            str(path),
            wkb,
            [np.ma.getdata(column) for column in columns.values()],
            list(columns),
            [np.ma.getmaskarray(column) for column in columns.values()],
            layer=layer,
            driver=driver,
            geometry_type=kind,
            crs=crs.to_wkt() if crs and kind else None,
            encoding="UTF-8",
            dataset_options=DATASET_OPTIONS.get(driver),
            layer_options=LAYER_OPTIONS.get(driver),
        )
    except (DataLayerError, DataSourceError) as error:  # a full disk, above all
        raise OSError(f"GDAL could not write {path.name}: {error}") from error

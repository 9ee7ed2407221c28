"""Writing a flight's map as a GeoPackage."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.raw import write

from treescout.archive.trees import FlightMap
from treescout.edge.camera import footprint
from treescout.edge.files import staged

GEOPACKAGE_VERSION = "1.2"  # the QGIS releases in use warn about newer ones
SIZES = ("area_m2", "diameter_m", "major_m", "minor_m", "perimeter_m", "perimeter_edge_m")


def write_geopackage(flight: FlightMap, path: Path) -> None:
    trees, sightings = flight.trees, flight.sightings
    tree_columns = {
        "tree_id": np.arange(1, len(trees) + 1),
        "species": trees.species,
        "confidence": trees.confidence.round(3),
        "views": trees.views,
        **{name: getattr(trees.geometry, name).round(3) for name in SIZES},
        "height_m": trees.height_m.round(2),
        "position_error_m": trees.position_error_m.round(2),
        "lat": trees.lonlat[:, 1].round(8),
        "lon": trees.lonlat[:, 0].round(8),
        "status": np.full(len(trees), "new", object),
    }
    names = np.array([each.name for each in sightings], object)
    px, py = np.concatenate([each.placement.to_file(each.crowns.centres_px) for each in sightings]).astype(float).T
    observation_columns = {
        "frame": np.repeat(names, [len(each.crowns) for each in sightings]),
        "tree_id": flight.tree_of_crown + 1,
        "px": px.round(1),
        "py": py.round(1),
    }
    observation_columns = {name: column[flight.tree_of_crown >= 0] for name, column in observation_columns.items()}
    with _as_os_errors(), staged(path) as draft:
        _write_layer(draft, "trees", flight, shapely.polygons(trees.outlines_m), tree_columns)
        _write_layer(
            draft,
            "frames",
            flight,
            shapely.polygons([footprint(each.placement) for each in sightings]),
            {"frame": names},
        )
        _write_layer(draft, "observations", flight, None, observation_columns)
        if canopy := flight.canopy:
            areas_m2 = shapely.area(canopy.patches_m).round(1)
            _write_layer(draft, "canopy", flight, canopy.patches_m, {"area_m2": areas_m2})
            totals = {"area_m2": canopy.surveyed_m2, "canopy_m2": canopy.area_m2, "canopy_cover": canopy.cover}
            columns = {name: np.round([value], 3) for name, value in totals.items()}
            survey_m = np.array([shapely.multipolygons(shapely.get_parts(canopy.survey_m))])
            _write_layer(draft, "survey", flight, survey_m, columns, "MultiPolygon")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (DataLayerError, DataSourceError) as error:  # a full disk, above all
        raise OSError(f"GDAL could not write the GeoPackage: {error}") from error


def _write_layer(
    path: Path,
    layer: str,
    flight: FlightMap,
    shapes_m: np.ndarray | None,
    columns: dict[str, np.ndarray],
    kind: str = "Polygon",
) -> None:
    write(
        str(path),
        None if shapes_m is None else shapely.to_wkb(shapes_m),
        list(columns.values()),
        list(columns),
        layer=layer,
        driver="GPKG",
        geometry_type=None if shapes_m is None else kind,
        crs=None if shapes_m is None else flight.grid.crs.to_wkt(),
        dataset_options={"VERSION": GEOPACKAGE_VERSION},
    )

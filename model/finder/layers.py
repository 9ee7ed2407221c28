"""An orthomosaic with a layer of crowns drawn over it, in QGIS for example."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely
from pyogrio.raw import read
from pyproj import CRS

from treescout.edge.config import Config
from treescout.edge.errors import InputError
from treescout.edge.files import TIFF_SUFFIXES, find_files
from treescout.edge.frame import Frame, Skipped
from treescout.edge.gis_files import reading_layer
from treescout.edge.sources.geotiff import transformer
from treescout.edge.sources.orthomosaic import SEAM_PX, OrthomosaicSource
from treescout.edge.tables import find_columns
from treescout.model.finder.labels import LabelledImage, ellipses, largest_parts
from treescout.model.recipes import Labels

# Other formats, such as VRT, can point at a server.
LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb")
BOX_FILL = 0.97  # of its smallest rectangle: a fuller shape was drawn as a box
HULL_MARGIN_M = 1.0


def read_orthomosaic(labels: Labels, data: Path, gsd_m: float) -> Iterator[LabelledImage]:
    """The windows that `run` would cut at this resolution, wherever they hold labelled ground."""
    assert labels.crowns is not None
    root = data / labels.path
    source = OrthomosaicSource(root, find_files(root, TIFF_SUFFIXES), Config(rgb_bands=labels.rgb_bands), gsd_m, gsd_m)
    crowns_m = largest_parts(read_polygons(data / labels.crowns, labels.layer, source.grid.crs))
    boxed = shapely.area(crowns_m) > BOX_FILL * shapely.area(shapely.oriented_envelope(crowns_m))
    crowns_m[boxed] = ellipses(shapely.bounds(crowns_m[boxed]))
    if labels.area:
        area_m = shapely.union_all(read_polygons(data / labels.area, labels.area_layer, source.grid.crs))
    else:
        area_m = shapely.GeometryCollection(list(crowns_m)).convex_hull.buffer(HULL_MARGIN_M)

    index, seen = shapely.STRtree(crowns_m), 0
    for frame in filter(None, source.frames()):
        if isinstance(frame, Skipped):
            raise InputError(f"{root}: {frame.frame}: {frame.reason}")
        assert frame.core_px is not None
        core = shapely.box(*frame.core_px).buffer(-SEAM_PX)
        window = shapely.box(0, 0, *frame.placement.size_px)
        area_px = _in_pixels(area_m, frame) & core & window
        if area_px.area:
            near = np.sort(index.query(shapely.transform(window, frame.placement.to_map), "intersects"))
            seen += len(near)
            crowns_px = _in_pixels(crowns_m[near], frame)
            yield LabelledImage(frame.name, frame.image, gsd_m, crowns_px, ~boxed[near], area_px=area_px)
    if not seen:
        raise InputError(
            f"no crown of {data / labels.crowns} lies on the labelled part of {root}; "
            "check that each has the right coordinate reference system"
        )


def _in_pixels(shapes_m: np.ndarray, frame: Frame) -> np.ndarray:
    return shapely.transform(shapes_m, frame.placement.to_pixels)


def read_polygons(path: Path, layer: str | None, crs: CRS) -> np.ndarray:
    return read_features(path, layer, crs)[0]


def read_features(
    path: Path, layer: str | None, crs: CRS, columns: Sequence[str] = ()
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A vector layer's polygons, made valid, on the given map; and these columns of it, as text."""
    if path.suffix.lower() not in LAYER_SUFFIXES:
        raise InputError(f"{path} is not one of {', '.join(LAYER_SUFFIXES)}; export the layer as one of those")
    with reading_layer(path, layer, "`layer` or `area_layer`") as layer:
        meta, _, geometry, fields = read(path.resolve(), layer, columns=None if columns else [], force_2d=True)
    if not meta["crs"]:
        raise InputError(f"{path} has no coordinate reference system; assign one, in QGIS for example")
    places = find_columns(meta["fields"], {column: (column,) for column in columns})
    if missing := [column for column in columns if column not in places]:
        raise InputError(f"{path} has no column {missing[0]}, only [{', '.join(meta['fields'])}]")
    texts = [np.array([str(value).strip() for value in fields[places[column]]], object) for column in columns]
    shapes = shapely.from_wkb(geometry, on_invalid="fix")
    blank = shapely.is_missing(shapes) | shapely.is_empty(shapes)
    if blank.any() and path.suffix.lower().endswith("json"):  # in which GDAL reads a garbled shape as none
        raise InputError(f"{path}: feature {blank.argmax() + 1} has no readable geometry; redraw or delete it")
    shapes = shapes[~blank]
    if (flat := shapely.get_dimensions(shapes) < 2).any():
        raise InputError(f"{path} holds a {shapes[flat][0].geom_type}; draw each crown as a polygon or a rectangle")
    to_map = transformer(CRS(meta["crs"]), crs)
    shapes = shapely.transform(shapes, lambda xy: np.column_stack(to_map.transform(*xy.T)))
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{path}: its coordinates are not on the Earth in {meta['crs']}; assign the right system")
    shapes = shapely.make_valid(shapes)
    if not (drawn := shapely.area(shapes) > 0).any():
        raise InputError(f"{path} holds no polygon")
    return shapes[drawn], [each[~blank][drawn] for each in texts]

"""The roads, functions and water that draw people, from GIS layers or an OpenStreetMap extract."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from treescout.archive.coupling.settings import Part, PartName
from treescout.archive.layer_files import Layer, Surroundings
from treescout.edge.errors import InputError

OTHER = "other"
COAST_STEP_M, OFFSHORE_M = 10.0, 5000.0
OSM_SUFFIXES = (".osm", ".pbf")
DECAYS_M: dict[PartName, float] = {"roads": 20, "functions": 50, "water": 30}

# Each layer's keys that make a feature one of a part, with the values that do, if not all. The first gives its class.
OSM_KEYS: dict[PartName, dict[str, dict[str, tuple[str, ...]]]] = {
    "roads": {"lines": {"highway": ()}, "multipolygons": {"highway": ("pedestrian", "footway")}},
    "functions": {
        "points": {"amenity": (), "shop": (), "highway": ("bus_stop",), "railway": ("station", "subway_entrance")},
        "multipolygons": {"building": (), "leisure": ("pitch", "playground", "track")},
    },
    "water": {
        "lines": {"waterway": ("river", "canal", "stream"), "natural": ("coastline",)},
        "multipolygons": {"natural": ("water",), "landuse": ("reservoir",)},
    },
}
# By how many people on foot they usually draw. These are starting values, not measurements.
OSM_CLASSES: dict[PartName, dict[str, float]] = {
    "roads": {
        **dict.fromkeys(("pedestrian", "footway", "living_street", "steps"), 1.0),
        **dict.fromkeys(("path", "cycleway", "residential", "tertiary", "secondary", "primary"), 0.7),
        **dict.fromkeys(("motorway", "motorway_link", "trunk", "trunk_link", "proposed", "construction"), 0.0),
        OTHER: 0.4,
    },
    "functions": {
        **dict.fromkeys(("university", "college", "school", "library", "dormitory", "hospital", "supermarket"), 1.0),
        **dict.fromkeys(("restaurant", "cafe", "fast_food", "food_court", "bus_stop", "station"), 1.0),
        **dict.fromkeys(("subway_entrance", "train_station", "retail", "playground"), 1.0),
        **dict.fromkeys(("bench", "waste_basket", "recycling", "parking_space", "parking_entrance"), 0.0),
        **dict.fromkeys(("garage", "garages", "shed", "roof", "carport", "greenhouse", "service"), 0.0),
        OTHER: 0.4,
    },
    "water": {"stream": 0.5, "sea": 0.0, OTHER: 1.0},
}


@dataclass(frozen=True)
class Features:
    shapes_m: np.ndarray
    weights: np.ndarray  # of each one's class, from 0 to 1
    decay_m: float
    plantable: bool

    @property
    def closed_m(self) -> np.ndarray:
        """Roofs and water."""
        return self.shapes_m[(shapely.area(self.shapes_m) > 0) & (not self.plantable)]


def read_extract(path: Path, around: Surroundings) -> dict[str, Layer]:
    if path.suffix.lower() not in OSM_SUFFIXES:
        raise InputError(f"{path} is not an OpenStreetMap extract: give a .osm or .osm.pbf file")
    # The usual index wants nodes in order, which they are not in a file that an editor has saved.
    layers = {
        name: around.read_any(path, name, USE_CUSTOM_INDEXING="NO") for name in ("points", "lines", "multipolygons")
    }
    if not any(len(layer.shapes) for layer in layers.values()):
        raise InputError(f"{path} has nothing near the survey; is it an extract of another place?")
    return layers


def sea_beside(coasts_m: list[shapely.Geometry]) -> shapely.Geometry:
    """OpenStreetMap draws a coast with the sea on its right, and an extract may end it anywhere."""
    xy_m, line = shapely.get_coordinates(
        shapely.segmentize(shapely.get_parts(coasts_m), COAST_STEP_M), return_index=True
    )
    steps_m = np.diff(xy_m, axis=0)
    along = (np.diff(line) == 0) & steps_m.any(axis=1)
    middles_m, right_m = (xy_m[:-1] + steps_m / 2)[along], steps_m[along, ::-1] * (0.01, -0.01)
    wet, dry = shapely.points(middles_m + right_m), shapely.points(middles_m - right_m)
    sites = shapely.multipoints(np.append(wet, dry))
    cells = shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=sites.envelope.buffer(OFFSHORE_M)))
    return shapely.union_all(cells[shapely.STRtree(cells).query(wet, "within")[1]])


def read_features(
    name: PartName, part: Part, folder: Path, extract: dict[str, Layer], around: Surroundings
) -> Features:
    """From the part's file, which is named from `folder`, or else from the extract."""
    if part.file:
        layer = around.read(folder / part.file, part.layer)
        shapes_m, table = layer.shapes, part.classes or {OTHER: 1.0}
        classes = layer.texts(part.class_column) if part.class_column else [OTHER] * len(shapes_m)
    else:
        found = list(_tagged(extract, OSM_KEYS[name]))
        if coasts_m := [shape for shape, kind in found if kind == "coastline"]:
            found.append((sea_beside(coasts_m), "sea"))
        shapes_m, classes = np.array([shape for shape, _ in found], object), [kind for _, kind in found]
        table = OSM_CLASSES[name] | part.classes

    weights = {kind.strip().casefold(): weight for kind, weight in table.items()}
    if OTHER not in weights and (unlisted := sorted({kind for kind in classes if kind.casefold() not in weights})):
        examples = ", ".join(map(repr, unlisted[:5]))
        raise InputError(f"`{name}.classes` has no weight for {examples}; list them, or give one for `{OTHER}`")
    own = np.array([weights.get(kind.casefold(), weights.get(OTHER)) for kind in classes], float)
    plantable = name == "roads" if part.plantable is None else part.plantable
    return Features(shapes_m, own / (own.max(initial=0) or 1), part.decay_m or DECAYS_M[name], plantable)


def _tagged(
    extract: dict[str, Layer], keys: Mapping[str, Mapping[str, tuple[str, ...]]]
) -> Iterator[tuple[shapely.Geometry, str]]:
    """GDAL gives the commonest keys a column each, and lists the rest in `other_tags`."""
    for name, wanted in keys.items():
        layer = extract[name]
        columns = {key: layer.texts(key) for key in (*wanted, "amenity") if key in layer.columns}
        for index, (shape_m, others) in enumerate(zip(layer.shapes, layer.texts("other_tags"), strict=True)):
            tags = dict(re.findall(r'"([^"]*)"=>"([^"]*)"', others)) | {
                key: each[index] for key, each in columns.items()
            }
            kinds = [kind for key, only in wanted.items() if (kind := tags.get(key)) and (not only or kind in only)]
            if kinds and tags.get("tunnel", "no") in ("no", "building_passage"):
                yield shape_m, tags.get("amenity") or kinds[0]

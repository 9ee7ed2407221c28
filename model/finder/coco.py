"""Labelled images as COCO: `annotations.json` beside `images/`, or any such file beside its images."""

from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import shapely
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from treescout.edge.errors import InputError
from treescout.edge.files import read_text
from treescout.edge.frame import too_coarse
from treescout.edge.headers import require_picture_within
from treescout.edge.images import read_image
from treescout.edge.sources.stills import MAX_FILE_BYTES, MAX_FRAME_PIXELS
from treescout.model.finder.labels import LabelledImage, ellipses, largest_parts

ANNOTATIONS = "annotations.json"
MAX_COCO_BYTES = 256 << 20


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Image(_Entry):
    id: int | str = Field(union_mode="left_to_right")
    file_name: str
    width: int | None = None
    height: int | None = None
    gsd_m: PositiveFloat | None = None
    group: str | None = None
    site: str | None = None
    labelled_area: str | None = None  # well-known text
    canopy_file: str | None = None


def _polygons_only(segmentation: Any) -> Any:
    """A run-length mask is passed over, which leaves its box."""
    return [] if segmentation is None or isinstance(segmentation, dict) else segmentation


class _Crown(_Entry):
    image_id: int | str = Field(union_mode="left_to_right")
    bbox: tuple[float, float, NonNegativeFloat, NonNegativeFloat]
    segmentation: Annotated[list[list[float]], BeforeValidator(_polygons_only)] = []
    iscrowd: bool = False

    @property
    def rings(self) -> list[np.ndarray]:
        return [np.reshape(ring[: len(ring) // 2 * 2], (-1, 2)) for ring in self.segmentation if len(ring) >= 6]

    def polygon(self) -> shapely.Geometry:
        if self.rings:
            return shapely.MultiPolygon([shapely.Polygon(ring) for ring in self.rings])
        return ellipses(np.cumsum(np.reshape(self.bbox, (2, 2)), axis=0))[0]


class _Coco(_Entry):
    info: Any = None
    images: list[_Image] = Field(min_length=1)
    annotations: list[_Crown]


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" or (path / ANNOTATIONS).exists()


def read_coco(path: Path, gsd_m: float | None = None) -> list[LabelledImage]:
    """`path` is the file or its folder. `gsd_m` serves for images that do not give their own."""
    path = path if path.suffix.lower() == ".json" else path / ANNOTATIONS
    try:
        coco = _Coco.model_validate_json(read_text(path, MAX_COCO_BYTES))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg']}") from error
    crowns: dict[int | str, list[_Crown]] = {entry.id: [] for entry in coco.images}
    if len(crowns) < len(coco.images):
        raise InputError(f"{path}: two images have the same id")
    for crown in coco.annotations:
        if crown.image_id not in crowns:
            raise InputError(f"{path}: an annotation has the image_id {crown.image_id!r}, which no image has")
        crowns[crown.image_id].append(crown)
    images = (_read_entry(path, entry, crowns[entry.id], gsd_m) for entry in coco.images)
    if not (labelled := [each for each in images if each.area_px is None or each.area_px.area]):
        raise InputError(f"{path}: every image is wholly covered by `iscrowd` annotations")
    return labelled


def _read_entry(path: Path, entry: _Image, crowns: list[_Crown], gsd_m: float | None) -> LabelledImage:
    name, gsd_m = entry.file_name.replace("\\", "/"), entry.gsd_m or gsd_m
    if gsd_m is None:
        raise InputError(f"{path}: {name} has no gsd_m; give the metres a pixel as the set's `gsd_m`, or with --gsd")
    if reason := too_coarse(gsd_m):
        raise InputError(f"{path}: {name} is {reason} (gsd_m is in metres)")
    image = _read_picture(path.parent / name if (path.parent / name).exists() else path.parent / "images" / name)
    height, width = image.shape[:2]
    if (entry.width or width, entry.height or height) != (width, height):
        raise InputError(
            f"{path}: {name} was labelled at {entry.width} x {entry.height} pixels, but is {width} x {height}"
        )
    shapes = largest_parts(np.array([crown.polygon() for crown in crowns], object))
    drawn, crowd = shapely.area(shapes) > 0, np.array([crown.iscrowd for crown in crowns], bool)
    area = shapely.from_wkt(entry.labelled_area, on_invalid="ignore")
    if entry.labelled_area and area is None:
        raise InputError(f"{path}: the labelled_area of {name} is not well-known text")
    if crowd.any():  # trees that nobody told apart are neither crowns nor ground
        crowds = [each.polygon() if each.rings else each.polygon().envelope for each in crowns if each.iscrowd]
        area = (area or shapely.box(0, 0, width, height)) - shapely.union_all(shapely.make_valid(crowds))
    outlined = np.array([bool(crown.rings) for crown in crowns], bool)
    canopy = _read_picture(path.parent / entry.canopy_file)[..., 0].copy() if entry.canopy_file else None
    kept = drawn & ~crowd
    return LabelledImage(name, image, gsd_m, shapes[kept], outlined[kept], entry.group, entry.site, area, canopy)


def _read_picture(path: Path) -> np.ndarray:
    require_picture_within(path, MAX_FILE_BYTES, MAX_FRAME_PIXELS)
    return read_image(path)


def write_coco(images: list[LabelledImage], folder: Path, description: str) -> None:
    (folder / "images").mkdir(parents=True)
    entries, crowns = [], []
    for number, each in enumerate(images):
        pictures = {"file_name": each.image, "canopy_file": each.canopy}
        files = {key: f"images/{number}-{key}.png" for key, picture in pictures.items() if picture is not None}
        for key, name in files.items():
            (folder / name).write_bytes(cv2.imencode(".png", pictures[key])[1].tobytes())
        area = shapely.to_wkt(each.area_px, rounding_precision=1)
        entries.append(
            _Image(id=number, gsd_m=each.gsd_m, group=each.group, site=each.site, labelled_area=area, **files)
        )
        for crown, outlined in zip(largest_parts(each.crowns_px), each.outlined, strict=True):
            left, top, right, bottom = np.round(crown.bounds, 1)
            rings = [shapely.get_coordinates(crown.exterior).round(1).ravel().tolist()] if outlined else []
            crowns.append(_Crown(image_id=number, bbox=(left, top, right - left, bottom - top), segmentation=rings))
    coco = _Coco(info={"description": description}, images=entries, annotations=crowns)
    (folder / ANNOTATIONS).write_text(coco.model_dump_json(exclude_none=True), encoding="utf-8")

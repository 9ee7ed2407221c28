"""Images with labelled crowns, as outlines or as boxes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from pydantic import BaseModel, PositiveFloat, TypeAdapter, ValidationError

from treescout.edge.errors import InputError
from treescout.edge.images import read_image
from treescout.edge.outlines import DIRECTIONS


@dataclass(frozen=True)
class LabelledImage:
    image: np.ndarray
    gsd_m: float
    crowns_px: np.ndarray  # polygons; a box is held as the ellipse inside it
    outlined: np.ndarray  # False where only a box is known
    group: str  # images of one group show the same place, and stay on one side of a split


class _CocoImage(BaseModel):
    id: int
    file_name: str
    gsd_m: PositiveFloat
    group: str | None = None


class _CocoCrown(BaseModel):
    image_id: int
    bbox: tuple[float, float, float, float]
    segmentation: list[list[float]] = []

    @property
    def rings(self) -> list[np.ndarray]:
        return [np.reshape(ring[: len(ring) // 2 * 2], (-1, 2)) for ring in self.segmentation if len(ring) >= 6]

    def polygon(self) -> shapely.Geometry:
        if self.rings:
            return shapely.MultiPolygon([shapely.Polygon(ring) for ring in self.rings]).buffer(0)
        corner, size = np.reshape(self.bbox, (2, 2))
        return shapely.Polygon(corner + size * (1 + DIRECTIONS) / 2)


class _Coco(BaseModel):
    images: list[_CocoImage]
    annotations: list[_CocoCrown]


def read_coco(folder: Path) -> list[LabelledImage]:
    """Read `images/` and a COCO `annotations.json` in which every image has its `gsd_m`."""
    path = folder / "annotations.json"
    try:
        coco = TypeAdapter(_Coco).validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    crowns: dict[int, list[_CocoCrown]] = {}
    for crown in coco.annotations:
        crowns.setdefault(crown.image_id, []).append(crown)
    return [
        LabelledImage(
            image=read_image(folder / "images" / entry.file_name),
            gsd_m=entry.gsd_m,
            crowns_px=np.array([crown.polygon() for crown in crowns.get(entry.id, [])], object),
            outlined=np.array([bool(crown.rings) for crown in crowns.get(entry.id, [])], bool),
            group=entry.group or entry.file_name,
        )
        for entry in coco.images
    ]

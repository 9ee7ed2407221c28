"""Images with labelled crowns, as outlines or as boxes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import shapely

from treescout.edge.outlines import DIRECTIONS


@dataclass(frozen=True)
class LabelledImage:
    name: str
    image: np.ndarray
    gsd_m: float
    crowns_px: np.ndarray = field(default_factory=lambda: np.empty(0, object))  # polygons; a box is its ellipse
    outlined: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # False where only a box is known
    group: str | None = None  # images of one group show the same place, and stay on one side of a split
    site: str | None = None
    area_px: shapely.Geometry | None = None  # the part that was labelled, if not all of it
    canopy: np.ndarray | None = None  # a teacher's belief, 0 to 255, at any resolution

    @property
    def frame_px(self) -> shapely.Polygon:
        return shapely.box(0, 0, *self.image.shape[1::-1])

    def answers_for(self, crowns_px: np.ndarray) -> np.ndarray:
        """Which of these crowns are centred on the labelled part."""
        if self.area_px is None:
            return np.ones(len(crowns_px), bool)
        return shapely.intersects(self.area_px, shapely.centroid(shapely.envelope(crowns_px)))


def labels_id(images: Iterable[LabelledImage]) -> str:
    digest = hashlib.sha256()
    for each in images:
        digest.update(each.image.tobytes() + b"".join(shapely.to_wkb([each.area_px or each.frame_px, *each.crowns_px])))
    return digest.hexdigest()[:16]


def ellipses(boxes_px: np.ndarray) -> np.ndarray:
    """The ellipse in each box of left, top, right and bottom."""
    low, high = np.reshape(boxes_px, (-1, 2, 1, 2)).swapaxes(0, 1)
    return shapely.polygons(low + (high - low) * (1 + DIRECTIONS) / 2)


def largest_parts(shapes: np.ndarray) -> np.ndarray:
    """One valid polygon for each shape, which may cross itself or be in pieces. Empty if it has no area."""
    mended = shapely.buffer(shapely.make_valid(shapes), 0)
    return np.array([max(shapely.get_parts(each), key=shapely.area, default=each) for each in mended], object)

"""A training crop, and the maps that the finder should give for it."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import cv2
import numpy as np
import shapely

from treescout.edge.outlines import CANOPY_CELL_PX, CELL_PX
from treescout.model.finder.labels import LabelledImage

CENTRE_SIGMA = 0.2  # of a crown's width
MIN_VISIBLE = 0.2  # a crown with less of it in the crop is canopy, but has no centre
MIN_SIDE_PX = 6
TYPICAL_CROWN_PX = 45
SPILL_CELLS = 1  # by which a teacher's canopy runs over its true edge
DOUBTFUL = 0.3  # a belief in canopy from which on unlabelled ground is not trusted


@dataclass(frozen=True)
class Crop:
    """A square of an image. The masks have its size."""

    image: np.ndarray
    crowns_px: np.ndarray
    outlined: np.ndarray
    pictured: np.ndarray
    labelled: np.ndarray
    canopy: np.ndarray | None  # a teacher's belief, 0 to 1

    @classmethod
    def cut(cls, source: LabelledImage, linear: np.ndarray, offset: np.ndarray, side_px: int) -> "Crop":
        """The crop in which the source's pixel `xy` lands at `linear @ xy + offset`."""

        def warped(layer: np.ndarray) -> np.ndarray:
            # OpenCV puts pixel centres on whole numbers, and the labels put corners there.
            scaled = linear * np.divide(source.image.shape[1::-1], layer.shape[1::-1])
            warp = np.column_stack([scaled, offset + scaled @ [0.5, 0.5] - 0.5])
            return cv2.warpAffine(layer, warp, (side_px, side_px), borderMode=cv2.BORDER_REPLICATE)

        shapes = np.array([source.frame_px, source.area_px, *source.crowns_px], object)
        shapes = shapely.transform(shapes, lambda xy: xy @ linear.T + offset)
        bounds = shapely.bounds(shapes[2:])
        near = (bounds[:, :2] < side_px).all(axis=1) & (bounds[:, 2:] > 0).all(axis=1)
        pictured = paint(shapes[:1], side_px)
        labelled = pictured if source.area_px is None else paint(shapes[1:2], side_px)
        canopy = None if source.canopy is None else warped(source.canopy) * pictured * np.float32(1 / 255)
        return cls(warped(source.image), shapes[2:][near], source.outlined[near], pictured, labelled, canopy)

    def standing(self) -> np.ndarray:
        """Where there are trees, labelled or not."""
        crowns = paint(self.crowns_px, len(self.image))
        return crowns if self.canopy is None else crowns | (self.canopy > 0.5)

    def targets(self, background_weight: float) -> dict[str, np.ndarray]:
        """`background_weight` is how far to believe that where nothing is labelled there is no crown."""
        side_px = len(self.image)
        crowns = paint(self.crowns_px, side_px)
        known = pool(self.labelled | ~self.pictured, CANOPY_CELL_PX)
        canopy, bare = pool(crowns, CANOPY_CELL_PX), pool(self.pictured & ~crowns, CANOPY_CELL_PX)
        if self.canopy is None:
            # A box says nothing about its corners.
            corners = paint(shapely.envelope(self.crowns_px[~self.outlined]), side_px) & ~crowns
            trust = 1 - (1 - background_weight) * bare
            canopy_weight = trust * pool(~corners, CANOPY_CELL_PX)
        else:
            # A crown can have been left out unless the teacher is sure of open ground.
            belief = pool(self.canopy, CANOPY_CELL_PX)
            doubt = bare * (belief / DOUBTFUL).clip(max=1)
            trust = 1 - (1 - background_weight) * doubt
            belief = cv2.erode(belief, None, iterations=SPILL_CELLS)
            canopy = canopy + bare * (4 * belief - 1.5).clip(0, 1)
            canopy_weight = np.maximum(trust, (2 * belief - 1) * 0.7)
        shrink = CELL_PX // CANOPY_CELL_PX
        maps = crown_targets(self._visible_boxes(), pool(trust, shrink))
        for name in ("centre_weight", "sides_weight"):
            maps[name] *= pool(known, shrink)
        return {"canopy": canopy.clip(0, 1), "canopy_weight": canopy_weight * known, **maps}

    def _visible_boxes(self) -> np.ndarray:
        visible = shapely.clip_by_rect(self.crowns_px, 0, 0, *self.image.shape[:2])
        boxes = shapely.bounds(visible[shapely.area(visible) > MIN_VISIBLE * shapely.area(self.crowns_px)])
        return boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= MIN_SIDE_PX]


def crown_targets(boxes: np.ndarray, trust: np.ndarray) -> dict[str, np.ndarray]:
    """The centre and box maps for these boxes, with the weight of each cell in their losses."""
    if not len(boxes):
        sides, nothing = np.ones((4, *trust.shape), np.float32), np.zeros((2, *trust.shape), np.float32)
        return {"centre": nothing[0], "centre_weight": trust.copy(), "sides": sides, "sides_weight": nothing[1]}
    cells = (np.arange(len(trust)) + 0.5) * CELL_PX
    middles, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    sigmas = np.maximum(CENTRE_SIGMA * sizes, 0.5 * CELL_PX)
    profiles = np.exp(-0.5 * ((cells - middles[..., None]) / sigmas[..., None]) ** 2)
    across, down = (profiles / profiles.max(axis=2, keepdims=True)).swapaxes(0, 1)
    bumps = down[:, :, None] * across[:, None]

    centre, owner = bumps.max(axis=0), bumps.argmax(axis=0)
    left, top, right, bottom = boxes[owner].transpose(2, 0, 1)
    sides = np.stack([cells - left, cells[:, None] - top, right - cells, bottom - cells[:, None]])
    # A small crown has few cells, so each of them counts for more towards its box.
    emphasis = (TYPICAL_CROWN_PX / np.sqrt(sizes.prod(axis=1))).clip(min=0.8)[owner]
    targets = {
        "centre": centre,
        "centre_weight": np.where(centre > 0.1, 1, trust),
        "sides": sides.clip(min=0.5),
        "sides_weight": np.where(centre > 0.25, centre * emphasis**1.5, 0),
    }
    return {name: target.astype(np.float32) for name, target in targets.items()}


def paint(polygons: np.ndarray, side_px: int) -> np.ndarray:
    mask = np.zeros((side_px, side_px), np.uint8)
    if len(polygons):
        rings, owner = shapely.get_rings(shapely.get_parts(polygons), return_index=True)
        points = np.floor(shapely.get_coordinates(rings)).astype(np.int32)
        ends = shapely.get_num_coordinates(rings).cumsum().tolist()
        for _, spans in groupby(zip(owner.tolist(), [0, *ends], ends, strict=False), key=itemgetter(0)):
            cv2.fillPoly(mask, [points[start:end] for _, start, end in spans], 1)
    return mask.view(bool)


def pool(pixels: np.ndarray, cell_px: int) -> np.ndarray:
    """The mean of the middle four pixels of each cell."""
    shrink = 1 / cell_px
    return cv2.resize(pixels.astype(np.float32), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_LINEAR)

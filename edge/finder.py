"""Finding the crowns in an image of any size and ground resolution."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from treescout.edge.frame import Frame
from treescout.edge.images import NO_DATA_BGR, resize
from treescout.edge.outlines import CELL_PX, MAP_CHANNELS, Crowns, decode_crowns
from treescout.edge.tiling import MARGIN_PX, MAX_TILE_PX, STRIDE_PX, snap_outwards, tile_cores, within


@dataclass(frozen=True)
class CrownFinder:
    infer: Callable[[np.ndarray], np.ndarray]
    gsd_m: float
    threshold: float

    def __call__(self, frame: Frame) -> Crowns:
        """The crowns that a frame answers for, in its own pixels."""
        crowns = self.find(frame.image, frame.canopy_gsd_m).scaled(1 / frame.image_scale)
        if frame.core_px is None:
            return crowns
        assert crowns.canopy is not None
        surveyed = _surveyed(frame.image, frame.core_px * frame.image_scale, crowns.canopy.shape)
        return replace(crowns[within(crowns.centres_px, frame.core_px)], surveyed=surveyed)

    def find(self, image: np.ndarray, image_gsd_m: float) -> Crowns:
        """The crowns, in the pixels of `image`."""
        scaled = to_resolution(image, image_gsd_m, self.gsd_m)
        height, width = scaled.shape[:2]
        crowns = decode_crowns(self._maps(pad_to_stride(scaled)), self.threshold, width, height)
        return crowns.scaled(np.divide(image.shape[1::-1], (width, height)))

    def _maps(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        if max(height, width) <= MAX_TILE_PX:
            return self.infer(image[None])[0]
        # Maps are stitched before they are decoded, so that no crown is ever cut or found twice.
        maps = np.empty((MAP_CHANNELS, height // CELL_PX, width // CELL_PX), np.float32)
        for core in tile_cores(np.array([0, 0, width, height])):
            left, top, right, bottom = tile = snap_outwards(core, MARGIN_PX).clip(0, [width, height] * 2)
            tile_maps = self.infer(np.ascontiguousarray(image[None, top:bottom, left:right]))[0]
            core = snap_outwards(core)
            maps[_cells(core)] = tile_maps[_cells(core - np.tile(tile[:2], 2))]
        return maps


def to_resolution(image: np.ndarray, image_gsd_m: float, gsd_m: float) -> np.ndarray:
    return resize(image, *(max(1, round(side * image_gsd_m / gsd_m)) for side in image.shape[1::-1]))


def pad_to_stride(image: np.ndarray) -> np.ndarray:
    below, right = (-side % STRIDE_PX for side in image.shape[:2])
    if not below and not right:
        return np.ascontiguousarray(image)
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=NO_DATA_BGR)


def _surveyed(image: np.ndarray, core_px: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which cells of a mask of this shape lie in the core and hold data."""
    blank = cv2.inRange(cv2.resize(image, shape[::-1]), NO_DATA_BGR, NO_DATA_BGR)
    blank = cv2.morphologyEx(blank, cv2.MORPH_OPEN, None)  # a road may be of that very grey here and there
    left, top, right, bottom = np.rint(core_px * shape[0] / image.shape[0]).astype(int).clip(min=0)
    surveyed = np.zeros(shape, bool)
    surveyed[top:bottom, left:right] = blank[top:bottom, left:right] == 0
    return surveyed


def _cells(box_px: np.ndarray) -> tuple[slice, ...]:
    left, top, right, bottom = box_px // CELL_PX
    return np.s_[:, top:bottom, left:right]

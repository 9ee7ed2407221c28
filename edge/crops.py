"""Cutting a crown out for TreeSpecViT, in the same way in training and in flight."""

import numpy as np

from treescout.edge.images import resize


def cut_crops(image: np.ndarray, boxes_px: np.ndarray, side_px: int, margin: float = 0.0) -> np.ndarray:
    """Each box (left, top, right, bottom), grown by `margin` of its size and stretched to a square."""
    crops = np.empty((len(boxes_px), side_px, side_px, 3), np.uint8)
    for crop, (left, top, right, bottom) in zip(crops, crop_windows(image, boxes_px, margin), strict=True):
        crop[:] = resize(image[top:bottom, left:right], side_px, side_px)
    return crops


def crop_windows(image: np.ndarray, boxes_px: np.ndarray, margin: float) -> np.ndarray:
    """The grown boxes in whole pixels, within the image and never empty."""
    growth = margin * (boxes_px[:, 2:] - boxes_px[:, :2])
    size = np.array(image.shape[1::-1])
    low = np.rint(boxes_px[:, :2] - growth).clip(0, size - 1).astype(int)
    high = np.rint(boxes_px[:, 2:] + growth).clip(low + 1, size).astype(int)
    return np.hstack([low, high])

"""Cutting a large picture so that each crown is whole in the piece that answers for it."""

from itertools import pairwise, product

import numpy as np

STRIDE_PX = 32  # moving its input by a multiple of this moves the finder's output and changes nothing else
MAX_TILE_PX = 2048
MARGIN_PX = 160  # around a core: crowns up to twice this wide are whole


def tile_cores(bounds_px: np.ndarray) -> list[np.ndarray]:
    """Boxes (left, top, right, bottom) that cover `bounds_px`, each of which fits a tile with its margin."""
    longest = MAX_TILE_PX - 2 * MARGIN_PX - 2 * STRIDE_PX
    columns, rows = (
        pairwise(np.linspace(start, stop, int(np.ceil((stop - start) / longest)) + 1))
        for start, stop in (bounds_px[::2], bounds_px[1::2])
    )
    return [np.array([left, top, right, bottom]) for (top, bottom), (left, right) in product(rows, columns)]


def snap_outwards(box_px: np.ndarray, margin_px: float = 0) -> np.ndarray:
    """A box grown by a margin, and then to the finder's stride."""
    low, high = np.floor((box_px[:2] - margin_px) / STRIDE_PX), np.ceil((box_px[2:] + margin_px) / STRIDE_PX)
    return np.concatenate([low, high]).astype(int) * STRIDE_PX


def within(xy: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.all((xy >= box[:2]) & (xy < box[2:]), axis=1)

"""The statistics of frequencies: the power spectrum, and the DCT of small blocks."""

import cv2
import numpy as np
from scipy import fft

from treescout.calibration.statistics.gaussians import TINY, moment_ratio, shape

DIRECTIONS = 4
MIN_CYCLES = 2  # across the image; the window smears slower ones
BLOCK = 5

_BASIS = np.kron(*[fft.dct(np.eye(BLOCK), norm="ortho", axis=0)] * 2)[1:].astype(np.float32)  # without the mean
_DOWN, _ACROSS = np.indices((BLOCK, BLOCK)).reshape(2, -1)[:, 1:]
_BANDS = np.digitize(_DOWN + _ACROSS, (3, 6))
_WEDGES = np.digitize(np.degrees(np.arctan2(_DOWN, _ACROSS)), (30, 60))
_PARTS = np.vstack([np.ones(BLOCK**2 - 1), np.eye(3)[:, _BANDS], np.eye(3)[:, _WEDGES]])
_MEANS = (_PARTS / _PARTS.sum(axis=1, keepdims=True)).astype(np.float32)  # over all, each band and each wedge


def polar_frequencies(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The cycles a pixel, and the angle, of each term of a real FFT."""
    down, across = fft.fftfreq(rows).astype(np.float32)[:, None], fft.rfftfreq(columns).astype(np.float32)
    return np.hypot(down, across), np.arctan2(down, across)


def power_spectrum(grey: np.ndarray) -> np.ndarray:
    """Equation 1: the exponent at 0, 45, 90 and 135 degrees, and then the base-10 logarithm of each amplitude."""
    window = cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F)
    power = np.abs(fft.rfft2((grey - np.float32(grey.mean())) * window)) ** 2 / np.square(window).sum()
    radius, angle = polar_frequencies(*grey.shape)
    used = (radius >= MIN_CYCLES / min(grey.shape)) & (radius <= 0.5)
    sector = np.rint(angle[used] * (DIRECTIONS / np.pi)).astype(np.intp) % DIRECTIONS
    # Each ring counts alike. The logarithm of a periodogram is low by Euler's constant.
    weight, x, y = 1 / radius[used], np.log(radius[used]), np.log(power[used] + TINY) + np.euler_gamma
    total, sum_x, sum_y, sum_xx, sum_xy = (np.bincount(sector, weight * each) for each in (1, x, y, x * x, x * y))
    slope = (total * sum_xy - sum_x * sum_y) / (total * sum_xx - sum_x**2)
    return np.concatenate([-slope, (sum_y - slope * sum_x) / total / np.log(10)])


def block_dct(grey: np.ndarray) -> np.ndarray:
    """BLIINDS-II's four, as means over the blocks: shape, variation (4), band ratio (5) and directionality."""
    rows, columns = (side // BLOCK for side in grey.shape)
    tiles = grey[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).transpose(1, 3, 0, 2)
    blocks = tiles.reshape(BLOCK**2, -1).astype(np.float32)
    coefficients = _BASIS @ (blocks - blocks[0])  # so that a flat block gives exact zeros
    energy = _MEANS @ coefficients**2
    ratio = moment_ratio(energy, _MEANS @ np.abs(coefficients))
    variation, bands = np.sqrt(ratio - 1), energy[1:4]
    lower = np.cumsum(bands[:2], axis=0) / [[1], [2]]
    band_ratio = np.abs(bands[1:] - lower) / (bands[1:] + lower + TINY)
    return np.array([shape(ratio[0]).mean(), variation[0].mean(), band_ratio.mean(), variation[4:].var(axis=0).mean()])

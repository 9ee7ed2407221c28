"""Generalised Gaussians, fitted by matching moments (equations 2 and 3)."""

import numpy as np
from scipy.special import gammaln

TINY = 1e-12
SHAPES = np.geomspace(10, 0.05, 2000)
_LOG_RATIOS = gammaln(1 / SHAPES) + gammaln(3 / SHAPES) - 2 * gammaln(2 / SHAPES)


def moment_ratio(mean_square: np.ndarray, mean_magnitude: np.ndarray) -> np.ndarray:
    """It depends on the shape alone. A signal of zeros gets the least that there is, 1."""
    return np.maximum(mean_square / (np.square(mean_magnitude) + TINY), 1)


def shape(ratio: np.ndarray) -> np.ndarray:
    """2 for a Gaussian and 1 for a Laplacian, within 0.05 to 10."""
    return np.interp(np.log(ratio), _LOG_RATIOS, SHAPES)


def moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean square and the mean magnitude, along the last axis."""
    return np.square(samples).mean(axis=-1), np.abs(samples).mean(axis=-1)


def fit_symmetric(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and the variance of each row."""
    variance, magnitude = moments(samples)
    return shape(moment_ratio(variance, magnitude)), variance


def fit_asymmetric(samples: np.ndarray) -> np.ndarray:
    """Each row's shape, mean, and variances on the left and the right, as BRISQUE has them."""
    left, right = (
        np.square(half).sum(axis=-1) / np.count_nonzero(half, axis=-1).clip(min=1)
        for half in (np.minimum(samples, 0), np.maximum(samples, 0))
    )
    lean = np.sqrt((left + TINY) / (right + TINY))
    skewing = (lean**3 + 1) * (lean + 1) / (lean**2 + 1) ** 2
    shapes = shape(moment_ratio(*moments(samples)) / skewing)
    mean = (np.sqrt(right) - np.sqrt(left)) * np.exp(-np.interp(-shapes, -SHAPES, _LOG_RATIOS) / 2)
    return np.stack([shapes, mean, left, right], axis=-1)

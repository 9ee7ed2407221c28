"""The statistics that are taken straight from the pixels: colour, texture, shape, edges and local contrast."""

import cv2
import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, softmax

from treescout.calibration.statistics.gaussians import TINY, fit_asymmetric, fit_symmetric

GREY_LEVELS = 32
GRADIENT_BINS = 1024
WEIBULL_SHAPES = (0.05, 50.0)
MSCN_WINDOW, MSCN_SIGMA = (7, 7), 7 / 6


def neighbours(image: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each pixel with the one to its right, below, below right and below left."""
    return [
        (image[:, :-1], image[:, 1:]),
        (image[:-1], image[1:]),
        (image[:-1, :-1], image[1:, 1:]),
        (image[:-1, 1:], image[1:, :-1]),
    ]


def colour(image: np.ndarray) -> np.ndarray:
    """The mean hue, saturation and value, each from 0 to 1."""
    return np.divide(cv2.mean(cv2.cvtColor(image * np.float32(1 / 255), cv2.COLOR_BGR2HSV))[:3], (360, 1, 1))


def texture(grey: np.ndarray) -> np.ndarray:
    """The co-occurrence matrix's energy, contrast, correlation, homogeneity and entropy, over four directions."""
    counts = np.array(
        [cv2.calcHist(list(pair), [0, 1], None, [GREY_LEVELS] * 2, [0, 256] * 2) for pair in neighbours(grey)], float
    )
    shares = (counts + counts.swapaxes(1, 2)) / (2 * counts.sum(axis=(1, 2), keepdims=True))
    levels, margins = np.arange(GREY_LEVELS), shares.sum(axis=2)
    gaps = (levels[:, None] - levels) ** 2
    energy, contrast, homogeneity, entropy = (
        each.sum(axis=(1, 2)) for each in (shares**2, shares * gaps, shares / (1 + gaps), entr(shares))
    )
    variance = margins @ levels**2 - (margins @ levels) ** 2
    correlation = 1 - contrast / np.maximum(2 * variance, TINY)
    return np.mean([energy, contrast, correlation, homogeneity, entropy], axis=1)


def invariant_moments(grey: np.ndarray) -> np.ndarray:
    """Hu's seven, for grey from 0 to 1. They span thirty powers of ten, so each is given as -log10 of its size."""
    return -np.log10(np.abs(cv2.HuMoments(cv2.moments(grey / 255)).ravel()) + 1e-40)


def edges(grey: np.ndarray) -> np.ndarray:
    """The Weibull shape and scale of the gradient's magnitude."""
    return weibull(cv2.magnitude(*cv2.split(np.dstack(cv2.spatialGradient(grey)).astype(np.float32))))


def weibull(samples: np.ndarray) -> np.ndarray:
    """The likeliest shape and scale, from a fine histogram of the positive samples; zeros if there are none."""
    if not (logs := np.log(samples[samples > 0])).size:
        return np.zeros(2)
    bins = ((logs - logs.min()) * (GRADIENT_BINS / (np.ptp(logs) + 1e-6))).astype(np.intp)
    counts = np.bincount(bins)
    centres, shares = np.bincount(bins, logs)[counts > 0] / counts[counts > 0], counts[counts > 0] / len(logs)

    def slope(shape: float) -> float:
        return 1 / shape + (shares - softmax(shape * centres + np.log(shares))) @ centres

    shape = brentq(slope, *WEIBULL_SHAPES, xtol=1e-6) if slope(WEIBULL_SHAPES[1]) < 0 else WEIBULL_SHAPES[1]
    return np.array([shape, (shares @ np.exp(shape * centres)) ** (1 / shape)])


def local_contrast(grey: np.ndarray) -> np.ndarray:
    """BRISQUE's 18: the fit to the MSCN coefficients, and those to their products with each neighbour."""

    def smooth(image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(image, MSCN_WINDOW, MSCN_SIGMA, borderType=cv2.BORDER_REPLICATE)

    centred = grey - np.float32(round(grey.mean()))  # or the variance would be lost in rounding
    mean = smooth(centred)
    mscn = (centred - mean) / (np.sqrt(np.abs(smooth(centred**2) - mean**2)) + 1)
    products = (fit_asymmetric((first * second).ravel()) for first, second in neighbours(mscn))
    return np.concatenate([fit_symmetric(mscn.ravel()), *products])

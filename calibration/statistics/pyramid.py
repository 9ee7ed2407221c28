"""DIIVINE's 88 statistics of a steerable pyramid, whose bands are divisively normalised."""

from itertools import combinations
from math import factorial

import cv2
import numpy as np
from scipy import fft

from treescout.calibration.statistics.gaussians import moment_ratio, moments, shape
from treescout.calibration.statistics.spectra import polar_frequencies

SCALES, ORIENTATIONS = 2, 6
ORDER = ORIENTATIONS - 1
GAIN = (4**ORDER * factorial(ORDER) ** 2 / (ORIENTATIONS * factorial(2 * ORDER))) ** 0.5
QUIET = 1e-4  # a variance, in grey levels squared, that is only rounding
STRIP_PX = 1 << 15  # pixels at a time, so that their neighbourhoods stay in the cache
COVARIANCE_STRIPS = 8
WINDOW, WINDOW_SIGMA, STEADYING = (15, 15), 1.5, (0.03 * 255) ** 2
MAX_LAG_PX = 25


def wavelet(grey: np.ndarray) -> np.ndarray:
    """12 variances, 12 shapes, 7 shapes across scales, 12 correlations with the high-pass residual, 30 terms of the
    spatial correlation, and 15 correlations between orientations."""
    high, (fine, coarse) = steerable_pyramid(grey)
    fine, coarse = normalised(fine, [_enlarged(band) for band in coarse]), normalised(coarse, None)
    squares, sizes = np.array([[moments(band.ravel()) for band in scale] for scale in (fine, coarse)]).transpose(
        2, 0, 1
    )
    pooled = [np.append(both := np.average(each, axis=0, weights=(4, 1)), both.mean()) for each in (squares, sizes)]

    residual, local_coarse = _Local(high), [_Local(band) for band in coarse]
    return np.concatenate(
        [
            squares.ravel(),
            shape(moment_ratio(squares, sizes)).ravel(),
            shape(moment_ratio(*pooled)),
            [residual.correlation(_Local(band)) for band in (*fine, *map(_enlarged, coarse))],
            *(spatial_correlation(band) for band in fine),
            [first.correlation(second) for first, second in combinations(local_coarse, 2)],
        ]
    )


def steerable_pyramid(grey: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Simoncelli's, in the frequency domain: the high-pass residual, and orientations x rows x columns at each scale.

    The image is trimmed to multiples of four.
    """
    rows, columns = (side // 4 * 4 for side in grey.shape)
    spectrum, scales = fft.rfft2(grey[:rows, :columns] - np.float32(grey.mean())), []
    radius, angle = polar_frequencies(rows, columns)
    octaves = -np.log2(np.maximum(2 * radius, 1e-9))  # below the Nyquist frequency
    fade = np.pi / 2 * octaves.clip(0, 1)
    high, spectrum = fft.irfft2(spectrum * np.cos(fade)), spectrum * np.sin(fade)
    for scale in range(SCALES):
        fade = np.pi / 2 * (octaves - 1 - scale).clip(0, 1)
        ring = spectrum * (np.cos(fade) * np.complex64(GAIN * (-1j) ** ORDER))
        lobes = (np.cos(angle - np.float32(np.pi * each / ORIENTATIONS)) for each in range(ORIENTATIONS))
        scales.append(np.array([fft.irfft2(ring * (lobe * np.square(np.square(lobe)))) for lobe in lobes]))
        spectrum, octaves, angle = map(_lower_half, (spectrum * np.sin(fade), octaves, angle))
    return high, scales


def normalised(bands: np.ndarray, parents: list[np.ndarray] | None) -> np.ndarray:
    """Each coefficient over the size of its neighbourhood: 3 x 3 in its band, the other bands, and its parent."""
    rows, columns = bands.shape[1:]
    height, result = max(STRIP_PX // columns, 1), np.empty_like(bands)
    tops = range(0, rows, height)
    for number, band in enumerate(bands):
        padded = cv2.copyMakeBorder(band, 1, 1, 1, 1, cv2.BORDER_WRAP)
        planes = [padded[down : down + rows, across : across + columns] for down, across in np.ndindex(3, 3)]
        planes += [other for at, other in enumerate(bands) if at != number] + ([parents[number]] if parents else [])
        sample = np.hstack([_strip(planes, top, height) for top in tops[:: 1 + len(tops) // COVARIANCE_STRIPS]])
        covariance = (sample @ sample.T).astype(float) / sample.shape[1]
        # Neighbours in so narrow a band are nearly collinear, and a flat image has no variance at all.
        steady = covariance + (QUIET + 1e-4 * covariance.trace() / len(planes)) * np.eye(len(planes))
        whitening = np.linalg.inv(np.linalg.cholesky(steady * len(planes))).astype(np.float32)
        for top in tops:
            white = whitening @ (sample if len(tops) == 1 else _strip(planes, top, height))
            size = np.sqrt(np.einsum("ij,ij->j", white, white) + QUIET).reshape(-1, columns)
            result[number, top : top + height] = band[top : top + height] / size
    return result


def spatial_correlation(band: np.ndarray) -> np.ndarray:
    """A cubic in the distance, fitted to the correlation at each chessboard distance; and the fit's error."""
    reach = min(MAX_LAG_PX, min(band.shape) // 2 - 1)
    lags = np.arange(-reach, reach + 1)
    sums = fft.irfft2(np.abs(fft.rfft2(band)) ** 2)[np.ix_(lags, lags)]
    ring = np.maximum.outer(np.abs(lags), np.abs(lags)).ravel()
    correlation = (np.bincount(ring, sums.ravel()) / np.bincount(ring))[1:] / (sums[reach, reach] + QUIET)
    powers = np.vander(np.arange(1, reach + 1), 4)
    terms = np.linalg.lstsq(powers, correlation, rcond=None)[0]
    return np.append(terms, np.sqrt(np.mean((powers @ terms - correlation) ** 2)))


class _Local:
    """A band with its mean and spread in a Gaussian window."""

    def __init__(self, band: np.ndarray) -> None:
        self.band, self.mean = band, _smooth(band)
        self.spread = cv2.sqrt(np.maximum(_smooth(band * band) - self.mean * self.mean, 0))

    def correlation(self, other: "_Local") -> float:
        """The structure term of SSIM, over the image."""
        shared = _smooth(self.band * other.band) - self.mean * other.mean
        return float(((shared + STEADYING / 2) / (self.spread * other.spread + STEADYING / 2)).mean())


def _smooth(band: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(band, WINDOW, WINDOW_SIGMA)


def _enlarged(band: np.ndarray) -> np.ndarray:
    return cv2.resize(band, None, fx=2, fy=2)


def _lower_half(terms: np.ndarray) -> np.ndarray:
    """Those of a real FFT that an image of half the size has."""
    rows, columns = len(terms) // 2, terms.shape[1] // 2 + 1
    return np.vstack([terms[: (rows + 1) // 2, :columns], terms[-(rows // 2) :, :columns]])


def _strip(planes: list[np.ndarray], top: int, height: int) -> np.ndarray:
    return np.stack([plane[top : top + height] for plane in planes]).reshape(len(planes), -1)

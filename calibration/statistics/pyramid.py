"""DIIVINE's 88 statistics of a steerable pyramid, whose bands are divisively normalised."""

from functools import cache
from itertools import combinations, product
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
STRIP_PX = 1 << 14  # pixels at a time, so that their neighbourhoods stay in the cache
RUN_PX = 2000  # and of those, so many that a result needs no fresh pages
COVARIANCE_STRIPS = 16
PLANES = 16  # with zeros after those that are used, since BLAS is twice as fast on 16 as on 15
WINDOW, WINDOW_SIGMA, STEADYING = (11, 11), 1.5, (0.03 * 255) ** 2  # the rest of its 15 x 15 is under 0.1%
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
    height, result, count = np.clip(STRIP_PX // columns, 1, rows), np.empty_like(bands), 8 + len(bands) + bool(parents)
    tops = range(0, rows, height)
    sampled = tops[:: 1 + len(tops) // COVARIANCE_STRIPS]
    room = np.zeros((PLANES, height + 1, columns), np.float32)[:, :-1]  # or all planes could want the same cache lines
    for number, band in enumerate(bands):
        padded = cv2.copyMakeBorder(band, 1, 1, 1, 1, cv2.BORDER_WRAP)
        planes = [padded[down : down + rows, across : across + columns] for down, across in product(range(3), repeat=2)]
        planes += [other for at, other in enumerate(bands) if at != number] + ([parents[number]] if parents else [])
        products, pixels = np.zeros((PLANES, PLANES)), 0
        for top in sampled:
            strip = _strip(planes, top, room)
            products, pixels = products + strip @ strip.T, pixels + strip.shape[1]
        # Neighbours in so narrow a band are nearly collinear, and a flat image has no variance at all.
        steady = products / pixels + (QUIET + 1e-4 * products.trace() / pixels / count) * np.eye(PLANES)
        whitening = np.linalg.inv(np.linalg.cholesky(steady * count)).astype(np.float32)
        for top in tops:
            strip = strip if len(tops) == 1 else _strip(planes, top, room)
            whites = (whitening @ strip[:, at : at + RUN_PX] for at in range(0, strip.shape[1], RUN_PX))
            size = np.sqrt(np.concatenate([np.einsum("ij,ij->j", w, w) for w in whites]) + QUIET).reshape(-1, columns)
            np.divide(band[top : top + height], size, out=result[number, top : top + height])
    return result


def spatial_correlation(band: np.ndarray) -> np.ndarray:
    """A cubic in the distance, fitted to the correlation at each chessboard distance; and the fit's error."""
    reach = min(MAX_LAG_PX, min(band.shape) // 2 - 1)
    lags = np.arange(-reach, reach + 1)
    terms = fft.rfft2(band)
    sums = fft.irfft(fft.ifft(terms * terms.conj(), axis=0)[lags])[:, lags]
    ring = np.maximum.outer(np.abs(lags), np.abs(lags)).ravel()
    correlation = (np.bincount(ring, sums.ravel()) / np.bincount(ring))[1:] / (sums[reach, reach] + QUIET)
    powers, solver = _cubic_in(reach)
    cubic = solver @ correlation
    return np.append(cubic, np.sqrt(np.mean((powers @ cubic - correlation) ** 2)))


@cache
def _cubic_in(reach: int) -> tuple[np.ndarray, np.ndarray]:
    powers = np.vander(np.arange(1, reach + 1), 4)
    return powers, np.linalg.pinv(powers)


class _Local:
    """A band with its mean and spread in a Gaussian window."""

    def __init__(self, band: np.ndarray) -> None:
        self.band, self.mean = band, _smooth(band)
        self.spread = cv2.sqrt(np.maximum(_smooth(band * band) - self.mean * self.mean, 0))

    def correlation(self, other: "_Local") -> float:
        """The structure term of SSIM, over the image."""
        shared = _smooth(self.band * other.band) - self.mean * other.mean
        return cv2.mean((shared + STEADYING / 2) / (self.spread * other.spread + STEADYING / 2))[0]


def _smooth(band: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(band, WINDOW, WINDOW_SIGMA)


def _enlarged(band: np.ndarray) -> np.ndarray:
    return cv2.resize(band, None, fx=2, fy=2)


def _lower_half(terms: np.ndarray) -> np.ndarray:
    """Those of a real FFT that an image of half the size has."""
    rows, columns = len(terms) // 2, terms.shape[1] // 2 + 1
    return np.vstack([terms[: (rows + 1) // 2, :columns], terms[-(rows // 2) :, :columns]])


def _strip(planes: list[np.ndarray], top: int, room: np.ndarray) -> np.ndarray:
    """Planes x pixels, for as many rows from `top` as `room` holds."""
    room = room[:, : len(planes[0]) - top]
    for own, plane in zip(room, planes, strict=False):
        own[:] = plane[top : top + len(own)]
    return room.reshape(len(room), -1)

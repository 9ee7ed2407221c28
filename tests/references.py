"""The image statistics by other people's libraries, or by the plainest code, with no thought for speed."""

import warnings
from itertools import combinations

import numpy as np
from scipy import fft, ndimage, optimize, special, stats


def colour(bgr):
    from skimage.color import rgb2hsv

    return rgb2hsv(bgr[..., ::-1]).mean(axis=(0, 1))


def texture(grey):
    from skimage.feature import graycomatrix, graycoprops

    matrix = graycomatrix(grey // 8, [1], np.arange(4) * np.pi / 4, levels=32, symmetric=True, normed=True)
    return [graycoprops(matrix, name).mean() for name in ("ASM", "contrast", "correlation", "homogeneity", "entropy")]


def invariant_moments(grey):
    from skimage import measure

    return -np.log10(np.abs(measure.moments_hu(measure.moments_normalized(measure.moments_central(grey / 255)))))


def edges(grey):
    magnitude = np.hypot(*(ndimage.sobel(grey.astype(float), axis, mode="mirror") for axis in (0, 1)))
    shape, _, scale = stats.weibull_min.fit(magnitude[magnitude > 0], floc=0)
    return shape, scale


def shape_for(ratio):
    def excess(shape):
        return special.gamma(1 / shape) * special.gamma(3 / shape) / special.gamma(2 / shape) ** 2 - ratio

    return optimize.brentq(excess, 0.05, 10) if excess(10) < 0 else 10


def shape_of(samples):
    return shape_for(np.mean(samples**2) / np.mean(np.abs(samples)) ** 2)


def local_contrast(grey):
    def smooth(image):
        return ndimage.gaussian_filter(image, 7 / 6, mode="nearest", radius=3)

    mean = smooth(grey := grey.astype(float))
    mscn = (grey - mean) / (np.sqrt(np.abs(smooth(grey**2) - mean**2)) + 1)
    found = [shape_of(mscn), np.mean(mscn**2)]
    for x in (
        mscn[:, 1:] * mscn[:, :-1],
        mscn[1:] * mscn[:-1],
        mscn[1:, 1:] * mscn[:-1, :-1],
        mscn[1:, :-1] * mscn[:-1, 1:],
    ):
        left, right = np.mean(x[x < 0] ** 2), np.mean(x[x > 0] ** 2)
        lean = np.sqrt(left / right)
        shape = shape_for(np.mean(x**2) / np.mean(np.abs(x)) ** 2 * (lean**2 + 1) ** 2 / (lean**3 + 1) / (lean + 1))
        widths = np.sqrt([left, right]) * np.sqrt(special.gamma(1 / shape) / special.gamma(3 / shape))
        found += [shape, (widths[1] - widths[0]) * special.gamma(2 / shape) / special.gamma(1 / shape), left, right]
    return found


def block_dct(grey):
    down, across = np.indices((5, 5))
    level, angle, found = down + across, np.degrees(np.arctan2(down, across)), []
    for top, left in np.ndindex(*np.array(grey.shape) // 5):
        block = fft.dctn(grey[5 * top :, 5 * left :][:5, :5].astype(float), norm="ortho")
        wedges = [
            np.abs(block[(level > 0) & (angle >= low) & (angle < high)]) for low, high in ((0, 30), (30, 60), (60, 91))
        ]
        low, middle, high = (np.mean(block[(level >= a) & (level <= b)] ** 2) for a, b in ((1, 2), (3, 5), (6, 8)))
        both, sizes = (low + middle) / 2, np.abs(block[level > 0])
        ratio = (abs(middle - low) / (middle + low) + abs(high - both) / (high + both)) / 2
        found.append([shape_of(sizes), sizes.std() / sizes.mean(), ratio, np.var([w.std() / w.mean() for w in wedges])])
    return np.mean(found, axis=0)


def steerable_pyramid(grey):
    from pyrtools.pyramids import SteerablePyramidFreq

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        bands = SteerablePyramidFreq(grey.astype(float), height=2, order=5).pyr_coeffs
    return bands["residual_highpass"], [np.array([bands[scale, each] for each in range(6)]) for scale in range(2)]


def wavelet(grey):
    def enlarged(band):
        return ndimage.zoom(band, 2, order=1, mode="nearest", grid_mode=True)

    def normalised(bands, parents):
        for number, band in enumerate(bands):
            around = [np.roll(band, (down - 1, across - 1), (0, 1)) for down, across in np.ndindex(3, 3)]
            planes = np.array([*around, *np.delete(bands, number, 0), *parents[number : number + 1]])
            vectors = planes.reshape(len(planes), -1)
            covariance = vectors @ vectors.T / band.size
            covariance += 1e-4 * (1 + covariance.diagonal().mean()) * np.eye(len(planes))
            size = np.sqrt((np.linalg.solve(covariance, vectors) * vectors).mean(axis=0))
            yield band / size.reshape(band.shape)

    def structure(a, b):
        means = [ndimage.gaussian_filter(each, 1.5, mode="mirror", radius=7) for each in (a, b, a * a, b * b, a * b)]
        spreads = np.sqrt(np.abs((means[2] - means[0] ** 2) * (means[3] - means[1] ** 2)))
        return np.mean((means[4] - means[0] * means[1] + 7.65**2 / 2) / (spreads + 7.65**2 / 2))

    def spatial(band):
        lags = np.arange(1, 26)
        within = [
            np.mean(band * ndimage.uniform_filter(band, 2 * r + 1, mode="wrap")) * (2 * r + 1) ** 2 for r in range(26)
        ]
        correlation = np.diff(within) / (8 * lags) / within[0]
        terms = np.polyfit(lags, correlation, 3)
        return [*terms, np.sqrt(np.mean((np.polyval(terms, lags) - correlation) ** 2))]

    high, (fine, coarse) = steerable_pyramid(grey)
    fine, coarse = list(normalised(fine, list(map(enlarged, coarse)))), list(normalised(coarse, []))
    return [
        *(np.mean(band**2) for band in fine + coarse),
        *map(shape_of, fine + coarse),
        *(shape_of(np.append(*pair)) for pair in (*zip(fine, coarse, strict=True), (fine, coarse))),
        *(structure(high, band) for band in (*fine, *map(enlarged, coarse))),
        *(term for band in fine for term in spatial(band)),
        *(structure(*pair) for pair in combinations(coarse, 2)),
    ]

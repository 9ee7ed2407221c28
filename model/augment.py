"""Changes of light, season and camera that must not change what a network sees."""

import cv2
import numpy as np

from treescout.edge.images import decode_image, encode_jpeg, resize

MIN_KEPT = 0.72  # of a crop's width or height
VIEW_STRENGTH = 0.35  # a crown's colour is a good part of what tells its species


def vary_appearance(image: np.ndarray, rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """Random white balance, saturation, exposure, haze and sharpness."""
    saturation = np.exp(rng.normal(0, 0.3 * strength))
    colour = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.025 * strength, (3, 3))
    image = cv2.transform(image, colour)

    haze = abs(rng.normal(0, 0.12 * strength))
    tones = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25 * strength))
    tones = (haze + (1 - haze) * tones) * np.exp(rng.normal(0, 0.15 * strength))
    black = max(rng.normal(0, 0.1 * strength), 0)
    image = cv2.LUT(image, (255 * (tones - black) / (1 - black)).clip(0, 255).astype(np.uint8))

    focus = rng.random()
    if focus < 0.25 * strength:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
    if focus < 0.5 * strength:
        amount = rng.uniform(0.3, 1.5)
        return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1.0), -amount, 0)
    return image


def another_heading(rng: np.random.Generator) -> np.ndarray:
    """A 2 x 3 matrix from a view to the crop that it is turned and trimmed from, where each runs from -1 to 1."""
    angle = np.pi / 2 * (rng.integers(4) + rng.random() * (rng.random() < 0.5))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [rng.choice([-1, 1]), 1]
    kept = rng.uniform(MIN_KEPT, 1, 2)
    return np.column_stack([turn * kept[:, None], rng.uniform(kept - 1, 1 - kept)])


def warped(square: np.ndarray, heading: np.ndarray, side_px: int) -> np.ndarray:
    linear = heading[:, :2] * len(square) / side_px
    offset = (heading[:, 2] + 1) * len(square) / 2 - 0.5 - linear.sum(axis=1) * (side_px - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warp = np.column_stack([linear, offset])
    return cv2.warpAffine(square, warp, (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REFLECT)


def another_view(crop: np.ndarray, heading: np.ndarray, side_px: int, rng: np.random.Generator) -> np.ndarray:
    """A square crop as another flight might have cut it: in other light, less sharp, and now and then coarser."""
    view = warped(crop, heading, side_px)
    if rng.random() < 0.15:
        view = resize(resize(view, *[round(side_px * rng.uniform(0.4, 0.8))] * 2), side_px, side_px)
    return vary_appearance(view, rng, VIEW_STRENGTH)


def foliage_change(rng: np.random.Generator) -> np.ndarray:
    """A matrix on BGR that gives leaves the colour of another species, season or camera."""
    mixing = rng.normal(0, 0.22, (3, 3))
    return colour_change(rng, autumn=True) * rng.uniform(1, 1.25) + mixing - mixing.mean(axis=1, keepdims=True)


def colour_change(rng: np.random.Generator, autumn: bool) -> np.ndarray:
    """A matrix on BGR that makes a cover greyer or richer, lighter or darker, or else turns its leaves."""
    if autumn and rng.random() < 0.25:
        redness = rng.uniform(0.2, 1.0)
        change = np.array([[0.9, 0, 0], [0.45 * redness, 1 - 0.5 * redness, 0], [0, rng.uniform(1.0, 1.45), 0]])
    else:
        saturation = rng.uniform(0.25, 1.3)
        change = saturation * np.eye(3) + (1 - saturation) / 3
    return change * np.exp(rng.normal(0, 0.05, (3, 1)) + rng.normal(0, 0.18))


def recolour(image: np.ndarray, mask: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Apply a `colour_change` within a mask, whose edge is softened so that it gives no outline away."""
    weight = cv2.blur(mask.astype(np.float32), (9, 9))
    return cv2.blendLinear(cv2.transform(image, change), image, weight, 1 - weight)


def degrade(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Now and then, the look of coarser imagery, of a noisy sensor, or of hard compression."""
    fault = rng.random()
    if fault < 0.1:
        shrink = rng.uniform(0.4, 0.8)
        return cv2.resize(cv2.resize(image, None, fx=shrink, fy=shrink), image.shape[1::-1])
    if fault < 0.17:
        return cv2.add(image, rng.standard_normal(image.shape, np.float32) * rng.uniform(2, 9), dtype=cv2.CV_8U)
    if fault < 0.24:
        return decode_image(encode_jpeg(image, int(rng.integers(25, 70))))
    return image


def cast_shadows(image: np.ndarray, canopy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Throw dappled, crown-shaped shadows on the ground, which look more like trees than anything else."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    dense = canopy & (grey > cv2.blur(grey, (9, 9)) - rng.uniform(5, 25))
    shadow = np.roll(dense, rng.integers(-80, 81, 2), axis=(0, 1)) & ~canopy
    weight = cv2.GaussianBlur(shadow.astype(np.float32), (0, 0), rng.uniform(0.6, 1.5))
    skylight = rng.uniform(0.2, 0.55) * np.array([rng.uniform(1.0, 1.5), 1.0, 0.9])
    return cv2.blendLinear(cv2.transform(image, np.diag(skylight)), image, weight, 1 - weight)

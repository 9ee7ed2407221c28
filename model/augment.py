"""Changes of light, season and camera that must not change what a network sees."""

import cv2
import numpy as np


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
    if focus < 0.25:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
    if focus < 0.5:
        amount = rng.uniform(0.3, 1.5)
        return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1.0), -amount, 0)
    return image


def turn_to_autumn(image: np.ndarray, foliage: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn green to yellow, orange or red where the `foliage` mask is set."""
    redness = rng.uniform(0.3, 1.0)
    gain = rng.uniform(1.0, 1.35)
    bgr_mix = np.array([[0.9, 0, 0], [0.45 * redness, 1 - 0.5 * redness, 0], [0, gain, 0]])
    weight = cv2.blur(foliage.astype(np.float32), (5, 5))
    return cv2.blendLinear(cv2.transform(image, bgr_mix), image, weight, 1 - weight)


def cast_shadows(image: np.ndarray, canopy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Throw dappled, crown-shaped shadows on the ground, which look more like trees than anything else."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    dense = canopy & (grey > cv2.blur(grey, (9, 9)) - rng.uniform(5, 25))
    shadow = np.roll(dense, rng.integers(-80, 81, 2), axis=(0, 1)) & ~canopy
    weight = cv2.GaussianBlur(shadow.astype(np.float32), (0, 0), rng.uniform(0.6, 1.5))
    skylight = rng.uniform(0.2, 0.55) * np.array([rng.uniform(1.0, 1.5), 1.0, 0.9])
    return cv2.blendLinear(cv2.transform(image, np.diag(skylight)), image, weight, 1 - weight)


def paste_foliage(image: np.ndarray, donor: np.ndarray, crowns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lay the donor's `crowns` over the image, thinned so that the ground shows through, as it does from a drone."""
    grey = cv2.GaussianBlur(cv2.cvtColor(donor, cv2.COLOR_BGR2GRAY).astype(np.float32), (0, 0), rng.uniform(0.6, 1.8))
    sunlit = grey - cv2.blur(grey, (25, 25))
    inside = cv2.GaussianBlur(crowns.astype(np.float32), (0, 0), rng.uniform(2, 6))
    density = sunlit / (sunlit[crowns].std() + 1) + 4 * (inside - 1) + rng.uniform(0.3, 2.5)
    weight = ((2 * density).clip(0, 1) * crowns).astype(np.float32)
    return cv2.blendLinear(vary_appearance(donor, rng, 0.8), image, weight, 1 - weight)

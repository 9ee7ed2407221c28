"""Made-up trees: a crown is a heap of leaf clumps, lit by the sun."""

from dataclasses import dataclass

import cv2
import numpy as np

CLUMP_DENSITY = 2.6  # how many times over the clumps would cover the crown


@dataclass(frozen=True)
class Kind:
    name: str
    bgr: tuple[int, int, int]
    height_m: tuple[float, float]
    width_to_height: float
    clump_m: float
    pointed: bool = False


KINDS = (
    Kind("oak", (52, 118, 84), (10, 22), 0.55, 0.75),
    Kind("lime", (62, 158, 128), (7, 18), 0.55, 0.5),
    Kind("spruce", (62, 96, 62), (10, 25), 0.3, 0.3, pointed=True),
    Kind("copper beech", (66, 74, 112), (9, 20), 0.55, 0.6),
    Kind("birch", (104, 168, 142), (4, 12), 0.6, 0.32),
)


@dataclass(frozen=True)
class CrownSprite:
    """A square picture of a crown from straight above, centred on its trunk."""

    colour: np.ndarray
    top_m: np.ndarray  # the height of the foliage above the ground; 0 outside the crown
    base_m: float


def draw_crown(
    kind: Kind, height_m: float, radius_m: float, sun: np.ndarray, gsd_m: float, rng: np.random.Generator
) -> CrownSprite:
    """`sun` is the unit vector to the sun, in pixel axes: x right, y down, z up."""
    depth_m = 0.6 * height_m if kind.pointed else min(0.5 * height_m, 1.1 * radius_m)
    clump_m = min(kind.clump_m, radius_m / 3.5)
    half_px = int(1.35 * radius_m / gsd_m) + 4
    top_m = np.zeros((2 * half_px, 2 * half_px), np.float32)
    tone = np.ones_like(top_m)

    count = int(CLUMP_DENSITY * (radius_m / clump_m) ** 2)
    bearings, reaches = rng.uniform(0, 2 * np.pi, count), np.sqrt(rng.random(count))
    reaches[0] = 0
    lobes = sum(rng.uniform(0.01, 0.05) * np.cos(n * bearings + rng.uniform(0, 7)) for n in (2, 3, 5))
    xy_m = (reaches * (1 + lobes) * (radius_m - 0.7 * clump_m))[:, None] * np.c_[np.cos(bearings), np.sin(bearings)]
    rise = 1 - reaches if kind.pointed else np.sqrt(1 - 0.97 * reaches**2)
    z_m = height_m - depth_m * (1 - rise) + rng.normal(0, 0.5 * clump_m, count)
    for (x, y), z in zip((xy_m / gsd_m + half_px).astype(int), z_m, strict=True):
        r = max(2, int(clump_m * rng.uniform(0.7, 1.3) / gsd_m))
        rows, columns = np.ogrid[-r : r + 1, -r : r + 1]
        bulge = r * r - rows**2 - columns**2
        clump = np.where(bulge > 0, z + np.sqrt(bulge.clip(min=0)) * gsd_m, 0)
        patch = np.s_[y - r : y + r + 1, x - r : x + r + 1]
        tone[patch][clump > top_m[patch]] = rng.normal(1, 0.09)
        np.maximum(top_m[patch], clump, out=top_m[patch])

    # Ragged edges, so that the clumps do not look like balls.
    grid = np.indices(top_m.shape, np.float32)[::-1].transpose(1, 2, 0)
    jitter = cv2.GaussianBlur(rng.standard_normal(grid.shape, np.float32), (0, 0), 0.09 / gsd_m)
    grid = grid + jitter * np.float32(0.11 / gsd_m / jitter.std())
    top_m, tone = (cv2.remap(layer, grid, None, cv2.INTER_NEAREST) for layer in (top_m, tone))
    top_m *= height_m / top_m.max()

    base_m = float(top_m[top_m > 0].min())
    light = _light(np.maximum(top_m, base_m), sun, clump_m / gsd_m, gsd_m) * tone
    leaves = cv2.GaussianBlur(rng.standard_normal(top_m.shape, np.float32), (0, 0), 0.05 / gsd_m)
    light *= 1 + 0.17 * leaves / leaves.std()
    colour = light[..., None] * (kind.bgr * rng.normal(1, 0.05, 3)) + (10, 6, 2)
    return CrownSprite(colour.clip(0, 255).astype(np.uint8), top_m, base_m)


def _light(surface_m: np.ndarray, sun: np.ndarray, clump_px: float, gsd_m: float) -> np.ndarray:
    """Sunlight on the slopes that face it, and skylight wherever the foliage is not sunk among its clumps."""
    down, right = np.gradient(cv2.GaussianBlur(surface_m, (0, 0), 0.15 * clump_px), gsd_m)
    direct = (sun[2] - right * sun[0] - down * sun[1]) / np.sqrt(1 + right**2 + down**2)
    sunk_m = cv2.GaussianBlur(surface_m, (0, 0), clump_px) - surface_m
    return (0.55 + 0.85 * direct.clip(min=0)) * (1 - 0.5 * sunk_m).clip(0.45, 1.1)

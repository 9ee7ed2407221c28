"""Things to paste into training crops: real crowns, bare trees, and what is easily taken for a tree."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.targets import Crop, paint

MIN_CROWN_PX = 20  # a smaller crown, relit and thinned, would teach that specks are trees
TREE_PX, ROCK_PX = 128, 48
GROUND_BGR = (
    (70, 135, 95),  # lawn
    (75, 125, 110),  # pasture
    (55, 90, 70),  # dark grass
    (120, 165, 175),  # dry grass
    (85, 115, 140),  # soil
    (90, 105, 150),  # fallen leaves
    (185, 205, 215),  # sand
    (185, 185, 185),  # bare rock
    (120, 115, 115),  # asphalt
)
BARK_BGR = ((110, 120, 128), (75, 88, 100), (175, 178, 182), (110, 130, 155), (60, 68, 70), (130, 125, 140))


@dataclass(frozen=True)
class Sprite:
    """A square picture whose subject is centred in it."""

    bgra: np.ndarray
    outline_px: np.ndarray | None = None  # None unless it is a tree
    tallness: float = 1.0  # its height over its width, which sets the length of its shadow


def noise(side_px: int, grain_px: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise with a deviation of about one."""
    cells = int(side_px / grain_px) + 2
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side_px,) * 2, interpolation=cv2.INTER_CUBIC)


def cut_crowns(source: LabelledImage, gsd_m: float) -> Iterator[Sprite]:
    """The outlined crowns that are whole in the image and on its labelled part."""
    zoom = source.gsd_m / gsd_m
    whole = shapely.contains(source.frame_px.buffer(-2), source.crowns_px) & source.answers_for(source.crowns_px)
    for crown in source.crowns_px[whole & source.outlined]:
        low, high = np.reshape(crown.bounds, (2, 2)) * zoom
        if (high - low).min() >= MIN_CROWN_PX:
            side_px = int((high - low).max()) + 4
            alone = LabelledImage("", source.image, source.gsd_m, np.array([crown]), np.ones(1, bool))
            crop = Crop.cut(alone, zoom * np.eye(2), (side_px - low - high) / 2, side_px)
            yield _foliage(crop.image, shapely.get_coordinates(crop.crowns_px[0].exterior))


def crop_crown(crop: np.ndarray, rng: np.random.Generator) -> Sprite:
    """A crown of a made-up shape, from a picture that one tree fills."""
    side_px = max(crop.shape[:2])
    return _foliage(cv2.resize(crop, (side_px, side_px)), side_px * (0.5 + 0.48 * _lobes(32, 0.12, rng)))


def dead_crown(crop: np.ndarray) -> Sprite | None:
    """The pale branches in a picture of one dead tree, unless they fill too little of it."""
    side_px = max(crop.shape[:2])
    image = cv2.resize(crop, (side_px, side_px))
    pale = image.min(axis=2).astype(np.float32)
    from_centre = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, side_px)] * 2))
    alpha = ((pale - np.median(pale)) / (pale.std() + 1)).clip(0, 1) * (6 * (1 - from_centre)).clip(0, 1)
    dense = np.argwhere(cv2.GaussianBlur(alpha, (0, 0), side_px / 20) > 0.25)[:, ::-1] + 0.5
    hull = shapely.convex_hull(shapely.multipoints(dense))
    if hull.area < 0.3 * side_px**2:
        return None
    return Sprite(_bgra(image, alpha), shapely.get_coordinates(hull))


def _foliage(image: np.ndarray, outline_px: np.ndarray) -> Sprite:
    """Towards the rim only what is sunlit is kept, which gives the ragged edge of a real crown."""
    mask = paint(np.array([shapely.Polygon(outline_px)]), len(image)).astype(np.float32)
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32), (0, 0), 0.8)
    sunlit = grey - cv2.blur(grey, (11, 11))
    depth = cv2.GaussianBlur(mask, (0, 0), 1 + len(image) / 35, borderType=cv2.BORDER_CONSTANT)
    alpha = (5 * (depth - 0.5) + 0.6 * sunlit / (sunlit.std() + 1)).clip(0, 1) * cv2.blur(mask, (3, 3))
    return Sprite(np.dstack([image, (255 * alpha).astype(np.uint8)]), outline_px)


def _lobes(points: int, roughness: float, rng: np.random.Generator) -> np.ndarray:
    """An uneven ring that just fits the unit circle."""
    angles = np.arange(points) * 2 * np.pi / points
    radii = 1 + sum(rng.uniform(0, roughness) * np.cos(n * angles + rng.uniform(0, 7)) for n in (2, 3, 4, 5, 8))
    return np.column_stack([np.cos(angles), np.sin(angles)]) * (radii / np.max(radii))[:, None]


def bare_tree(rng: np.random.Generator) -> Sprite:
    """Limbs that fork into twigs, with anything from no leaves to a thin crown of them."""
    side_px = 2 * TREE_PX
    limbs = int(rng.integers(4, 10))
    starts = np.tile(rng.normal(0, 0.15, 2), (limbs, 1))
    bearings = (np.arange(limbs) + rng.normal(0, 0.3, limbs)) * 2 * np.pi / limbs
    spread, levels = rng.uniform(0.4, 0.9), []
    for length in (0.36, 0.28, 0.2, 0.13, 0.09):
        steps = np.column_stack([np.cos(bearings), np.sin(bearings)]) * length * rng.uniform(0.3, 1.3, (len(starts), 1))
        ends = starts + steps
        levels.append(np.stack([starts, (starts + ends) / 2 + rng.normal(0, length / 8, starts.shape), ends], axis=1))
        starts = np.repeat(ends, 3, axis=0)
        bearings = np.repeat(bearings, 3) + rng.normal(0, spread, len(starts))
    low, high = ends.min(axis=0), ends.max(axis=0)
    levels = [((each - (low + high) / 2) / (high - low).max() * 0.94 + 0.5) * side_px for each in levels]

    wood, twigs = np.zeros((side_px, side_px), np.uint8), rng.uniform(90, 255)
    for lines, width, tone in zip(levels[::-1], (1, 1, 1, 2, 3), np.linspace(twigs, 255, 5), strict=True):
        cv2.polylines(wood, list(lines.astype(np.int32)), False, tone, width, cv2.LINE_AA)
    alpha = cv2.resize(wood, (TREE_PX, TREE_PX), interpolation=cv2.INTER_AREA) / np.float32(255)
    haze = cv2.GaussianBlur(alpha, (0, 0), 2.5)
    leaves = (haze * rng.choice([0.5, 2.0, 4.0]) * (1 + 0.6 * noise(TREE_PX, 2, rng))).clip(0, 0.9)
    alpha = 1 - (1 - alpha * rng.uniform(0.6, 1)) * (1 - leaves)

    bark = rng.choice(BARK_BGR) * rng.normal(1, 0.04, 3)
    foliage = bark if rng.random() < 0.5 else rng.choice([(85, 125, 115), (95, 115, 105), (80, 120, 170)])
    share = (leaves / (alpha + 0.01))[..., None]
    light = 1 + 0.16 * noise(TREE_PX, 1.6, rng) + 0.1 * noise(TREE_PX, 7, rng)
    colour = (share * foliage + (1 - share) * bark) * light[..., None]
    outline = shapely.concave_hull(shapely.multipoints(levels[-1][:, 2] / 2), 0.5)
    return Sprite(_bgra(colour, alpha), shapely.get_coordinates(outline.simplify(1.5)))


def rock(rng: np.random.Generator) -> Sprite:
    """A boulder, a heap of them or a log: bright and compact like a dead tree, but low."""
    colour, alpha = np.zeros((ROCK_PX, ROCK_PX, 3), np.float32), np.zeros((ROCK_PX, ROCK_PX), np.float32)
    stone = rng.uniform(110, 235) * rng.normal((0.96, 0.99, 1.0), 0.025)
    count = int(rng.choice([1, 1, 3, 6, 12]))
    for _ in range(count):
        radii = ROCK_PX * 0.45 / np.sqrt(count) * rng.uniform(0.5, 1, 2) * (1, rng.choice([1, 1, 1, 0.2]))
        centre = ROCK_PX / 2 + (ROCK_PX / 2 - radii.max() - 1) * rng.uniform(-1, 1, 2)
        ring = (centre + radii * _lobes(int(rng.integers(5, 11)), 0.12, rng)).astype(np.int32)
        cv2.polylines(colour, [ring], True, (0.5 * stone).tolist(), 2)
        cv2.fillPoly(colour, [ring], (stone * rng.uniform(0.75, 1.1)).tolist())
        cv2.fillPoly(alpha, [ring], 1)
    light = 1 + 0.05 * noise(ROCK_PX, 2, rng) + 0.1 * noise(ROCK_PX, 9, rng)
    return Sprite(_bgra(colour * light[..., None], alpha), tallness=0.25 / np.sqrt(count))


def patch(rng: np.random.Generator) -> Sprite:
    """A flat patch of other ground, so that neither a round shape nor a pasted edge makes a tree."""
    outline_px = TREE_PX * (0.5 + 0.42 * _lobes(32, 0.25, rng))
    mask = paint(np.array([shapely.Polygon(outline_px)]), TREE_PX).astype(np.float32)
    alpha = cv2.GaussianBlur(mask, (0, 0), rng.uniform(1, 5)) * (1 + 0.25 * noise(TREE_PX, 4, rng))
    return Sprite(_bgra(ground(TREE_PX, rng), alpha), tallness=0.0)


def ground(side_px: int, rng: np.random.Generator) -> np.ndarray:
    """Made-up open ground: two covers that run into each other, with grain, tufts and tracks."""
    first, second = rng.choice(GROUND_BGR, 2) * rng.normal(1, 0.04, (2, 3))
    mix = sum(noise(side_px, grain, rng) * grain ** rng.uniform(0.3, 0.7) for grain in (2, 5, 14, 40, 110))
    mix = (0.5 + (mix / np.std(mix) + rng.normal()) * rng.uniform(0.15, 0.9)).clip(0, 1).astype(np.float32)
    for _ in range(rng.poisson(0.6)):
        start, end = rng.uniform(-0.3, 1.3, (2, 2)) * side_px
        track = np.linspace(start, end, 12) + rng.normal(0, 4, (12, 2)).cumsum(axis=0)
        cv2.polylines(mix, [track.astype(np.int32)], False, float(rng.integers(2)), int(rng.integers(2, 25)))
    mix = cv2.blur(mix, (3, 3))[..., None]
    light = 1 + sum(noise(side_px, grain, rng) * rng.uniform(0.005, 0.055) for grain in (1.2, 2.5, 6, 30))
    tufts = (noise(side_px, rng.uniform(2, 6), rng) + 0.6 * noise(side_px, 60, rng) - rng.uniform(1.6, 4)).clip(0, 0.5)
    return ((first * mix + second * (1 - mix)) * (light - tufts)[..., None]).clip(0, 255).astype(np.uint8)


def _bgra(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.dstack([colour, 255 * alpha]).clip(0, 255).astype(np.uint8)

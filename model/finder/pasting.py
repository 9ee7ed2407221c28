"""Planting trees on a crop's open ground, with the shadows that they cast under one sun."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from treescout.edge.images import resize
from treescout.model.augment import colour_change
from treescout.model.finder.sprites import MIN_CROWN_PX, Sprite, noise
from treescout.model.finder.targets import Crop
from treescout.model.recipes import Pasting

PATCH_PX = (20, 150)
ROCK_PX = (5, 48)
MAX_TREES = 22
BARE_SHARE = 0.22
BARE_SIZE = 0.467  # of the largest crown's
SUNNY_SHARE = 0.85
CLOSED = 0.7  # with more canopy than this, a crop has no open ground worth changing
MAX_COVERED = 0.12  # of a new crown, by those already there


@dataclass(frozen=True)
class _Placed:
    """A sprite, turned and scaled, and the top-left corner of its square in the crop."""

    bgr: np.ndarray
    alpha: np.ndarray
    corner: np.ndarray
    outline_px: np.ndarray | None
    tallness: float


@dataclass(frozen=True)
class Planter:
    crowns: Sequence[Sequence[Sprite]]  # by source, each of which is drawn from equally; neighbours are alike
    bare: Sequence[Sprite]
    rocks: Sequence[Sprite]
    patches: Sequence[Sprite]
    style: Pasting

    def __call__(self, crop: Crop, rng: np.random.Generator) -> Crop:
        standing = crop.standing()
        taken = (standing | ~crop.labelled).view(np.uint8)
        if cv2.mean(taken)[0] > CLOSED:
            return crop
        flat = self._scatter(self.patches, int(rng.poisson(0.7)), PATCH_PX, taken, rng)
        low = self._scatter(self.rocks, int(rng.choice([0, 0, 3, 12])), ROCK_PX, taken, rng)
        trees = self._plant(taken, rng)
        if not flat + low + trees:
            return crop

        image, sun = crop.image.copy(), rng.uniform(0, 2 * np.pi)
        away = np.array([np.cos(sun), np.sin(sun)]) * (rng.random() < SUNNY_SHARE)
        for each in flat + low:
            _lay(image, each)
        if away.any():
            image = _shade(image, low, trees, away * rng.uniform(0.25, 1.3), ~standing, rng)
        for each in trees:
            _lay(image, _lit(each, away * rng.uniform(0, 0.45)))
        outlines = shapely.buffer([shapely.Polygon(each.outline_px) for each in trees], 0) if trees else []
        crowns, outlined = np.append(crop.crowns_px, outlines), np.append(crop.outlined, np.ones(len(trees), bool))
        return replace(crop, image=image, crowns_px=crowns, outlined=outlined)

    @staticmethod
    def _scatter(
        sprites: Sequence[Sprite], count: int, sizes_px: tuple[int, int], taken: np.ndarray, rng: np.random.Generator
    ) -> list[_Placed]:
        placed = []
        for _ in range(count):
            size_px, centre = np.exp(rng.uniform(*np.log(sizes_px))), rng.uniform(0, len(taken), 2)
            if _free(taken, centre, 1.2 * size_px):
                placed.append(_place(sprites[int(rng.integers(len(sprites)))], centre, size_px, rng))
        return placed

    def _plant(self, taken: np.ndarray, rng: np.random.Generator) -> list[_Placed]:
        """Trees of a few kinds, some alone and some touching the one before."""
        kinds = [self._kind(rng) for _ in range(rng.integers(1, 4))]
        zoom, huddle, cover = np.exp(rng.normal(0, 0.35)), rng.uniform(0, 0.9), rng.uniform(0.05, 0.55) * taken.size
        trees: list[_Placed] = []
        last, last_px = np.zeros(2), 0.0
        for _ in range(MAX_TREES):
            sprites, near, colours, thinning = kinds[rng.integers(len(kinds))]
            sprite = sprites[(near + int(rng.integers(12))) % len(sprites)]
            own_px = BARE_SIZE * self.style.largest_px if sprites is self.bare else len(sprite.bgra)
            size_px = np.clip(own_px * zoom * np.exp(rng.normal(0, 0.22)), MIN_CROWN_PX, self.style.largest_px)
            centre = rng.uniform(0, len(taken), 2)
            if trees and rng.random() < huddle:
                bearing = rng.normal(size=2)
                centre = last + bearing / np.hypot(*bearing) * (last_px + size_px) * rng.uniform(0.36, 0.5)
            if _free(taken, centre, 0.75 * size_px):
                tree = _place(sprite, centre, size_px, rng)
                trees.append(_thinned(replace(tree, bgr=cv2.transform(tree.bgr, colours)), thinning, rng))
                cv2.fillPoly(taken, [np.array(tree.outline_px, np.int32)], 1)
                last, last_px, cover = centre, size_px, cover - 0.6 * size_px**2
                if cover < 0:
                    break
        return trees

    def _kind(self, rng: np.random.Generator) -> tuple[Sequence[Sprite], int, np.ndarray, float]:
        bare = not self.crowns or rng.random() < BARE_SHARE
        sprites = self.bare if bare else self.crowns[int(rng.integers(len(self.crowns)))]
        thinning = 0.0 if bare or rng.random() < 1 - self.style.airy else rng.uniform(0.2, 0.6)
        return sprites, int(rng.integers(len(sprites))), colour_change(rng, autumn=not bare), thinning


def _overlap(corner: np.ndarray, span_px: int, side_px: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where a square meets the crop: in the crop, and in the square."""
    x, y = corner.tolist()
    left, top = max(x, 0), max(y, 0)
    right, bottom = max(min(x + span_px, side_px), left), max(min(y + span_px, side_px), top)
    return np.s_[top:bottom, left:right], np.s_[top - y : bottom - y, left - x : right - x]


def _free(taken: np.ndarray, centre: np.ndarray, size_px: float) -> bool:
    under = taken[_overlap((centre - size_px / 2).astype(int), int(size_px) + 1, len(taken))[0]]
    return bool(under.size and cv2.mean(under)[0] < MAX_COVERED)


def _place(sprite: Sprite, centre: np.ndarray, size_px: float, rng: np.random.Generator) -> _Placed:
    side_px, own_px = int(1.25 * size_px) + 2, len(sprite.bgra)
    bgra = resize(sprite.bgra, *[min(own_px, int(1.4 * size_px))] * 2)  # a warp alone would alias
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), size_px)[:, :2] * (rng.choice([-1, 1]), 1)
    offset = side_px / 2 - turn @ (0.5, 0.5)
    linear = turn / len(bgra)
    bgra = cv2.warpAffine(bgra, np.column_stack([linear, offset + linear @ (0.5, 0.5) - 0.5]), (side_px, side_px))
    corner = (centre - side_px / 2).astype(int)
    outline_px = None if sprite.outline_px is None else sprite.outline_px / own_px @ turn.T + offset + corner
    alpha = bgra[..., 3] * np.float32(1 / 255)
    return _Placed(cv2.cvtColor(bgra, cv2.COLOR_BGRA2BGR), alpha, corner, outline_px, sprite.tallness)


def _thinned(tree: _Placed, thinning: float, rng: np.random.Generator) -> _Placed:
    """The ground shows through the darker parts of an airy crown."""
    if not thinning or not (solid := tree.alpha > 0.5).any():
        return tree
    grey = tree.bgr[..., 1].astype(np.float32)
    relief = (grey - grey[solid].mean()) / (grey[solid].std() + 1) + 0.5 * noise(len(grey), 3, rng)
    return replace(tree, alpha=tree.alpha * (relief + 2.2 - 3 * thinning).clip(0.15, 1).astype(np.float32))


def _lit(tree: _Placed, away: np.ndarray) -> _Placed:
    """Brighter towards the sun."""
    ramp = np.linspace(1.4, -1.4, len(tree.alpha), dtype=np.float32)
    light = 1 + ramp * float(away[0]) + ramp[:, None] * float(away[1])
    return replace(tree, bgr=cv2.multiply(tree.bgr, cv2.merge([light] * 3), dtype=cv2.CV_8U))


def _lay(image: np.ndarray, placed: _Placed) -> None:
    there, part = _overlap(placed.corner, len(placed.alpha), len(image))
    if (alpha := placed.alpha[part]).size:
        image[there] = cv2.blendLinear(placed.bgr[part], image[there], alpha, 1 - alpha)


def _shade(
    image: np.ndarray,
    low: list[_Placed],
    trees: list[_Placed],
    away: np.ndarray,
    ground: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """`away` is the shadow of something one unit tall."""
    shadow, pointed = np.zeros(image.shape[:2], np.float32), rng.random() < 0.35
    stretch = np.eye(2) + np.outer(away, away) * rng.uniform(0.2, 0.6)
    for each in low + trees:
        side_px, tall = len(each.alpha), each.outline_px is not None
        reach = away * side_px * each.tallness * rng.uniform(0.35, 0.8)
        # A conifer's shadow is that of its whorls, ever smaller and farther off.
        for scale, along in ((1, 0.35), (0.75, 0.8), (0.5, 1.25), (0.28, 1.6)) if pointed and tall else ((1, 1),):
            linear, span = stretch * scale, int(side_px * scale * np.abs(stretch).sum(axis=1).max()) + 1
            warp = np.column_stack([linear, span / 2 - linear.sum(axis=1) * side_px / 2])
            corner = (each.corner + reach * along + (side_px - span) / 2).astype(int)
            there, part = _overlap(corner, span, len(image))
            if shadow[there].size:
                np.maximum(shadow[there], cv2.warpAffine(each.alpha, warp, (span, span))[part], out=shadow[there])
        if tall:
            foot = each.corner + side_px // 2
            cv2.line(shadow, foot.tolist(), (foot + reach).astype(int).tolist(), 1, 1 + side_px // 50)
    for each in low:
        there, part = _overlap(each.corner, len(each.alpha), len(image))
        shadow[there] *= 1 - each.alpha[part]
    dapple = 1.2 + rng.uniform(0, 0.6) * noise(len(image), rng.uniform(2.5, 6), rng)
    weight = cv2.GaussianBlur((shadow * dapple).clip(0, 1) * ground, (0, 0), rng.uniform(0.5, 1.3))
    skylight = np.diag(np.full(3, rng.uniform(0.1, 0.5)))
    haze = rng.uniform(0, 45) * np.array([rng.uniform(1, 1.7), 1, 0.85])
    return cv2.blendLinear(cv2.transform(image, np.column_stack([skylight, haze])), image, weight, 1 - weight)

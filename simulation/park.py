"""A made-up park: lawn, paths, cars, roofs and trees, as a picture from above with heights."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely

from treescout.simulation.crowns import KINDS, CrownSprite, draw_crown

PATH_M_PER_HA = 170
BUILDINGS_PER_HA = 1.5
MIN_SPACING = 0.95  # of two crowns' summed radii: neighbours touch, but do not hide each other


@dataclass(frozen=True)
class Tree:
    kind: str
    xy_m: tuple[float, float]
    height_m: float
    outline_m: shapely.Polygon
    outline_height_m: float  # where the crown is widest


@dataclass(frozen=True)
class Park:
    """Map coordinates run from (0, 0) at the south-west corner to `size_m`; row 0 of each layer is north."""

    size_m: tuple[float, float]
    gsd_m: float
    trees: list[Tree]
    ground: np.ndarray  # with the shadows on it
    raised: np.ndarray  # the colour of crowns and roofs
    top_m: np.ndarray  # their height above the ground; 0 where there are none
    base_m: np.ndarray  # the height of their undersides
    paths: list[tuple[shapely.LineString, float]] = field(default_factory=list)  # each with its width
    roofs_m: list[shapely.Polygon] = field(default_factory=list)

    def to_pixels(self, xy_m: np.ndarray) -> np.ndarray:
        return (xy_m * (1, -1) + (0, self.size_m[1])) / self.gsd_m

    def to_map(self, xy_px: np.ndarray) -> np.ndarray:
        return xy_px * (self.gsd_m, -self.gsd_m) + (0, self.size_m[1])

    def orthophoto(self) -> np.ndarray:
        return np.where(self.top_m[..., None] > 0, self.raised, self.ground)


def make_park(
    size_m: tuple[float, float],
    seed: int,
    gsd_m: float = 0.06,
    trees_per_ha: float = 45,
    felled: int = 0,
    planted: int = 0,
) -> Park:
    """The same seed gives the same park, less its first `felled` trees, and with `planted` more."""
    rng = np.random.default_rng(seed)
    shape = (round(size_m[1] / gsd_m), round(size_m[0] / gsd_m))
    ground = _lawn(shape, gsd_m, rng)
    park = Park(size_m, gsd_m, [], ground, np.zeros_like(ground), *np.zeros((2, *shape), np.float32))
    builder = _Builder(park, rng)
    hectares = size_m[0] * size_m[1] / 1e4
    for _ in range(round(PATH_M_PER_HA * hectares / max(size_m))):
        builder.lay_path()
    for _ in range(round(BUILDINGS_PER_HA * hectares)):
        builder.build_house()
    for number in range(round(trees_per_ha * hectares) + planted):
        builder.plant_tree(felled=number < felled)
    builder.cast_shadows()
    return park


def _mottle(shape: tuple[int, ...], grain_px: float, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.standard_normal([int(side / grain_px) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _lawn(shape: tuple[int, int], gsd_m: float, rng: np.random.Generator) -> np.ndarray:
    dryness = _mottle(shape, 18 / gsd_m, rng) + 0.5 * _mottle(shape, 3 / gsd_m, rng) + rng.normal(0, 0.7)
    tufts = _mottle(shape, 0.7 / gsd_m, rng) + _mottle(shape, max(0.15 / gsd_m, 1), rng)
    green = np.array([74, 134, 108]) * rng.normal(1, 0.06, 3)
    channels = [mean + dry * dryness + 4.5 * tufts for mean, dry in zip(green.tolist(), (5, 4, 10), strict=True)]
    return cv2.convertScaleAbs(cv2.merge(channels))


class _Builder:
    """Adds things to a park, keeping them out of each other's way."""

    def __init__(self, park: Park, rng: np.random.Generator) -> None:
        self.park, self.rng = park, rng
        bearing, elevation = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(48, 68))
        self.sun = np.array([*np.cos(elevation) * np.array([np.cos(bearing), np.sin(bearing)]), np.sin(elevation)])
        self.shadow_px_per_m = -self.sun[:2] / self.sun[2] / park.gsd_m
        self.shadow = np.zeros(park.top_m.shape, np.uint8)
        self.taken = np.empty((0, 3))  # x, y and radius

    def lay_path(self) -> None:
        park, rng = self.park, self.rng
        along = np.linspace(-0.05, 1.05, 100)
        across = rng.uniform(0.15, 0.85) + rng.uniform(0.03, 0.12) * np.sin(
            along * rng.uniform(3, 8) + rng.uniform(0, 7)
        )
        line = shapely.LineString(rng.permutation([along, across]).T * park.size_m)
        width_m = rng.choice([2.0, 3.0, 6.0])
        park.paths.append((line, float(width_m)))
        paving = rng.uniform(115, 190) + rng.uniform(0, 14) * np.array([-1, 0, 0.6])
        self._fill(park.ground, line.buffer(width_m / 2), paving)
        for start_m in rng.uniform(0, line.length - 5, int(line.length / 25) if width_m > 5 else 0):
            car = shapely.LineString(shapely.line_interpolate_point(line, [start_m, start_m + 4.3]))
            car = car.offset_curve(rng.choice([-1.8, 1.8]))
            self._fill(
                park.ground,
                car.buffer(0.9, cap_style="flat"),
                rng.uniform(20, 230) * rng.uniform(0.6, 1.1, 3),
            )
            self._fill(park.ground, car.centroid.buffer(0.65, cap_style="square"), np.array([50, 42, 36]))

    def build_house(self) -> None:
        park, rng = self.park, self.rng
        length_m, width_m, height_m = rng.uniform((8, 6, 3), (18, 10, 7))
        centre = self._claim(np.hypot(length_m, width_m) / 2 + 1)
        if centre is None:
            return
        angle = rng.uniform(0, np.pi)
        ridge = shapely.LineString(centre + np.outer([-1, 1], [np.cos(angle), np.sin(angle)]) * length_m / 2)
        tiles = rng.choice([[84, 100, 165], [112, 108, 104], [178, 180, 182]])
        for side, light in ((1, 1.1), (-1, 0.8)):
            self._fill(park.raised, ridge.buffer(side * width_m / 2, single_sided=True), tiles * light)
        roof = ridge.buffer(width_m / 2, cap_style="flat")
        park.roofs_m.append(roof)
        self._fill(park.top_m, roof, height_m)
        corners = shapely.get_coordinates(roof)
        thrown = corners + self.shadow_px_per_m * (1, -1) * park.gsd_m * height_m
        self._fill(self.shadow, shapely.MultiPoint([*corners, *thrown]).convex_hull, 255)

    def plant_tree(self, *, felled: bool) -> None:
        park, rng = self.park, self.rng
        kind = KINDS[rng.integers(len(KINDS))]
        height_m = rng.uniform(*kind.height_m)
        radius_m = height_m * kind.width_to_height * rng.uniform(0.85, 1.15) / 2
        centre = self._claim(radius_m)
        if centre is None:
            return
        sprite = draw_crown(kind, height_m, radius_m, self.sun, park.gsd_m, rng)
        if felled:  # only now, so that the other trees draw the same random numbers
            return
        corner = np.rint(park.to_pixels(centre)).astype(int) - len(sprite.top_m) // 2
        patch, _ = self._overlap(corner, len(sprite.top_m))
        above = sprite.top_m > park.top_m[patch]
        park.raised[patch][above] = sprite.colour[above]
        park.top_m[patch][above] = sprite.top_m[above]
        park.base_m[patch][above] = sprite.base_m
        self._shade(sprite, corner)

        contours, _ = cv2.findContours((sprite.top_m > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        rim = max(contours, key=len)[:, 0]
        outline = shapely.Polygon(park.to_map(rim + corner + 0.5)).buffer(0.3).buffer(park.gsd_m / 2 - 0.3)
        outline = max(shapely.get_parts(outline.simplify(park.gsd_m)), key=shapely.area)
        rim_m = float(np.median(sprite.top_m[rim[:, 1], rim[:, 0]]))
        park.trees.append(Tree(kind.name, outline.centroid.coords[0], height_m, outline, rim_m))

    def cast_shadows(self) -> None:
        shade = cv2.GaussianBlur(self.shadow, (0, 0), 0.08 / self.park.gsd_m)
        lost = self.rng.uniform(0.45, 0.68) * np.array([0.8, 1.0, 1.05])
        light = cv2.merge([255 - cv2.convertScaleAbs(shade, alpha=each) for each in lost])
        cv2.multiply(self.park.ground, light, self.park.ground, scale=1 / 255)

    def _shade(self, sprite: CrownSprite, corner: np.ndarray) -> None:
        dense = sprite.colour[..., 1] < np.percentile(sprite.colour[sprite.top_m > 0, 1], 70)
        for height_m in np.linspace(sprite.base_m, sprite.top_m.max(), 8):
            thrown = corner + np.rint(self.shadow_px_per_m * height_m).astype(int)
            patch, inside = self._overlap(thrown, len(dense))
            self.shadow[patch][((sprite.top_m >= height_m) & dense)[inside]] = 255

    def _claim(self, radius_m: float) -> np.ndarray | None:
        """A free place for something round, or None if the park is too full."""
        margin_m = 1.35 * radius_m + 6 * self.park.gsd_m
        for _ in range(30 if 2 * margin_m < min(self.park.size_m) else 0):
            centre = self.rng.uniform(margin_m, np.subtract(self.park.size_m, margin_m))
            if (np.hypot(*(self.taken[:, :2] - centre).T) > MIN_SPACING * (self.taken[:, 2] + radius_m)).all():
                self.taken = np.vstack([self.taken, [*centre, radius_m]])
                return centre
        return None

    def _overlap(self, corner: np.ndarray, side_px: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """The part of a square that lies in the park, as slices of the park and of the square."""
        start, stop = (np.clip(corner[::-1] + end, 0, self.shadow.shape) for end in (0, side_px))
        within = (start - corner[::-1]).clip(min=0)
        return tuple(map(slice, start, stop)), tuple(map(slice, within, within + stop - start))

    def _fill(self, layer: np.ndarray, shape: shapely.Geometry, value: float | np.ndarray) -> None:
        ring = self.park.to_pixels(shapely.get_coordinates(shape))
        cv2.fillPoly(layer, [np.rint(ring - 0.5).astype(np.int32)], np.atleast_1d(value).tolist())

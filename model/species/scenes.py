"""Cutting crops to pretrain on: crowns, and patches of canopy and of ground, at any angle and scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from treescout.edge.crops import crop_windows
from treescout.edge.errors import InputError
from treescout.edge.images import resize
from treescout.model.augment import foliage_change

GROUND, MIXED, CROWN = -1, 0, 1
MARGIN = (0.0, 0.14)  # which training trims off again, more or less
PATCH_M = (1.5, 14.0)
MIN_PATCH_PX = 20
GROUND_PATCHES = 0.25
BARE, COVERED = 0.03, 0.6  # shares of canopy
RECOLOURED = 0.3
MAX_TRIES = 200


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    gsd_m: float
    crowns_px: np.ndarray  # polygons
    trees: np.ndarray  # of each crown: a number that its views in other scenes of the set share
    canopy: np.ndarray  # a mask, at any resolution
    kept_out_px: shapely.Geometry | None = None


@dataclass(frozen=True)
class Crops:
    images: np.ndarray
    trees: np.ndarray  # the same for two views of one tree
    kinds: np.ndarray  # GROUND, MIXED or CROWN


def cut_lessons(sets: Sequence[tuple[Sequence[Scene], int, int]], side_px: int) -> Crops:
    """From each set of scenes, so many crowns and so many patches."""
    total = sum(crowns + patches for _, crowns, patches in sets)
    crops = Crops(np.empty((total, side_px, side_px, 3), np.uint8), np.empty(total, int), np.empty(total, int))
    numbers: dict[object, int] = {}
    done = 0
    for number, (scenes, crowns, patches) in enumerate(sets):
        rng = np.random.default_rng(number)
        for scene, shape_px, tree, kind in (*_crowns(scenes, crowns, rng), *_patches(scenes, patches, rng)):
            image = _cut(scene.image, shape_px, side_px, rng)
            if kind != GROUND and rng.random() < RECOLOURED:  # which makes it another tree
                image, tree = cv2.transform(image, foliage_change(rng)), None
            crops.images[done], crops.kinds[done] = image, kind
            crops.trees[done] = numbers.setdefault(done if tree is None else (number, tree), len(numbers))
            done += 1
    return crops


Place = tuple[Scene, shapely.Geometry, int | None, int]


def _crowns(scenes: Sequence[Scene], count: int, rng: np.random.Generator) -> Iterator[Place]:
    """Each in turn, so that none is repeated before all have been cut."""
    crowns = [
        (scene, crown, int(tree), CROWN)
        for scene in scenes
        for crown, tree in zip(scene.crowns_px, scene.trees, strict=True)
        if _allowed(scene, crown)
    ]
    if count and not crowns:
        raise InputError("a set has no crown to cut; give it `crowns: 0`")
    return (crowns[index] for index in np.resize(rng.permutation(len(crowns)), count))


def _patches(scenes: Sequence[Scene], count: int, rng: np.random.Generator) -> Iterator[Place]:
    for _ in range(count):
        wanted, place = GROUND if rng.random() < GROUND_PATCHES else CROWN, None
        for _ in range(MAX_TRIES):
            scene = scenes[int(rng.integers(len(scenes)))]
            size_px = np.array(scene.image.shape[1::-1])
            side_px = max(np.exp(rng.uniform(*np.log(PATCH_M))) / scene.gsd_m, rng.uniform(1, 2) * MIN_PATCH_PX)
            radius_px = min(side_px, size_px.min() / 2) / 2
            patch = shapely.Point(rng.uniform(radius_px, size_px - radius_px)).buffer(radius_px, quad_segs=4)
            if _allowed(scene, patch):
                place = scene, patch, None, patch_kind(scene, np.array(patch.bounds))
                if place[3] == wanted:
                    break
        if place is None:
            raise InputError("a set has no ground left to cut patches from; lower its `validation`")
        yield place


def patch_kind(scene: Scene, box_px: np.ndarray) -> int:
    cells = box_px[None] * len(scene.canopy) / len(scene.image)
    ((left, top, right, bottom),) = crop_windows(scene.canopy, cells, 0)
    cover = scene.canopy[top:bottom, left:right].mean()
    if cover < BARE and not shapely.intersects(scene.crowns_px, shapely.box(*box_px)).any():
        return GROUND
    return CROWN if cover > COVERED else MIXED


def _allowed(scene: Scene, shape_px: shapely.Geometry) -> bool:
    """Whether it stays clear of what is kept out, however it is turned."""
    reach_px = shapely.minimum_bounding_radius(shape_px) * np.sqrt(2) * (1 + 2 * MARGIN[1])
    return not (scene.kept_out_px and scene.kept_out_px.dwithin(shape_px.centroid, reach_px))


def _cut(image: np.ndarray, shape_px: shapely.Geometry, side_px: int, rng: np.random.Generator) -> np.ndarray:
    """The shape's box, as a camera with another heading would have seen it."""
    angle = rng.uniform(0, np.pi / 2) * (rng.random() < 0.7)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turned = shapely.get_coordinates(shape_px) @ turn.T
    size = np.ptp(turned, axis=0).clip(min=2)
    before, after = rng.uniform(*MARGIN, (2, 2)) * size
    low, (width, height) = turned.min(axis=0) - before, np.ceil(size + before + after).astype(int).tolist()
    # Whole pixels, so that a crop that is not turned is as sharp as one in flight.
    warp = np.column_stack([turn, -np.rint(low)])
    crop = cv2.warpAffine(image, warp, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return resize(crop, side_px, side_px)

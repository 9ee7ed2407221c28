"""The images that INT8 is calibrated and judged on, prepared exactly as in flight."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from treescout.edge.crops import cut_crops
from treescout.edge.finder import CrownFinder, pad_to_stride, to_resolution
from treescout.edge.frame import Frame
from treescout.edge.manifest import TreeSpecViTCard
from treescout.edge.sources.base import FileSource

MAX_SCENES = 48  # from one source
TILES_PER_SCENE = 16
TILE_PX = 416
CROPS_PER_TILE = 16
MAX_CROPS = 768

T = TypeVar("T")
Scene = tuple[np.ndarray, float]  # an image, and its metres a pixel


@dataclass
class Samples:
    tiles: list[np.ndarray] = field(default_factory=list)
    crops: list[np.ndarray] = field(default_factory=list)


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many items, evenly spaced and in order."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]


def flight_scenes(source: FileSource) -> Iterator[Scene]:
    passed_over = set(source.names) - set(spread(source.names, MAX_SCENES))
    return ((each.image, each.canopy_gsd_m) for each in source.frames(passed_over) if isinstance(each, Frame))


def sample_scenes(scenes: Iterable[Scene], finder: CrownFinder, card: TreeSpecViTCard) -> Samples:
    """Tiles from all over the scenes, and crops of the crowns that FP32 finds in them."""
    tiles: list[np.ndarray] = []
    crops: list[np.ndarray] = []
    for image, gsd_m in scenes:
        scaled = to_resolution(image, gsd_m, finder.gsd_m)
        rows, columns = (range(0, max(side - TILE_PX // 2, 1), TILE_PX) for side in scaled.shape[:2])
        corners = spread([(top, left) for top in rows for left in columns], TILES_PER_SCENE)
        tiles += [pad_to_stride(scaled[top : top + TILE_PX, left : left + TILE_PX]) for top, left in corners]
        boxes = np.reshape(spread(list(finder.find(image, gsd_m).boxes_px), CROPS_PER_TILE * len(corners)), (-1, 4))
        crops.extend(cut_crops(image, boxes, card.input_px, card.crop_margin))
    return Samples(spread(tiles, MAX_SCENES), spread(crops, MAX_CROPS))


def split_samples(sources: Sequence[Samples]) -> tuple[Samples, Samples]:
    """Calibration and held-out samples: each source's two halves, since neighbouring frames share trees."""
    first, second = Samples(), Samples()
    for source in sources:
        for kind, items in vars(source).items():
            vars(first)[kind] += items[: len(items) // 2]
            vars(second)[kind] += items[len(items) // 2 :]
    return first, second

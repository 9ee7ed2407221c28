"""Reading a labelled set, and keeping part of it out of training."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from treescout.edge.errors import InputError
from treescout.model.finder.coco import is_coco, read_coco
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.layers import read_orthomosaic
from treescout.model.recipes import CrownSet, Labels

BLOCKS = 16  # that a set is cut into, if it names no groups and its images are large enough
BLOCK_M = (20.0, 64.0)
BLOCK_MARGIN_M = 8.0

Images = list[LabelledImage]


def read_set(labels: Labels, data: Path, gsd_m: float) -> Images:
    """A COCO set as it is, or an orthomosaic resampled to `gsd_m`."""
    path = data / labels.path
    if labels.crowns:
        return list(read_orthomosaic(labels, data, gsd_m))
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not is_coco(path):
        raise InputError(
            f"{path} is no COCO set, as it has no annotations.json; "
            "an orthomosaic needs its `crowns`, and crops of species need --species"
        )
    return read_coco(path, labels.gsd_m)


def split_set(entry: CrownSet, data: Path, gsd_m: float) -> tuple[Images, Images]:
    """Training and validation images. Model-made labels are trained on, but never validated on."""
    made = read_coco(entry.labels / entry.path.name) if entry.labels else None
    if made and not (entry.validation or entry.validation_sites):
        return made, []
    images = in_groups(read_set(entry, data, gsd_m))
    held_out = _held_out_groups(images, entry)
    training = [each for each in made or images if each.group not in held_out]
    if not training:
        raise InputError(f"nothing of {entry.path} is left to train on; keep fewer sites for validation")
    return training, [each for each in images if each.group in held_out]


def _held_out_groups(images: Images, entry: CrownSet) -> set[str | None]:
    if entry.validation_sites:
        if unknown := set(entry.validation_sites) - {each.site for each in images}:
            raise InputError(f"no image of {entry.path} has the site {', '.join(sorted(map(str, unknown)))}")
        return {each.group for each in images if each.site in entry.validation_sites}
    # Ordered by hash, so that the split depends on no seed.
    groups = sorted({each.group for each in images}, key=lambda group: zlib.crc32(str(group).encode()))
    return set(groups[: min(int(np.ceil(entry.validation * len(groups))), len(groups) - 1)])


def in_groups(images: Sequence[LabelledImage]) -> Images:
    """Images that have no group are cut into blocks, each a group, so that even one image can be split."""
    area_m2 = sum((each.area_px or each.frame_px).area * each.gsd_m**2 for each in images)
    side_m = np.clip(np.sqrt(area_m2 / BLOCKS), *BLOCK_M)
    return [block for each in images for block in ([each] if each.group else _blocks(each, side_m / each.gsd_m))]


def _blocks(whole: LabelledImage, side_px: float) -> Iterator[LabelledImage]:
    area = whole.area_px or whole.frame_px
    low, high = np.reshape(area.bounds, (2, 2))
    counts = np.rint((high - low) / side_px).clip(min=1).astype(int)
    if counts.prod() == 1:
        yield replace(whole, group=whole.name)
        return
    step = (high - low) / counts
    for number, cell in enumerate(np.ndindex(*counts)):
        block = shapely.box(*low + step * cell, *low + step * np.add(cell, 1))
        if (labelled := area & block).area:
            window = block.buffer(BLOCK_MARGIN_M / whole.gsd_m).envelope & whole.frame_px
            left, top, right, bottom = np.rint(window.bounds).astype(int)
            near, name = shapely.intersects(whole.crowns_px, window), f"{whole.name}#{number}"
            *crowns, labelled = _moved(np.array([*whole.crowns_px[near], labelled]), (-left, -top))
            image = whole.image[top:bottom, left:right].copy()
            crowns_px = np.array(crowns, object)
            yield LabelledImage(name, image, whole.gsd_m, crowns_px, whole.outlined[near], name, whole.site, labelled)


def _moved(shapes: np.ndarray, shift_px: tuple[int, int]) -> np.ndarray:
    return shapely.transform(shapes, lambda xy: xy + shift_px)

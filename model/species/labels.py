"""A recipe's labelled crops, and their split."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from treescout.calibration.crop_files import list_examples, read_crop
from treescout.calibration.examples import Examples
from treescout.edge.config import Config
from treescout.edge.crops import cut_crops
from treescout.edge.errors import InputError
from treescout.edge.files import TIFF_SUFFIXES, find_files
from treescout.edge.frame import Skipped
from treescout.edge.images import resize
from treescout.edge.sources.orthomosaic import OrthomosaicSource
from treescout.edge.tables import BLANKS
from treescout.edge.tiling import within
from treescout.model.finder.layers import read_features
from treescout.model.recipes import SpeciesSet, TreeSpecViTRecipe

log = logging.getLogger(__name__)

TRAINING, VALIDATION, TEST = range(3)
BLOCK_M = 40.0
WINDOW_GSD_M = 0.1


@dataclass(frozen=True)
class LabelledCrops:
    examples: Examples
    crops: np.ndarray  # of all the views that were read

    @property
    def id(self) -> str:
        examples = self.examples
        parts = self.crops[examples.view], examples.classes()[1], examples.group, examples.owner
        return hashlib.sha256(b"".join(each.tobytes() for each in parts)).hexdigest()[:16]

    def views(self, trees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crops of the trees that a mask selects, and the number of each one's species."""
        own = trees[self.examples.owner]
        return self.crops[self.examples.view[own]], self.examples.classes()[1][self.examples.owner[own]]

    def split(self, labels: SpeciesSet, seed: int) -> np.ndarray:
        """Each tree's part: TRAINING, VALIDATION or TEST."""
        examples = self.examples
        if labels.split == "random":
            examples = replace(examples, group=np.arange(len(examples)))
        parts = examples.split([1 - labels.validation - labels.test, labels.validation, labels.test], seed)
        if len(np.unique(parts)) < 3:
            raise InputError(
                f"{labels.path} has too few groups to keep some for validation and for the test; "
                "label more ground, or give `split: random`"
            )
        return parts


def read_labelled(recipe: TreeSpecViTRecipe, data: Path) -> LabelledCrops:
    labels, side_px = recipe.labels, recipe.input_px
    if labels.crowns:
        examples, crops = _from_orthomosaic(recipe, data / labels.path, data / labels.crowns)
    else:
        examples, files = list_examples(data / labels.path, labels.species_column, labels.group_column)
        crops = np.stack([resize(read_crop(path), side_px, side_px) for path in files])
    examples = examples.teachable(labels.min_trees)
    if examples.left_out:
        log.info("Left out, with fewer than %d trees: %s.", labels.min_trees, ", ".join(examples.left_out))
    return LabelledCrops(examples, crops)


def _from_orthomosaic(recipe: TreeSpecViTRecipe, root: Path, layer: Path) -> tuple[Examples, np.ndarray]:
    """Each named crown, cut as `run` would cut it. Without a column of groups, blocks of ground are the groups."""
    labels, config = recipe.labels, Config(rgb_bands=recipe.labels.rgb_bands)
    source = OrthomosaicSource(root, find_files(root, TIFF_SUFFIXES), config, WINDOW_GSD_M, recipe.crop_gsd_m)
    columns = [labels.species_column or "species", *filter(None, [labels.group_column])]
    crowns_m, (species, *groups) = read_features(layer, labels.layer, source.grid.crs, columns)
    corners_m = shapely.bounds(crowns_m).reshape(-1, 2, 2)
    wanted, crops = np.array([name.casefold() not in BLANKS for name in species]), dict[int, np.ndarray]()
    for frame in filter(None, source.frames()):
        if isinstance(frame, Skipped):
            raise InputError(f"{root}: {frame.frame}: {frame.reason}")
        assert frame.core_px is not None
        corners_px = np.sort(frame.placement.to_pixels(corners_m), axis=1)
        core_px = frame.core_px.clip(0, np.tile(frame.placement.size_px, 2))
        here = np.flatnonzero(wanted & within(corners_px.mean(axis=1), core_px))
        boxes_px = corners_px[here].reshape(-1, 4) * frame.image_scale
        crops |= dict(zip(here, cut_crops(frame.image, boxes_px, recipe.input_px, recipe.crop_margin), strict=True))
    if not (cut := sorted(crops)):
        raise InputError(f"no crown of {layer} that has a species lies on {root}; check their reference systems")
    centres_m = corners_m[cut].mean(axis=1)
    blocks = list(map(str, centres_m // BLOCK_M))
    if groups:
        blocks = [block if own.casefold() in BLANKS else own for own, block in zip(groups[0][cut], blocks, strict=True)]
    examples = Examples.of_views(species[cut].tolist(), cut, blocks, lonlat=source.grid.to_lonlat(centres_m))
    return examples, np.stack([crops[each] for each in cut])

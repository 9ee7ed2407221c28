"""Imagery to pretrain TreeSpecViT on. A flight is mapped first, which tells the views of one tree."""

from contextlib import closing
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely

from treescout.archive.trees import derive_map
from treescout.edge.buffer import Buffer
from treescout.edge.bundle import Bundle
from treescout.edge.config import Config
from treescout.edge.engines.selection import open_engine
from treescout.edge.errors import InputError
from treescout.edge.finder import CrownFinder
from treescout.edge.frame import Frame
from treescout.edge.progress import Progress, silent
from treescout.edge.sources.discovery import open_source
from treescout.model.finder.coco import is_coco, read_coco
from treescout.model.species.scenes import Scene
from treescout.workflows.mapping import run

FINEST_GSD_M = 0.02
LATTICE = 64  # cells along a frame's side, in which the ground that is kept out is marked


def read_scenes(path: Path, validation: float, bundle: Bundle, progress: Progress = silent) -> list[Scene]:
    """A COCO set with its own crowns, or a flight with those that the bundle finds. The canopy is the bundle's."""
    if not is_coco(path):
        return flight_scenes(path, validation, bundle, progress)[0]
    if validation:
        raise InputError(f"{path} is a COCO set, and only a flight can have a part of its ground kept out")
    images, card = read_coco(path), bundle.manifest.finder
    starts = accumulate((len(each.crowns_px) for each in images), initial=0)
    with open_engine(bundle, "onnxruntime", "fp32") as engine:
        finder = CrownFinder(engine.crown_maps, card.gsd_m, card.threshold)
        masks = [np.asarray(finder.find(each.image, each.gsd_m).canopy) for each in images]
    return [
        Scene(each.image, each.gsd_m, each.crowns_px, start + np.arange(len(each.crowns_px)), mask)
        for each, start, mask in zip(images, starts, masks, strict=False)
    ]


def flight_scenes(
    path: Path, validation: float, bundle: Bundle, progress: Progress = silent
) -> tuple[list[Scene], list[Scene]]:
    """The scenes to train on, and the same with the crowns of the trees that are kept out.

    Those are the share `validation` of the trees that lie furthest east, and their ground is kept out with them.
    """
    with TemporaryDirectory() as folder:
        run(path, folder, model=bundle.folder, precision="fp32", buffer_only=True, progress=progress)
        with closing(Buffer(Path(folder) / "buffer.sqlite")) as buffer:
            grid = buffer.grid()
            assert grid is not None  # a flight without a frame is refused
            flight = derive_map(buffer, grid, buffer.head())
    east_m = flight.trees.geometry.centre_m[:, 0]
    border_m = np.quantile(east_m, 1 - validation) if validation and len(east_m) else np.inf
    ends = np.cumsum([len(each.crowns) for each in flight.sightings])
    seen = {
        each.name: (each, trees)
        for each, trees in zip(flight.sightings, np.split(flight.tree_of_crown, ends[:-1]), strict=True)
    }

    detailed = bundle.manifest.treespecvit.model_copy(update={"crop_gsd_m": FINEST_GSD_M})
    source = open_source(path, Config(), bundle.manifest.model_copy(update={"treespecvit": detailed}))
    training, kept_out = [], []
    for frame in (each for each in source.frames(set(source.names) - seen.keys()) if isinstance(each, Frame)):
        sighting, trees = seen[frame.name]
        crowns_px = shapely.polygons(sighting.crowns.outlines_px * frame.image_scale)
        east, whole = np.append(east_m, -np.inf)[trees] > border_m, (trees >= 0) & sighting.whole
        step_px = np.divide(sighting.placement.size_px, LATTICE)
        corners_px = np.indices((LATTICE, LATTICE)).reshape(2, -1).T * step_px
        beyond_px = corners_px[sighting.placement.to_map(corners_px + step_px / 2)[:, 0] > border_m]
        ground_px = shapely.multipoints(np.vstack([beyond_px, beyond_px + step_px]) * frame.image_scale).convex_hull
        canopy = np.asarray(sighting.crowns.canopy)
        scene = Scene(frame.image, frame.canopy_gsd_m, crowns_px[whole & east], trees[whole & east], canopy)
        kept_out.append(replace(scene, kept_out_px=shapely.union_all([ground_px, *crowns_px[east].tolist()])))
        training.append(replace(kept_out[-1], crowns_px=crowns_px[whole & ~east], trees=trees[whole & ~east]))
    return training, kept_out

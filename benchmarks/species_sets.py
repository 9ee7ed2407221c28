"""The crops that species are scored on, and the frozen networks that TreeSpecViT is compared with."""

import csv
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from treescout.calibration.crop_files import list_examples, read_crop
from treescout.calibration.examples import Examples
from treescout.calibration.head import teach_head
from treescout.edge.crops import crop_windows
from treescout.edge.documents import read_document
from treescout.edge.images import resize
from treescout.edge.manifest import Credit
from treescout.model.recipes import TreeSpecViTRecipe
from treescout.model.species.scenes import GROUND, patch_kind
from treescout.workflows.scenes import flight_scenes

RECIPE = Path(__file__).parents[1] / "recipes/treespecvit.yaml"
SOURCE = Credit(name="", licence="", credit="")
FROZEN_PX = 224


@dataclass(frozen=True)
class Labelled:
    """One crop a tree."""

    examples: Examples
    crops: list

    @classmethod
    def read(cls, path, min_trees, without=(), **columns):
        examples, files = list_examples(path, **columns)
        unwanted = examples.owner[[path in without for path in files]]
        examples = examples[~np.isin(np.arange(len(examples)), unwanted)].teachable(min_trees)
        first = np.unique(examples.owner, return_index=True)[1]
        crops, each = [read_crop(files[view]) for view in examples.view[first]], np.arange(len(examples))
        return cls(replace(examples, owner=each, view=each, quality=np.ones(len(each))), crops)


def idtrees(data, **columns):
    return Labelled.read(data / "species/idtrees/crops.csv", 40, **columns)


def alive_dead(data):
    """Without the NEON sites that the backbone was pretrained on, some of whose plots these crops were cut from."""
    table = data / "species/alive-dead/crops.csv"
    seen = {
        image["site"] for image in json.loads((data / "crowns/neon-partial/annotations.json").read_text())["images"]
    }
    files = {
        table.parent / row["file"]
        for row in csv.DictReader(table.read_text().splitlines())
        if row["site"] in {*seen, "YELL"}
    }
    return Labelled.read(table, 40, without=files, group_column="site")


def folds(examples):
    return examples.split([0.2] * 5, seed=1)


def in_folds(examples, embeddings, card):
    """For each of five grouped folds, its trees and a head that was taught on the others."""
    fold = folds(examples)
    return [(fold == each, teach_head(examples[fold != each], embeddings, card, SOURCE).head) for each in range(5)]


def kept_out_scenes(data, flight, bundle):
    """The ground that the default recipe does not pretrain on. `bundle` has to find the trees as the recipe's did."""
    (entry,) = (each for each in read_document(RECIPE, TreeSpecViTRecipe).distil.data if each.path.name == flight)
    return flight_scenes(data / entry.path, entry.validation, bundle)[1]


def cut(image, boxes_px):
    return [image[top:bottom, left:right] for left, top, right, bottom in crop_windows(image, boxes_px, 0)]


def crown_views(scenes):
    """The crop of each view, its tree and its frame."""
    crops = [crop for scene in scenes for crop in cut(scene.image, shapely.bounds(scene.crowns_px))]
    frames = np.repeat(np.arange(len(scenes)), [len(scene.trees) for scene in scenes])
    return crops, np.concatenate([scene.trees for scene in scenes]), frames


def ground_crops(scenes, count):
    """Squares of 3 to 8 m with no crown and, by the finder's mask, no canopy: lawn, roofs, roads and bare ground."""
    rng, crops = np.random.default_rng(0), []
    while len(crops) < count:
        scene = scenes[rng.integers(len(scenes))]
        side_px = rng.uniform(3, 8) / scene.gsd_m
        corner_px = rng.uniform(0, np.array(scene.image.shape[1::-1]) - side_px)
        box_px = np.append(corner_px, corner_px + side_px)
        unseen = scene.kept_out_px is None or scene.kept_out_px.contains(shapely.box(*box_px))
        if unseen and patch_kind(scene, box_px) == GROUND:
            crops += cut(scene.image, box_px[None])
    return crops


def frozen_features(name, crops, cache):
    """DINOv2's class token beside its mean patch token, or a timm model's pooled features, at 224 px."""
    import torch

    from treescout.model.pretrained import hub_transformer, timm_model
    from treescout.model.species.finetuning import outputs
    from treescout.model.species.teacher import tokens
    from treescout.model.trunk import Normalise

    def compute(batch):
        if "dinov2" in name:
            found = tokens(hub_transformer(name), batch).astype(np.float32)
            return np.hstack([found[:, 0], found[:, 1:].mean(axis=1)])
        network = timm_model(name, pretrained=True, num_classes=0).to(memory_format=torch.channels_last)
        network.conv1.weight.data = network.conv1.weight.data.flip(1)
        return outputs(torch.nn.Sequential(Normalise(), network), batch)

    batch = np.stack([resize(crop, FROZEN_PX, FROZEN_PX) for crop in crops])
    path = cache / f"{hashlib.sha256(name.encode() + batch.tobytes()).hexdigest()[:24]}.npy"
    if not path.exists():
        np.save(path, compute(batch))
    return np.load(path)

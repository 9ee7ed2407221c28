from dataclasses import replace

import numpy as np
import pytest
import shapely

from treescout.edge.outlines import CANOPY, CENTRE, MAP_CHANNELS, SIDE_UNIT_PX, SIDES, decode_crowns
from treescout.model.finder import sprites
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.pasting import Planter
from treescout.model.finder.samples import FinderSamples, TrainingSet
from treescout.model.finder.targets import Crop, crown_targets, paint
from treescout.model.recipes import Pasting, Sampling

CROWN = shapely.Point(90, 110).buffer(30)
LONE = LabelledImage(
    "a white, round crown on black",
    np.uint8(255 * paint(np.array([CROWN]), 192))[..., None].repeat(3, axis=2),
    0.1,
    np.array([CROWN]),
    np.array([True]),
)


def uncut(labelled):
    return Crop.cut(labelled, np.eye(2), np.zeros(2), 192)


def test_perfect_maps_decode_to_the_labels():
    boxes = np.array([[10.0, 20, 70, 90], [70, 30, 110, 60], [150, 150, 163, 166]])
    targets = crown_targets(boxes, np.ones((24, 24), np.float32))
    maps = np.empty((MAP_CHANNELS, 24, 24), np.float32)
    maps[CENTRE], maps[SIDES], maps[CANOPY] = 8 * targets["centre"] - 4, np.log(targets["sides"] / SIDE_UNIT_PX), 5
    found = decode_crowns(maps, 0.5, 192, 192).boxes_px
    assert found[np.argsort(found[:, 0])] == pytest.approx(boxes, abs=0.5)


@pytest.mark.parametrize("seed", range(8))
def test_labels_follow_the_pixels_through_augmentation(seed):
    sample = FinderSamples([TrainingSet([LONE], Sampling(zoom=(0.9, 1.1)))], 0.1, 192)(np.random.default_rng(seed))
    brightness = sample["image"][..., 1].reshape(48, 4, 48, 4).mean(axis=(1, 3))
    bright = brightness > 0.5 * brightness[sample["canopy"] == 1].mean() + 0.5 * 128
    assert (bright != (sample["canopy"] > 0.5)).sum() < 0.2 * sample["canopy"].sum()


def test_a_box_teaches_nothing_about_its_corners_and_an_outline_does():
    assert uncut(LONE).targets(1.0)["canopy_weight"].min() == 1
    assert uncut(replace(LONE, outlined=np.array([False]))).targets(1.0)["canopy_weight"].min() == 0


def test_unlabelled_ground_counts_only_as_much_as_its_set_is_complete():
    assert np.median(uncut(LONE).targets(0.25)["centre_weight"]) == 0.25


def test_what_a_teacher_takes_for_canopy_is_not_taught_as_background():
    belief = np.zeros((48, 48), np.uint8)
    belief[:12] = 255
    targets = uncut(replace(LONE, canopy=belief)).targets(0.25)
    assert (targets["centre_weight"][1, 1], targets["canopy"][2, 2]) == (0.25, 1)
    assert (targets["centre_weight"][-1, -1], targets["canopy"][-1, -1]) == (1, 0)


def test_nothing_is_taught_outside_the_labelled_area():
    targets = uncut(replace(LONE, area_px=shapely.box(0, 0, 192, 64))).targets(1.0)
    assert targets["centre_weight"][:8].min() > 0
    assert not any(targets[name][9:].any() for name in ("centre_weight", "sides_weight"))
    assert not targets["canopy_weight"][17:].any()


@pytest.mark.parametrize("seed", range(4))
def test_planted_trees_are_labelled_where_they_stand_and_spare_the_others(seed):
    rng = np.random.default_rng(seed)
    white = list(sprites.cut_crowns(LONE, 0.1))
    unseen = [sprites.Sprite(np.zeros((8, 8, 4), np.uint8))]
    crop = Planter([white], white, unseen, unseen, Pasting())(uncut(LONE), rng)
    bright, labelled = crop.image.max(axis=2) > 85, paint(crop.crowns_px, 192)
    assert len(crop.crowns_px) > 1
    assert (bright & ~labelled).sum() < 0.1 * labelled.sum()
    assert (bright & labelled).sum() > 0.6 * labelled.sum()
    assert shapely.area(shapely.intersection(crop.crowns_px[1:], CROWN)).max() < 0.35 * CROWN.area


def test_a_bare_tree_lies_within_its_outline():
    tree = sprites.bare_tree(np.random.default_rng(0))
    alpha, inside = tree.bgra[..., 3], paint(np.array([shapely.Polygon(tree.outline_px)]), len(tree.bgra))
    assert alpha[inside].sum() > 0.9 * alpha.sum()

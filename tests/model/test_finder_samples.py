import numpy as np
import pytest
import shapely

from treescout.edge.outlines import CANOPY, CENTRE, MAP_CHANNELS, SIDE_UNIT_PX, SIDES, decode_crowns
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.samples import FinderSamples, TrainingSet, crown_targets
from treescout.model.recipes import Sampling


def sampler(outlined, background_weight=1.0):
    """Of a black image with one white, round crown."""
    rows, columns = np.indices((200, 200)) + 0.5
    image = np.uint8(255 * (np.hypot(columns - 90, rows - 110) < 30))[..., None].repeat(3, axis=2)
    labelled = LabelledImage(image, 0.1, np.array([shapely.Point(90, 110).buffer(30)]), np.array([outlined]), "")
    return FinderSamples(
        [TrainingSet([labelled], Sampling(background_weight=background_weight, zoom=(0.9, 1.1)))], 0.1, 192
    )


def test_perfect_maps_decode_to_the_labels():
    boxes = np.array([[10.0, 20, 70, 90], [70, 30, 110, 60], [150, 150, 163, 166]])
    targets = crown_targets(boxes, np.ones((24, 24), np.float32))
    maps = np.empty((MAP_CHANNELS, 24, 24), np.float32)
    maps[CENTRE], maps[SIDES], maps[CANOPY] = 8 * targets["centre"] - 4, np.log(targets["sides"] / SIDE_UNIT_PX), 5
    found = decode_crowns(maps, 0.5, 192, 192).boxes_px
    assert found[np.argsort(found[:, 0])] == pytest.approx(boxes, abs=0.5)


@pytest.mark.parametrize("seed", range(8))
def test_labels_follow_the_pixels_through_augmentation(seed):
    sample = sampler(outlined=True)(np.random.default_rng(seed))
    brightness = sample["image"][..., 1].reshape(48, 4, 48, 4).mean(axis=(1, 3))
    bright = brightness > 0.5 * brightness[sample["canopy"] == 1].mean() + 0.5 * 128
    assert (bright != (sample["canopy"] > 0.5)).sum() < 0.2 * sample["canopy"].sum()


def test_a_box_teaches_nothing_about_its_corners_and_an_outline_does():
    assert sampler(outlined=True)(np.random.default_rng(0))["canopy_weight"].min() == 1
    assert sampler(outlined=False)(np.random.default_rng(0))["canopy_weight"].min() == 0


def test_unlabelled_ground_counts_only_as_much_as_its_set_is_complete():
    sample = sampler(outlined=True, background_weight=0.25)(np.random.default_rng(0))
    assert np.median(sample["centre_weight"]) == 0.25

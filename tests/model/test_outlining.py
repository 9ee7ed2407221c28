# ruff: noqa: E402
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

torch = pytest.importorskip("torch", reason="needs the train extra")

from treescout.model.finder import outlining
from treescout.model.finder.labels import LabelledImage, ellipses
from treescout.model.finder.targets import paint


class BrightIsCrown(torch.nn.Module):
    """Stands in for SAM: whatever the prompt, the mask is all that is bright."""

    device = "cpu"

    def get_image_embeddings(self, pixels):
        return torch.nn.functional.avg_pool2d(pixels, 4).mean(dim=1)

    def forward(self, image_embeddings, input_boxes, multimask_output):
        return SimpleNamespace(pred_masks=image_embeddings.expand(1, input_boxes.shape[1], 1, -1, -1))


def test_boxes_all_over_a_large_image_get_their_outlines_and_an_empty_one_stays_a_box(monkeypatch):
    monkeypatch.setattr(outlining.Sam2Config, "from_pretrained", lambda name: outlining.Sam2Config())
    monkeypatch.setattr(outlining.Sam2Model, "from_pretrained", lambda *_, **__: BrightIsCrown())
    corners = np.array([(x, y) for x in (20, 270, 800) for y in (40, 570)])
    diamonds = shapely.polygons(corners[:, None] + np.array([(40, 0), (80, 30), (40, 60), (0, 30)]))
    image = np.uint8(255 * paint(diamonds[1:], 900))[..., None].repeat(3, axis=2)
    boxed = LabelledImage("", image, 0.1, ellipses(shapely.bounds(diamonds)), np.zeros(6, bool))
    done = outlining.Outliner("sam")(boxed)
    assert done.outlined.tolist() == [False] + [True] * 5
    assert shapely.hausdorff_distance(done.crowns_px[1:], diamonds[1:]).max() < 5

import json

import pytest

from tests.training_data import write_mosaic
from treescout.edge.images import read_image
from treescout.workflows import InputError, evaluate


@pytest.fixture(scope="module")
def mosaic(tmp_path_factory):
    return write_mosaic(tmp_path_factory.mktemp("mosaic"))


def test_an_orthomosaic_is_scored_and_drawn(mosaic, tmp_path):
    evaluation = evaluate(mosaic / "ortho.tif", tmp_path, crowns=mosaic / "crowns.gpkg", engine="onnxruntime")
    assert evaluation.pooled["box_f1"] > 0.8
    assert evaluation.pooled["outline_f1"] > 0.8
    assert abs(evaluation.pooled["area_bias"]) < 0.2
    assert json.loads((tmp_path / "evaluation.json").read_text())["pooled"] == evaluation.pooled
    (picture,) = (tmp_path / "overlays").iterdir()
    assert read_image(picture).shape[1] >= 800


def test_an_orthomosaic_needs_its_crowns(mosaic, tmp_path):
    with pytest.raises(InputError, match="needs its `crowns`"):
        evaluate(mosaic / "ortho.tif", tmp_path / "out")
    assert not (tmp_path / "out").exists()

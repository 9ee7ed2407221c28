from pathlib import Path

import pytest

from tests.training_data import write_training_data
from treescout.edge.bundle import Bundle
from treescout.edge.documents import read_document
from treescout.model.recipes import Recipe
from treescout.workflows import InputError, calibrate, export, run, train


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    pytest.importorskip("torch", reason="needs the train extra")
    folder = tmp_path_factory.mktemp("lessons")
    write_training_data(folder)
    return folder


@pytest.mark.parametrize("network", ["finder", "treespecvit"])
def test_the_default_recipes_name_the_data_in_the_manifest(bundle, network):
    recipe = read_document(Path(__file__).parents[2] / f"recipes/{network}.yaml", Recipe)
    assert [entry.cited() for entry in recipe.data] == getattr(bundle.manifest, network).trained_on[: len(recipe.data)]


def test_the_finder_trains_from_outlines_and_boxes(lessons, tmp_path):
    card = train(lessons / "finder.yaml", tmp_path)
    assert list(card.accuracy) == ["validation box F1, crowns"]
    assert train(lessons / "finder.yaml", tmp_path) == card
    with pytest.raises(InputError, match="another recipe"):
        train(lessons / "treespecvit.yaml", tmp_path)


def test_from_a_recipe_to_a_map(lessons, flight, bundle, tmp_path):
    train(lessons / "treespecvit.yaml", tmp_path / "trained")
    manifest = export([tmp_path / "trained"], tmp_path / "float")
    assert manifest.finder == bundle.manifest.finder
    assert "oak" in manifest.head.species
    with pytest.raises(InputError, match="no int8 graphs"):
        run(flight / "images", tmp_path / "map", model=tmp_path / "float", precision="int8")

    calibrate([flight / "images"], tmp_path / "int8", model=tmp_path / "float", ranges="max")
    assert Bundle.open(tmp_path / "int8").trusts("int8")
    assert run(flight / "images", tmp_path / "map", model=tmp_path / "int8", precision="int8").trees > 15


def test_crops_alone_recalibrate_treespecvit_and_keep_the_finder(lessons, bundle, tmp_path):
    files = calibrate([lessons / "crops"], tmp_path, ranges="max").files
    assert [name for name in files if files[name] != bundle.manifest.files[name]] == ["treespecvit.int8.onnx"]


def test_too_few_crowns_cannot_calibrate(lessons, tmp_path):
    with pytest.raises(InputError, match="needs at least 32"):
        calibrate([lessons / "crops/0-0.jpg"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_unfinished_run_cannot_be_exported(lessons, tmp_path):
    with pytest.raises(InputError, match="no finished training run"):
        export([lessons / "crops"], tmp_path)

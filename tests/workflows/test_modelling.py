import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.training_data import CREDIT, SCHEDULE, write_mosaic, write_training_data
from treescout.edge.bundle import Bundle
from treescout.edge.documents import read_document
from treescout.edge.manifest import Credit
from treescout.model.finder.coco import read_coco
from treescout.model.recipes import Recipe
from treescout.workflows import InputError, calibrate, evaluate, export, label, run, train


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    pytest.importorskip("torch", reason="needs the train extra")
    folder = tmp_path_factory.mktemp("lessons")
    write_training_data(folder)
    return folder


@pytest.mark.parametrize("network", ["finder", "treespecvit"])
def test_the_default_recipes_name_the_data_in_the_manifest(bundle, network):
    recipe = read_document(Path(__file__).parents[2] / f"recipes/{network}.yaml", Recipe)
    sets = recipe.data if network == "finder" else recipe.distil.data
    assert [entry.cited() for entry in sets] == getattr(bundle.manifest, network).trained_on[: len(sets)]


def test_the_finder_trains_from_outlines_and_boxes(lessons, tmp_path):
    card = train(lessons / "finder.yaml", tmp_path)
    assert list(card.accuracy) == ["validation box F1, crowns"]
    assert train(lessons / "finder.yaml", tmp_path) == card
    with pytest.raises(InputError, match="another recipe"):
        train(lessons / "treespecvit.yaml", tmp_path)


def test_the_default_finder_is_fine_tuned_on_an_orthomosaic(lessons, bundle, tmp_path):
    own = {"path": "ortho.tif", "crowns": "crowns.gpkg", "validation": 0.3, **CREDIT}
    recipe = {"network": "finder", "licence": "CC0-1.0", "start": "default", "schedule": SCHEDULE, "data": [own]}
    (write_mosaic(tmp_path) / "own.yaml").write_text(yaml.safe_dump(recipe))
    card = train(tmp_path / "own.yaml", tmp_path / "out")
    assert card.accuracy["validation box F1, ortho.tif"] > 0.6
    assert set(bundle.manifest.finder.trained_on) < set(card.trained_on)
    assert bundle.manifest.finder.licence in card.licence
    scored = evaluate(tmp_path / "own.yaml", tmp_path / "scores", engine="onnxruntime", pictures=0)
    assert 0 < scored.pooled["labelled"] < 20
    (tmp_path / "crowns.gpkg").unlink()
    with pytest.raises(InputError, match="the labels have changed"):
        train(write_mosaic(tmp_path, (60, 60)) / "own.yaml", tmp_path / "out")


def test_a_teachers_labels_are_trained_on_and_credited(lessons, flight, tmp_path):
    teacher = {"name": str(lessons / "teacher"), **CREDIT}
    crowns, frames = {"path": "crowns", "background_weight": 0.5, **CREDIT}, {"path": str(flight / "images"), **CREDIT}
    first = min((flight / "images").iterdir()).name
    plan = {"data": [crowns], "teacher": {**teacher, "schedule": SCHEDULE, "flights": [{**frames, "frames": [first]}]}}
    (tmp_path / "label.yaml").write_text(yaml.safe_dump(plan))
    label(tmp_path / "label.yaml", tmp_path / "labels", data=lessons)
    made = read_coco(tmp_path / "labels/crowns") + read_coco(tmp_path / "labels/images")
    assert [each.canopy is not None for each in made] == [True] * 6  # five of six images, and the frame

    sets = [{**each, "labels": str(tmp_path / "labels")} for each in (crowns, {**frames, "validation": 0})]
    recipe = {**yaml.safe_load((lessons / "finder.yaml").read_text()), "data": sets, "simulated": None}
    (tmp_path / "finder.yaml").write_text(yaml.safe_dump(recipe))
    assert Credit(**teacher) in train(tmp_path / "finder.yaml", tmp_path / "finder", data=lessons).trained_on
    with pytest.raises(InputError, match="another recipe"):
        label(tmp_path / "label.yaml", tmp_path / "finder", data=lessons)

    changed = shutil.copytree(lessons / "crowns", tmp_path / "crowns") / "annotations.json"
    coco = json.loads(changed.read_text())
    changed.write_text(json.dumps(coco | {"annotations": coco["annotations"][::2]}))
    with pytest.raises(InputError, match="the labels have changed"):
        label(tmp_path / "label.yaml", tmp_path / "labels")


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

import json
from pathlib import Path

import pytest
import yaml

from tests.training_data import CREDIT, write_mosaic, write_species_folders
from treescout.edge.documents import read_document
from treescout.model.recipes import TreeSpecViTRecipe
from treescout.workflows import InputError, ablate, compare_networks, evaluate_species, train

pytest.importorskip("torch", reason="needs the train extra")


def write_recipe(folder, labels, steps=1, **more):
    schedule = {"steps": steps, "batch": 8, "learning_rate": 0.0005}
    recipe = {"network": "treespecvit", "licence": "CC0-1.0", "schedule": schedule}
    (folder / "own.yaml").write_text(yaml.safe_dump(recipe | {"labels": labels | CREDIT} | more))
    return folder / "own.yaml"


def test_the_default_backbone_is_fine_tuned_on_an_orthomosaic_and_evaluated(bundle, tmp_path):
    labels = {"path": "ortho.tif", "crowns": "crowns.gpkg", "validation": 0.2, "test": 0.3}
    recipe = write_recipe(write_mosaic(tmp_path, (110, 100)), labels, steps=20, start="default")
    card = train(recipe, tmp_path / "trained")
    assert card.accuracy["test f1"] > 0.7
    assert card.backbone_id != bundle.manifest.treespecvit.backbone_id
    assert bundle.manifest.treespecvit.licence in card.licence
    assert yaml.safe_load((tmp_path / "trained/head.yaml").read_text())["regions"]

    scored = evaluate_species(recipe, tmp_path / "scores", model=tmp_path / "trained")
    assert scored.pooled["f1"] == card.accuracy["test f1"]
    assert sum(map(sum, scored.confusion)) == scored.trees < 50
    names = {path.name for path in (tmp_path / "scores").iterdir()}
    assert names == {"evaluation.json", "confusion.png", "masks.png", "losses.png"}

    (tmp_path / "crowns.gpkg").unlink()
    write_mosaic(tmp_path, (100, 100))
    with pytest.raises(InputError, match="the labels have changed"):
        train(recipe, tmp_path / "trained")
    with pytest.raises(InputError, match="its test part is unknown"):
        evaluate_species(recipe, tmp_path / "again", model=tmp_path / "trained")
    with pytest.raises(InputError, match=r"has no column taxon, only \[Species\]"):
        train(write_recipe(tmp_path, labels | {"species_column": "taxon"}, start="default"), tmp_path / "other")


def test_labels_that_the_head_has_never_heard_of_are_not_scored(tmp_path):
    write_species_folders(tmp_path / "crops", [0], trees=3)
    with pytest.raises(InputError, match="but the model knows only"):
        evaluate_species(tmp_path / "crops", tmp_path / "scores")
    assert not (tmp_path / "scores").exists()


def test_tables_4_and_6(tmp_path):
    write_species_folders(tmp_path / "crops", [0], trees=6)
    rivals = [{"name": "test_convnext", "pretrained": False}, {"name": "test_vit", "pretrained": False}]
    recipe = write_recipe(tmp_path, {"path": "crops"}, input_px=64, pretrained=False, rivals=rivals)
    rows = ablate(recipe, tmp_path / "ablation", seeds=1)
    assert " ".join(row["network"] for row in rows) == "baseline BSM FGF GLF BSM+FGF BSM+GLF FGF+GLF BSM+FGF+GLF"
    for checkpoint in (tmp_path / "ablation").glob("*/checkpoint.safetensors"):
        checkpoint.write_bytes(b"")
    assert ablate(recipe, tmp_path / "ablation", seeds=1) == json.loads((tmp_path / "ablation/table.json").read_text())

    rows = compare_networks(recipe, tmp_path / "comparison", seeds=2)
    assert [row["network"] for row in rows] == ["TreeSpecViT", "test_convnext", "test_vit"]
    assert all(0 <= row[figure] <= 1 for row in rows for figure in ("accuracy", "precision", "recall", "f1", "f1_sd"))


def test_the_papers_recipe_names_what_timm_has():
    import timm

    from treescout.model.species.rivals import comparisons

    _, *rivals = comparisons(read_document(Path(__file__).parents[2] / "recipes/paper.yaml", TreeSpecViTRecipe))
    assert len(rivals) == 11
    assert all(timm.get_pretrained_cfg(name).hf_hub_id for name in rivals)

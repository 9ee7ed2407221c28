"""Each command that makes a flight, labels, a bundle or a study, on a site and on one ten times as large."""

import sys

import pytest
import yaml

from benchmarks.measuring import cost, table
from tests.training_data import CREDIT, write_mosaic, write_species_folders

pytest.importorskip("torch", reason="needs the train extra")
pytestmark = [pytest.mark.usefixtures("timed"), pytest.mark.skipif(sys.platform != "linux", reason="needs taskset")]

SIZES_M = {1: (100, 100), 10: (400, 250)}  # by hectares
SCHEDULE = {"steps": 100, "batch": 16, "learning_rate": 0.0005}


def costs_in(folder, hectares):
    ortho, crops = write_mosaic(folder, SIZES_M[hectares]) / "ortho.tif", folder / "crops"
    write_species_folders(crops, range(3 * hectares))
    labels = {"path": "ortho.tif", "crowns": "crowns.gpkg", **CREDIT}
    tuning = {"licence": "CC0-1.0", "start": "default", "schedule": SCHEDULE}
    brief = {"schedule": SCHEDULE | {"steps": 10}}
    study = {"network": "treespecvit", "licence": "CC0-1.0", "pretrained": False, "labels": labels, **brief}
    teacher = {"name": "facebook/dinov2-small", "licence": "Apache-2.0", "credit": "Meta AI", **brief}
    documents = {
        "study": study | {"rivals": [{"name": "resnet18", "pretrained": False}]},
        "labels": {"data": [labels | {"background_weight": 0.5}], "teacher": teacher},
        "survey": {"size_m": list(SIZES_M[hectares])},
        "finder": {"network": "finder", "data": [labels | {"validation": 0.25}], **tuning},
        "treespecvit": {"network": "treespecvit", "labels": labels, **tuning},
    }
    for name, document in documents.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(document))
    commands = {  # by the folder that each leaves
        "simulate": ("simulate", "--config", folder / "survey.yaml"),
        "train finder": ("train", folder / "finder.yaml"),
        "train treespecvit": ("train", folder / "treespecvit.yaml"),
        "export": ("export", folder / "train finder", folder / "train treespecvit"),
        "calibrate": ("calibrate", ortho, "--model", folder / "export"),
        "evaluate": ("evaluate", ortho, "--crowns", folder / "crowns.gpkg"),
        "evaluate species": ("evaluate", crops, "--species", "--model", folder / "export"),
        "label": ("label", folder / "labels.yaml"),
        "ablate": ("ablate", folder / "study.yaml", "--seeds", 1),
        "compare": ("compare", folder / "study.yaml"),
        "sensitivity": ("sensitivity", crops),
    }
    return {name: cost(*arguments, "--out", folder / name) for name, arguments in commands.items()}


def test_nothing_grows_faster_than_the_site(tmp_path_factory):
    small, large = (costs_in(tmp_path_factory.mktemp("site"), hectares) for hectares in SIZES_M)
    rows = [[name, small[name].wall_s, small[name].peak_mb, large[name].wall_s, large[name].peak_mb] for name in small]
    table("Training and studies", ["Command", "1 ha: s", "MB", "10 ha: s", "MB"], rows)
    assert not [name for name in small if large[name].cpu_s > 12 * small[name].cpu_s]

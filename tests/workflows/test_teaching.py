import csv
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely

from tests.archives import trees
from tests.training_data import write_species_folders
from treescout.archive.stores.opening import open_archive
from treescout.calibration.crop_files import list_examples
from treescout.edge.bundle import Bundle
from treescout.edge.images import encode_jpeg
from treescout.simulation.park import make_park
from treescout.workflows import InputError, classify, edit_tree, relabel, sync, teach


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    write_species_folders(folder := tmp_path_factory.mktemp("labels"), range(2), trees=8)
    return folder


@pytest.fixture(scope="module")
def taught(labels, tmp_path_factory):
    teach(labels, folder := tmp_path_factory.mktemp("taught"))
    return folder


def test_taught_species_are_named_in_another_park_and_its_ground_is_not(taught, tmp_path):
    write_species_folders(tmp_path / "crops", [9])
    ground = make_park((40, 40), 9, 0.1, trees_per_ha=0).orthophoto()
    for number, (top, left) in enumerate(np.ndindex(5, 5)):
        (tmp_path / f"crops/={number}.jpg").write_bytes(encode_jpeg(ground[75 * top :, 75 * left :][:60, :60]))
    rows = classify(tmp_path / "crops", tmp_path / "names.csv", model=taught)
    crowns = [(row["file"].partition("/")[0], row) for row in rows if "/" in row["file"]]
    assert np.mean([row["species"] == kind for kind, row in crowns]) > 0.7
    assert np.mean([row["species"] in (kind, "unknown") for kind, row in crowns]) > 0.93
    assert {row["species"] for row in rows if "/" not in row["file"]} == {"unknown"}
    header, first, *_ = csv.reader((tmp_path / "names.csv").read_text("utf-8-sig").splitlines())
    assert (header, first[:2]) == (["file", "species", "confidence", "best_guess"], ["'=0.jpg", "unknown"])
    with pytest.raises(InputError, match="already exists"):
        classify(tmp_path / "crops", tmp_path / "names.csv")


def test_the_command_needs_no_torch_and_says_what_is_lacking(labels, tmp_path):
    own = shutil.copytree(labels, tmp_path / "labels")
    for folder, source in (("OAK ", "oak/1.jpg"), ("yew", "lime/1.jpg"), ("yew", "lime/2.jpg")):
        (own / folder).mkdir(exist_ok=True)
        shutil.move(own / source, own / folder)
    shutil.copy(own / "yew/1.jpg", own / "yew/1 (copy).jpg")
    script = "import sys; sys.modules['torch'] = None; from treescout.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "teach", own, "--out", tmp_path / "bundle"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "yew is left out: it has 2 trees, and needs at least 3" in done.stdout
    assert "needs more examples" in done.stdout
    assert Bundle.open(tmp_path / "bundle").manifest.head.species == sorted(each.name for each in labels.iterdir())


def test_a_spreadsheet_of_crops_teaches_the_same_and_gives_a_region(labels, taught, tmp_path):
    rows = [f"{path};{path.parent.name};50,7;7,1" for path in sorted(labels.glob("*/*"))]
    (tmp_path / "crops.csv").write_text("\r\n".join(["\ufeffFile;Species;Lat;Lon", *rows, "none.jpg;;;"]), "utf-8")
    head = teach(tmp_path / "crops.csv", tmp_path / "bundle").head
    assert head.weights == pytest.approx(Bundle.open(taught).head().weights, rel=1e-3, abs=1e-3)
    assert head.holds_at(np.array([(7.3, 50.8), (13.4, 52.5)])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("loose.jpg", b"", "is in no species' folder"),
        ("oak/torn.jpg", b"\xff\xd8", r"cannot read .*torn\.jpg"),
        ("oak/12.png", cv2.imencode(".png", np.full((9, 9), 4095, np.uint16))[1], "save it with 8 bits"),
        ("train/1.jpg", b"", "is a part of a data set"),
        pytest.param("oak/caf\udce9.jpg", b"", "not UTF-8", marks=pytest.mark.skipif("sys.platform != 'linux'")),
    ],
    ids=["loose", "torn", "12 bits", "split", "Latin-1"],
)
def test_a_bad_crop_is_named(labels, tmp_path, name, content, message):
    path = shutil.copytree(labels, tmp_path / "labels") / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        teach(tmp_path / "labels", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_linked_folders_are_read_and_copies_are_one_tree(labels, tmp_path):
    (tmp_path / "linked").mkdir()
    for folder in labels.iterdir():
        (tmp_path / "linked" / folder.name).symlink_to(folder)
    assert len(list_examples(tmp_path / "linked")[0]) == len(list_examples(labels)[0])
    rows = [
        f"linked/oak/{crop}.jpg,oak,{tree}" for crop, tree in zip("11234", ("a", "b", "b", "NA", "NA"), strict=True)
    ]
    (tmp_path / "crops.csv").write_text("\n".join(["file,species,tree", *rows]))
    assert list_examples(tmp_path / "crops.csv")[0].owner.tolist() == [0, 0, 0, 1, 2]


def test_the_head_that_ships_names_crops_only_from_its_forests(data):
    pines = data / "species/idtrees/crops/PIPA2"
    assert "Pinus palustris Mill." in {row["species"] for row in classify(pines, place=(29.7, -82))}
    assert {(row["species"], bool(row["best_guess"])) for row in classify(pines)} == {("unknown", True)}
    assert {(row["species"], row["best_guess"]) for row in classify(pines, place=(50, 7))} == {("unknown", None)}


def true_kinds(archive, flight):
    features = json.loads((flight / "truth.geojson").read_text())["features"]
    crowns = [(shapely.geometry.shape(each["geometry"]), each["properties"]["kind"]) for each in features]
    return {
        tree_id: kind
        for tree_id, row in trees(archive).items()
        for crown, kind in crowns
        if shapely.contains_xy(crown, row["lon"], row["lat"])
    }


def test_an_archive_is_taught_from_its_verified_trees_and_relabelled(archive, flight, mapped, tmp_path):
    sync([mapped], archive)
    with pytest.raises(InputError, match="no verified tree"):
        teach(archive, tmp_path / "bundle")
    kinds = true_kinds(archive, flight)
    given = [each for kind in set(kinds.values()) for each in [t for t in kinds if kinds[t] == kind][:3]]
    with open_archive(archive) as store, store.transaction():  # as a GIS would
        for tree_id in given:
            store.query("UPDATE trees SET species = ? WHERE tree_id = ?", [kinds[tree_id], tree_id])
    others = sorted(kinds.keys() - set(given))
    edit_tree(archive, others.pop(), species="a yew")
    taught = teach(archive, tmp_path / "bundle")
    assert taught.left_out["a yew"] == 1
    assert len(taught.head.card.regions) == 1

    assert relabel(archive, model=tmp_path / "bundle").trees == len(before := trees(archive))
    assert "a yew" in {row["species"] for row in before.values()}
    others = [each for each in others if kinds[each] in taught.head.card.species]
    assert np.mean([before[each]["best_guess"] == kinds[each] for each in others]) > 0.8
    assert all(before[each]["verified"] and before[each]["confidence"] is None for each in given)
    assert not any(before[each]["verified"] for each in others)

    # The embeddings of another backbone are of no use, whatever they hold.
    with open_archive(archive) as store, store.transaction():
        store.query("UPDATE flights SET backbone = 'another'")
        store.query("UPDATE fact_views SET embedding = ?", [b"\0" * 6])
    relabel(archive, model=tmp_path / "bundle")
    assert np.mean([row["best_guess"] == before[each]["best_guess"] for each, row in trees(archive).items()]) > 0.9

    # The head that ships holds elsewhere, so it takes no name away.
    before = trees(archive)
    assert relabel(archive).outside == len(before)
    assert trees(archive) == before

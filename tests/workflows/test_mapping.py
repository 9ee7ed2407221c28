import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from filelock import FileLock
from PIL import Image
from pyproj import Transformer

from tests.rasters import read_layer
from treescout.edge.buffer import Buffer
from treescout.edge.bundle import Bundle
from treescout.edge.matching import tally_matches
from treescout.workflows import Config, InputError, run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_the_map_holds_the_parks_trees(flight, mapped):
    truth = shapely.get_parts(shapely.from_geojson((flight / "truth.geojson").read_text()))
    trees = read_layer(mapped)
    to_lonlat = Transformer.from_crs(trees["crs"], 4326, always_xy=True).transform
    found = shapely.transform(trees["geometry"], lambda xy: np.column_stack(to_lonlat(*xy.T)))
    assert tally_matches(found, truth, 0.4).f1 > 0.8
    assert shapely.contains_xy(found, trees["lon"], trees["lat"]).all()
    assert trees["area_m2"] == pytest.approx(shapely.area(trees["geometry"]), abs=1e-3)


def test_the_outputs_have_the_documented_names(mapped):
    assert set(contents(mapped)) == {"buffer.sqlite", "trees.gpkg", "report.html", "summary.json"}
    summary = json.loads((mapped / "summary.json").read_text())
    assert set(summary) >= {"frames_read", "frames_used", "skipped", "trees", "engine", "precision", "seconds"}
    assert set(summary["seconds"]) == {"startup", "loop", "sync", "report"}
    trees, frames, seen = (read_layer(mapped, layer) for layer in ("trees", "frames", "observations"))
    assert set(trees) >= {"tree_id", "species", "confidence", "views", "area_m2", "diameter_m", "major_m", "minor_m"}
    assert set(trees) >= {"perimeter_m", "perimeter_edge_m", "height_m", "position_error_m", "lat", "lon", "status"}
    assert len(trees["tree_id"]) == summary["trees"]
    assert len(frames["frame"]) == summary["frames_used"]
    assert not shapely.is_ccw(shapely.get_exterior_ring(frames["geometry"])).any()
    assert set(seen["tree_id"]) == set(trees["tree_id"])
    assert set(seen["frame"]) <= set(frames["frame"])


def test_outside_the_heads_region_every_species_is_unknown_and_the_run_says_why(mapped):
    assert set(read_layer(mapped)["species"]) == {"unknown"}
    assert "knows only the trees around" in json.loads((mapped / "summary.json").read_text())["notes"][0]


def test_a_head_that_holds_anywhere_names_trees(flight, bundle, tmp_path):
    head = bundle.manifest.head.model_copy(
        update={"regions": [], "min_likeness": -1, "min_confidence": [0] * len(bundle.head().bias)}
    )
    model = Bundle.seal(
        shutil.copytree(bundle.folder, tmp_path / "model"), bundle.manifest.model_copy(update={"head": head})
    )
    run(flight / "images", tmp_path / "out", model=model.folder, engine="onnxruntime", precision="fp32")
    trees = read_layer(tmp_path / "out")
    named = trees["species"] != "unknown"
    assert named.any()
    assert set(trees["species"][named]) <= set(head.species)
    assert (trees["confidence"][named] > 1 / len(head.species)).all()


def test_a_finished_folder_is_left_as_it_is(flight, mapped, tmp_path):
    before = contents(mapped)
    moved = shutil.copytree(flight / "images", tmp_path / "elsewhere")
    assert run(moved, mapped).trees == json.loads(before["summary.json"])["trees"]
    assert contents(mapped) == before


def test_another_run_never_overwrites_a_result(flight, mapped, tmp_path):
    before = contents(mapped)
    with pytest.raises(InputError, match="another source"):
        run(flight / "images/DJI_0001.JPG", mapped)
    with pytest.raises(InputError, match="another config"):
        run(flight / "images", mapped, config=Config(crown_threshold=0.6))
    with pytest.raises(InputError, match="another precision"):
        run(flight / "images", mapped, precision="fp16")
    assert contents(mapped) == before

    (tmp_path / "trees.gpkg").write_text("a week of edits")
    with pytest.raises(InputError, match=r"already holds trees\.gpkg"):
        run(flight / "images", tmp_path)


def test_an_interrupted_run_resumes_to_the_same_trees(flight, mapped, tmp_path):
    def interrupt(task, done, total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(flight / "images", tmp_path, progress=interrupt)
    assert set(contents(tmp_path)) == {"buffer.sqlite"}
    steps = []
    run(flight / "images", tmp_path, progress=lambda task, done, total: steps.append(done))
    assert steps[0] > 1
    assert tally_matches(read_layer(tmp_path)["geometry"], read_layer(mapped)["geometry"], 0.99).f1 == 1


def test_buffer_only_can_be_finished_later(flight, mapped, tmp_path):
    run(flight / "images", tmp_path, buffer_only=True)
    assert set(contents(tmp_path)) == {"buffer.sqlite", "summary.json"}
    assert run(flight / "images", tmp_path).trees == len(read_layer(mapped)["tree_id"])


def test_someone_elses_page_is_not_replaced_by_the_report(flight, tmp_path):
    (tmp_path / "report.html").write_text("my own")
    assert "There is no report" in run(flight / "images/DJI_0001.JPG", tmp_path).notes[-1]
    assert (tmp_path / "report.html").read_text() == "my own"


def test_a_second_run_at_once_is_refused(flight, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="another run is writing"):
        run(flight / "images", tmp_path)


def test_a_buffer_from_a_newer_release_is_refused_untouched(flight, mapped, tmp_path):
    with closing(sqlite3.connect(shutil.copy(mapped / "buffer.sqlite", tmp_path))) as db:
        db.execute("PRAGMA user_version = 99")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="newer TreeScout"):
        run(flight / "images", tmp_path)
    assert contents(tmp_path) == before


def test_bad_frames_are_skipped_with_their_reasons(flight, tmp_path):
    card = shutil.copytree(flight / "images", tmp_path / "Bäume im Park")
    good = (card / "DJI_0001.JPG").read_bytes()
    bad = {
        "empty.jpg": (b"", "not a JPEG"),
        "text.jpg": (b"<html>", "not a JPEG"),
        "header.jpg": (good[:200], "damaged or truncated"),
        "half.jpg": (good[: len(good) // 2], "truncated"),
        "zeros.jpg": (good[: len(good) // 2].ljust(len(good), b"\0"), "truncated"),
        "oblique.jpg": (good.replace(b'PitchDegree="-90', b'PitchDegree="-45'), "too oblique"),
    }
    for name, (content, _) in bad.items():
        (card / name).write_bytes(content)
    Image.open(card / "DJI_0001.JPG").save(card / "untagged.jpg")
    (card / "._DJI_0001.JPG").write_bytes(b"resource fork")

    summary = run(card, tmp_path / "Kärtchen")
    assert summary.frames_used == len(list((flight / "images").iterdir()))
    assert summary.frames_read == summary.frames_used + len(bad) + 1
    reasons = {each.frame: each.reason for each in summary.skipped}
    assert "no GPS position" in reasons["untagged.jpg"]
    for name, (_, cause) in bad.items():
        assert cause in reasons[name]


def test_nothing_usable_names_the_remedy_and_leaves_the_folder_free(flight, tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "photo.jpg")
    with pytest.raises(InputError, match=r"photo\.jpg: no GPS position.*original files"):
        run(tmp_path / "photo.jpg", tmp_path / "out")
    assert run(flight / "images/DJI_0001.JPG", tmp_path / "out").frames_used == 1


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_brighton_is_mapped(data, tmp_path, precision):
    summary = run(data / "flights/brighton-beach/images", tmp_path, precision=precision)
    trees = read_layer(tmp_path)
    assert summary.frames_used == 18
    assert summary.trees > 30
    assert trees["crs"] == "EPSG:32615"
    assert b"No need to fly again" in (tmp_path / "report.html").read_bytes()
    assert np.abs(np.c_[trees["lon"], trees["lat"]] - (-91.994, 46.8427)).max() < 0.0015


def test_the_buffer_copied_without_its_log_holds_every_committed_frame(flight, tmp_path):
    counts = []

    def copy_alone(task, done, total):
        if task == "Mapping":
            with closing(Buffer(shutil.copy(tmp_path / "out/buffer.sqlite", tmp_path / f"{done}.sqlite"))) as copy:
                counts.append(len(copy.frame_names()))

    used = run(flight / "images", tmp_path / "out", buffer_only=True, progress=copy_alone).frames_used
    assert counts == list(range(1, used + 1))

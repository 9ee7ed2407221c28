"""From raw frames to trees, on a simulated flight with poor tags over sloping ground."""

import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image

from tests.flights import as_crowns, compare, fly, true_finder
from tests.rasters import read_layer
from treescout.edge.config import Config, Gps
from treescout.edge.outlines import Crowns
from treescout.simulation.flight import plan_shots
from treescout.workflows import InputError, Survey, run, simulate

SURVEY = Survey(
    seed=21, size_m=(100, 90), overlap=0.8, gps_noise_m=1.5, yaw_noise_deg=3, slope=(0.08, -0.05), image_px=(800, 600)
)


@pytest.fixture(scope="module")
def hillside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hillside")
    simulate(folder, SURVEY)
    return folder / "images", SURVEY.park()


def retagged(images, folder, change):
    """A copy of the flight in which `change(number, content)` has edited each file."""
    folder.mkdir()
    for number, path in enumerate(sorted(images.iterdir())):
        (folder / path.name).write_bytes(change(number, path.read_bytes()))
    return folder


def add_to(tag, amount, frames=range(1000)):
    """An edit of a number in the XMP of some frames, which keeps the files' lengths."""

    def changed(old):
        return f"{float(old[0]) + amount:+.6f}".encode()[: len(old[0])]

    return lambda number, content: re.sub(rb'(?<=%b=")[^"]+' % tag, changed, content) if number in frames else content


FAULTS = {
    "none": lambda number, content: content,
    "GPS only": lambda number, content: content.replace(b"drone-dji", b"unheardof"),
    "first strips turned round": add_to(b"YawDegree", 180, range(14)),
    "compass 20 degrees out": add_to(b"YawDegree", 20),
    "two take-offs": add_to(b"RelativeAltitude", -12, range(14, 1000)),
    "two cameras": lambda number, content: content.replace(b"drone-dji", b"unheardof") if number >= 14 else content,
    "take-off from a hill": add_to(b"RelativeAltitude", -58),
    "take-off level with the flight": add_to(b"RelativeAltitude", -70),
    "take-off from a valley": add_to(b"RelativeAltitude", 150),
    "take-off from a roof": add_to(b"RelativeAltitude", -30),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_tree_once_in_its_place(hillside, tmp_path, fault):
    images, park = hillside
    flight = fly(retagged(images, tmp_path / "images", FAULTS[fault]), tmp_path, true_finder(SURVEY, park))
    errors = compare(flight.trees, SURVEY, park)
    assert len(flight.sightings) == len(plan_shots(SURVEY))
    assert errors.found == len(errors.area) == errors.true, str(errors)
    assert np.median(errors.position_m) < 1, str(errors)
    assert (errors.position_m < errors.stated_m).all(), str(errors)
    assert np.median(np.abs(errors.area)) < 0.1, str(errors)
    assert np.mean(np.abs(errors.height_m) < 1.5) > 0.8, str(errors)


def test_shadows_and_one_off_mistakes_are_not_trees(hillside, tmp_path):
    images, park = hillside
    find, views = true_finder(SURVEY, park), {shot.name: shot.truth for shot in plan_shots(SURVEY)}
    crowns_m = shapely.union_all([tree.outline_m for tree in park.trees])
    clearing = max(shapely.points(np.random.default_rng(0).uniform(30, 60, (200, 2))), key=crowns_m.distance)
    rim_m = shapely.get_coordinates(clearing.buffer(2))

    def find_with_mistakes(frame):
        shadow = shapely.Polygon(views[frame.name].to_pixels(np.column_stack([rim_m, rim_m @ SURVEY.slope])))
        glint = [shapely.Point(400, 300).buffer(9)] * frame.name.endswith("0017.JPG")
        wrong, right = as_crowns(np.array([shadow, *glint])), find(frame)
        wrong = wrong[((wrong.centres_px > 0) & (wrong.centres_px < SURVEY.image_px)).all(axis=1)]
        return Crowns(np.vstack([right.outlines_px, wrong.outlines_px]), np.append(right.scores, wrong.scores))

    flight = fly(images, tmp_path, find_with_mistakes)
    assert len(flight.trees) == len(park.trees)
    assert (flight.tree_of_crown < 0).sum() > 5


def test_a_crown_that_no_frame_holds_whole_is_completed(hillside, tmp_path):
    images, park = hillside
    largest = replace(park, trees=[max(park.trees, key=lambda tree: tree.outline_m.area)])
    find = true_finder(SURVEY, largest)

    def find_pieces(frame):
        crowns = find(frame)
        return crowns[
            ((crowns.outlines_px < 1) | (crowns.outlines_px > np.subtract(SURVEY.image_px, 1))).any(axis=(1, 2))
        ]

    trees = fly(images, tmp_path, find_pieces).trees
    assert trees.geometry.area_m2 == pytest.approx([largest.trees[0].outline_m.area], rel=0.35)


def test_a_frame_over_water_keeps_its_tags_with_a_larger_error(hillside, tmp_path):
    def flood(number, content):
        original, file = Image.open(io.BytesIO(content)), io.BytesIO()
        Image.new("RGB", original.size, "navy").save(file, "JPEG", exif=original.getexif(), xmp=original.info["xmp"])
        return file.getvalue() if number == 9 else content

    sightings = fly(retagged(hillside[0], tmp_path / "images", flood), tmp_path).sightings
    origin_m = SURVEY.grid.to_map(np.array([SURVEY.lon, SURVEY.lat]))
    assert sightings[9].placement.position_m[:2] - origin_m == pytest.approx(
        plan_shots(SURVEY)[9].tagged_m[:2], abs=0.01
    )
    assert sightings[9].error_m > 5 * sightings[10].error_m


def test_the_stated_error_includes_the_bias_that_no_adjustment_can_remove(hillside, tmp_path):
    images, park = hillside
    trees = fly(images, tmp_path, true_finder(SURVEY, park), Config(gps=Gps(bias_m=4))).trees
    assert trees.position_error_m == pytest.approx(2.45 * 4, abs=0.3)


def test_a_lone_frame_with_no_height_or_heading_is_refused(hillside, tmp_path):
    images = retagged(hillside[0], tmp_path / "images", FAULTS["GPS only"])
    with pytest.raises(InputError, match="no height or heading in its tags"):
        run(images / "DJI_0001.JPG", tmp_path / "out")


def test_a_card_as_it_comes(hillside, tmp_path):
    images, card = hillside[0], tmp_path / "Carte mémoire"
    two_take_offs = retagged(images, tmp_path / "images", add_to(b"RelativeAltitude", -12, range(14, 1000)))
    for number, path in enumerate(sorted(two_take_offs.iterdir())):
        folder = card / "DCIM" / ("100MEDIA", "101 média")[number >= 14]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"DJI_{number - 14 * (number >= 14):04d}.{('JPG', 'Jpeg', 'jpg')[number % 7 // 3]}")
    for name in ("DJI_0100.MP4", "DJI_0100.SRT", "DJI_0001.DNG", "PPKRAW.bin", "Timestamp.MRK", "._DJI_0001.JPG"):
        (card / "DCIM/100MEDIA" / name).write_bytes(b"\0" * 64)

    plain, messy = run(images, tmp_path / "plain"), run(card, tmp_path / "messy")
    assert (messy.frames_used, messy.skipped) == (plain.frames_used, [])
    assert messy.trees == pytest.approx(plain.trees, abs=2)
    before, after = (read_layer(tmp_path / name) for name in ("plain", "messy"))
    gaps_m = shapely.distance(shapely.centroid(before["geometry"])[:, None], shapely.centroid(after["geometry"]))
    assert np.median(gaps_m.min(axis=1)) < 0.7
    assert np.nanmedian(np.abs(after["height_m"][gaps_m.argmin(axis=1)] - before["height_m"])) < 0.5
    assert "DCIM/101 média/DJI_0000.JPG" in read_layer(tmp_path / "messy", "frames")["frame"]


def test_copies_and_stale_fixes_are_skipped_and_harm_nothing(hillside, tmp_path):
    images, park = hillside
    card = shutil.copytree(images, tmp_path / "card")
    shutil.copy(card / "DJI_0003.JPG", card / "DJI_0003b.JPG")
    stuck = Image.open(card / "DJI_0009.JPG")
    for name in ("DJI_0010.JPG", "DJI_0011.JPG"):
        Image.open(images / name).save(card / name, exif=stuck.getexif(), xmp=stuck.info["xmp"], quality=90)
    flight = fly(card, tmp_path, true_finder(SURVEY, park))
    assert len(flight.sightings) == len(plan_shots(SURVEY)) - 2
    assert len(flight.trees) == len(park.trees)


def test_a_copy_in_another_folder_does_no_harm(hillside, tmp_path):
    for folder in ("card", "card/backup"):
        (tmp_path / folder).mkdir()
        for name in ("DJI_0001.JPG", "DJI_0002.JPG"):
            shutil.copy(hillside[0] / name, tmp_path / folder)
    assert run(tmp_path / "card", tmp_path / "out").frames_used == 4


def test_an_untied_frame_is_named_in_the_notes(hillside, tmp_path):
    assert "DJI_0001.JPG among them" in run(hillside[0] / "DJI_0001.JPG", tmp_path).notes[-1]

"""What the report says. tests/pages/ opens it in a browser."""

import json
import re
import shutil
from base64 import b64decode

import cv2
import numpy as np
import pytest
import shapely

from tests.archives import Wood, survey
from tests.conftest import SMALL_SURVEY
from tests.rasters import NORTH_M, WEST_M, read_layer, write_geotiff
from treescout.archive.report.frames import read_frames
from treescout.archive.report.inspection import inspect_survey
from treescout.archive.stores.opening import open_archive
from treescout.edge.images import decode_image, encode_jpeg
from treescout.simulation.flight import plan_shots
from treescout.workflows import InputError, Survey, report, run, simulate, sync

PATCH_M = 2.5


def inspected(archive):
    with open_archive(archive) as store:
        inspection = inspect_survey(store, read_frames(store))
    return inspection, {check.subject: check for check in inspection.checks}


def page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def colours_at(data, xy_m):
    """Of the mosaic, at places that are given from the page's own corner."""
    (mosaic,) = data["mosaics"]
    image, ((south, west), (north, east)) = decode_image(b64decode(mosaic["url"].split(",")[1])), mosaic["bounds"]
    columns, rows = ((xy_m - (west, north)) / (east - west, south - north) * image.shape[1::-1]).astype(int).T
    return cv2.blur(image, (round(PATCH_M * len(image) / (north - south)),) * 2)[rows, columns].astype(int)


def crown_centres_m(data):
    return data["outlines"]["step"] * np.reshape(data["outlines"]["steps"], (-1, 2)).cumsum(0).reshape(-1, 25, 2).mean(
        1
    )


def test_a_good_flight_need_not_be_flown_again(mapped):
    inspection, checks = inspected(mapped / "trees.gpkg")
    assert (inspection.level, list(checks)) == ("ok", ["Coverage", "Overlap", "Sharpness", "Skipped frames"])
    assert json.loads((mapped / "summary.json").read_text())["seconds"]["report"] > 0


def test_the_mosaic_has_each_crown_under_its_outline(mapped, park):
    data = page_data(mapped / "report.html")
    trees = read_layer(mapped)
    in_park_m = SMALL_SURVEY.grid.to_map(np.c_[trees["lon"], trees["lat"]]) - SMALL_SURVEY.grid.to_map(
        np.array([9.0, 45])
    )
    columns, rows = park.to_pixels(in_park_m).astype(int).T
    truth = cv2.blur(park.orthophoto(), (round(PATCH_M / park.gsd_m),) * 2)[rows, columns]
    assert np.median(np.abs(colours_at(data, crown_centres_m(data)) - truth)) < 12


def test_blur_and_skipped_frames_are_named(mapped, tmp_path):
    archive = shutil.copy(mapped / "trees.gpkg", tmp_path)

    def smear(store, frame):
        jpeg = encode_jpeg(cv2.blur(decode_image(frame.thumbnail(store)), (1, 7)), 80)
        store.query("UPDATE fact_thumbnails SET jpeg = ? WHERE frame_id = ?", [jpeg, frame.frame_id])

    with open_archive(archive) as store, store.transaction():
        smear(store, read_frames(store)[2])
        store.insert(
            "fact_skipped", [{"flight_id": 1, "name": "a.jpg", "reason": "too oblique: 45 degrees", "count": 2}]
        )
    inspection, checks = inspected(archive)
    assert (inspection.level, [frame.name for frame in inspection.blurred]) == ("warn", ["DJI_0003.JPG"])
    assert "too oblique (2)" in checks["Skipped frames"].finding
    with open_archive(archive) as store, store.transaction():
        for frame in read_frames(store)[3:]:
            smear(store, frame)
    assert inspected(archive)[0].verdict.startswith("Fly again")


def test_a_missing_strip_is_a_gap(tmp_path):
    simulate(
        tmp_path / "flight", Survey(size_m=(40, 130), height_m=30, overlap=0.5, image_px=(400, 300), trees_per_ha=0)
    )
    shots = plan_shots(Survey(size_m=(40, 130), height_m=30, overlap=0.5, image_px=(400, 300)))
    for shot in (shot for shot in shots if 45 < shot.truth.position_m[1] < 85):
        (tmp_path / "flight/images" / shot.name).unlink()
    run(tmp_path / "flight/images", tmp_path / "map")
    inspection, checks = inspected(tmp_path / "map/trees.gpkg")
    assert (checks["Coverage"].level, len(inspection.gaps_m)) == ("fail", 1)
    assert page_data(tmp_path / "map/report.html")["overlays"][0]["name"] == "gaps"


def test_an_orthomosaic_is_its_own_picture(park, tmp_path):
    picture = park.orthophoto()
    write_geotiff(tmp_path / "ortho.tif", picture, park.gsd_m, north=NORTH_M + park.size_m[1])
    run(tmp_path / "ortho.tif", tmp_path / "map")
    data = page_data(tmp_path / "map/report.html")
    centres_m = shapely.get_coordinates(shapely.centroid(read_layer(tmp_path / "map")["geometry"])) - (WEST_M, NORTH_M)
    columns, rows = park.to_pixels(centres_m).astype(int).T
    assert (
        np.median(
            np.abs(
                colours_at(data, crown_centres_m(data))
                - cv2.blur(picture, (round(PATCH_M / park.gsd_m),) * 2)[rows, columns]
            )
        )
        < 8
    )
    assert list(inspected(tmp_path / "map/trees.gpkg")[1]) == ["Coverage", "Skipped frames"]


def test_several_flights_in_either_store(archive, mapped, tmp_path):
    sync(mapped / "buffer.sqlite", archive)
    sync(survey(tmp_path, Wood.grown(50), ended=False), archive)
    data = page_data(path := report(archive, tmp_path / "all.html"))
    assert len(data["trees"]["tree_id"]) == len(read_layer(mapped)["tree_id"]) + 16
    assert min(data["pictures"]["places"][-16:]) >= 0
    assert len(data["mosaics"]) == 1
    text = path.read_text(encoding="utf-8")
    assert ("2 flights" in text, "has not ended" in text, "postgresql" in text, str(tmp_path) in text) == (
        True,
        True,
        False,
        False,
    )


def test_only_a_report_is_replaced(mapped, tmp_path):
    assert report(mapped, tmp_path) == report(mapped, tmp_path) == tmp_path / "report.html"
    (tmp_path / "report.html").write_text("my own")
    with pytest.raises(InputError, match="is not a TreeScout report"):
        report(mapped, tmp_path)
    assert (tmp_path / "report.html").read_text() == "my own"

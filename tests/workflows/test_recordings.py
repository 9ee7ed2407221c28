"""Video and stills that are placed by telemetry give the map that geotagged stills give."""

import shutil
from contextlib import closing
from datetime import timezone
from threading import Event

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.conftest import SMALL_SURVEY
from tests.crashes import records
from tests.flights import shared_trees
from tests.rasters import read_layer
from treescout.archive.poses import adjust_with_delay
from treescout.edge.buffer import Buffer
from treescout.edge.errors import StoppedError
from treescout.simulation.autopilot import START_S, write_tlog
from treescout.simulation.flight import plan_shots
from treescout.simulation.path import FlightPath
from treescout.simulation.render import render
from treescout.workflows import Config, InputError, run

LENS = {"field_of_view_deg": 71.6}


def lonlat(xy_m):
    grid = SMALL_SURVEY.grid
    return grid.to_lonlat(grid.to_map(np.array([SMALL_SURVEY.lon, SMALL_SURVEY.lat])) + xy_m[:2])


def write_srt(path, line, rate_hz):
    flight, cues = FlightPath(SMALL_SURVEY), []
    for number in range(int(flight.length_s * rate_hz) + 1):
        gps_m = flight.at(number / rate_hz).gps_m
        start, end = (f"00:00:{each / rate_hz:06.3f}".replace(".", ",") for each in (number, number + 1))
        cues.append(f"{number + 1}\n{start} --> {end}\n{line.format(*lonlat(gps_m), gps_m[2])}\n")
    path.write_text("\n".join(cues))


def test_a_video_with_its_log_resumes_to_the_trees_of_the_stills(filmed, mapped, tmp_path):
    video, config = filmed / "video", filmed / "video/config.yaml"
    summary, stop = run(video, tmp_path / "whole", config=config), Event()
    assert shared_trees(tmp_path / "whole", mapped) >= 0.9
    assert summary.frames_read == int(FlightPath(SMALL_SURVEY).length_s * SMALL_SURVEY.video_hz)
    assert read_layer(tmp_path / "whole", "frames")["frame"][0].startswith("flight.mp4#")

    with pytest.raises(StoppedError):
        run(video, tmp_path / "parts", config=config, stop=stop, progress=lambda _, done, __: done > 170 and stop.set())
    assert 0 < len(records(tmp_path / "parts/buffer.sqlite")) < summary.frames_used
    assert run(video, tmp_path / "parts", config=config).frames_read == summary.frames_read
    assert records(tmp_path / "parts/buffer.sqlite") == records(tmp_path / "whole/buffer.sqlite")


def test_a_wrong_delay_is_measured_and_taken_out(filmed, mapped, tmp_path):
    run(filmed / "video", tmp_path, config=Config(camera=LENS | {"video_start_s": 0.5}))
    with closing(Buffer(tmp_path / "buffer.sqlite")) as buffer:
        assert adjust_with_delay(buffer.fixes(), list(buffer.links()))[1] == pytest.approx(0.5, abs=0.06)
    assert shared_trees(tmp_path, mapped) >= 0.9


@pytest.mark.parametrize(
    ("line", "rate_hz", "heights"),
    [
        ("[focal_len : 240] [latitude : {1:.6f}] [longtitude : {0:.6f}] [altitude: {2:.3f}]", 10, True),
        ("GPS({0:.4f},{1:.4f},16) BAROMETER:{2:.1f}", 1, False),
    ],
)
def test_a_card_with_subtitles_needs_no_settings(filmed, mapped, tmp_path, line, rate_hz, heights):
    card = tmp_path / "DCIM"
    card.mkdir()
    for name in ("DJI_0001.MP4", "DJI_0002.MP4"):
        shutil.copy(filmed / "video/flight.mp4", card / name)
    (card / "DJI_0003.MP4").write_bytes((card / "DJI_0001.MP4").read_bytes()[:100_000])
    write_srt(card / "DJI_0001.SRT", line, rate_hz)
    summary = run(card, tmp_path / "out")
    assert shared_trees(tmp_path / "out", mapped, within_m=2 if heights else 5) >= 0.8
    assert np.isfinite(read_layer(tmp_path / "out")["height_m"]).any() == heights
    reasons = {each.frame: each.reason for each in summary.skipped}
    assert "no telemetry" in reasons["DJI_0002.MP4"]
    assert "not a video" in reasons["DJI_0003.MP4"]


def test_a_video_that_looks_ahead_is_refused_though_its_subtitles_have_no_angles(filmed, park, tmp_path):
    from dataclasses import replace

    from treescout.edge.camera import camera_rotation
    from treescout.simulation.recording import write_video

    path, ahead = FlightPath(SMALL_SURVEY), camera_rotation(90, -40, 0)
    views = (replace(path.view(7 + number / 2), rotation=ahead) for number in range(12))
    images = [render(park, view, 4) for view in views]
    write_video(tmp_path / "clip.mp4", images[:1] * 14 + images, 2, lambda done: None)
    write_srt(
        tmp_path / "clip.srt", "[focal_len: 24.00] [latitude: {1:.6f}] [longitude: {0:.6f}] [rel_alt: {2:.1f}]", 2
    )
    with pytest.raises(InputError, match="too oblique: its pictures look about"):
        run(tmp_path / "clip.mp4", tmp_path / "out", config=Config(keyframes={"overlap": 0.92}))


def test_a_video_and_a_longer_log_are_not_guessed_together(filmed, tmp_path):
    from treescout.simulation.autopilot import telemetry

    write_tlog(tmp_path / "long.tlog", telemetry(FlightPath(SMALL_SURVEY.model_copy(update={"wait_s": 30}))))
    video, log = filmed / "video/flight.mp4", tmp_path / "long.tlog"
    with pytest.raises(InputError, match="field_of_view_deg"):
        run(video, tmp_path / "out", telemetry=log)
    with pytest.raises(InputError, match=r"camera\.video_start_s.*lifts off (29|30)\.\d s"):
        run(video, tmp_path / "out", telemetry=log, config=Config(camera=LENS))


@pytest.fixture
def untagged(flight, tmp_path):
    """The stills as a camera without a GPS takes them."""
    (tmp_path / "card").mkdir()
    for path in (flight / "images").iterdir():
        with Image.open(path) as image:
            exif = image.getexif()
            del exif[IFD.GPSInfo]
            image.save(tmp_path / "card" / path.name, exif=exif, quality="keep", xmp=b"")
    return tmp_path / "card"


def test_stills_with_a_table_among_them(untagged, mapped, tmp_path):
    rows = [(shot.name, *lonlat(shot.tagged_m), shot.tagged_m[2]) for shot in plan_shots(SMALL_SURVEY)]
    text = "\n".join(";".join(map(str, row)) for row in [("Image", "Lon", "Lat", "Alt"), *rows[:-1]])
    (untagged / "positions.csv").write_text(text)
    summary = run(untagged, tmp_path / "out")
    assert [each.reason for each in summary.skipped] == ["no row for it in positions.csv"]
    assert shared_trees(tmp_path / "out", mapped) >= 0.9


def test_stills_with_a_log_of_their_triggers(untagged, mapped, tmp_path):
    messages = [(0, mavlink.MAVLink_global_position_int_message(1, 0, 0, 0, 0, 0, 0, 0, 0))]
    for shot in plan_shots(SMALL_SURVEY):
        time_s = shot.time.replace(tzinfo=timezone.utc).timestamp() - START_S + 100
        lon, lat = np.rint(1e7 * lonlat(shot.tagged_m)).astype(int).tolist()
        pose = lat, lon, shot.tagged_m[2] + 120, shot.tagged_m[2], 0, 0, shot.tagged_yaw_deg
        messages.append((time_s, mavlink.MAVLink_camera_feedback_message(round(1e6 * time_s), 0, 0, 0, *pose, 0, 0)))
    write_tlog(tmp_path / "flight.tlog", messages)
    assert not run(untagged, tmp_path / "out", telemetry=tmp_path / "flight.tlog").skipped
    assert shared_trees(tmp_path / "out", mapped) >= 0.9

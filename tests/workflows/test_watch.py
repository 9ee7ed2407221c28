import json
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from PIL import Image
from PIL.ExifTags import IFD
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.bench import free_port, running, status, wait_until
from tests.crashes import records
from tests.flights import shared_trees
from tests.rasters import read_layer
from treescout.edge.telemetry import triggers
from treescout.workflows import Config, InputError, run, sync


def test_a_folder_that_fills_slowly_gives_the_same_map(flight, mapped, tmp_path):
    card, out, stop = tmp_path / "card", tmp_path / "out", Event()
    card.mkdir()
    stills = sorted((flight / "images").iterdir())
    with ThreadPoolExecutor(1) as pool:
        try:
            watching = pool.submit(run, card, out, watch=True, stop=stop)
            wait_until(lambda: status(out))
            for number, still in enumerate(stills):
                content = still.read_bytes()
                if number < 3:  # empty, half written, and half written into room made for all of it
                    part = content[: number and len(content) // 2].ljust(len(content) * (number == 2), b"\0")
                    (card / still.name).write_bytes(part)
                    time.sleep(0.8)
                (card / still.name).write_bytes(content)
                wait_until(lambda n=number: n >= 3 or status(out)["frames_used"] > n)
            (card / "last.jpg").write_bytes(content[:1000])
        finally:
            stop.set()
    summary = watching.result()
    assert (summary.frames_used, summary.skipped) == (len(stills), [])
    assert "last.jpg" in summary.notes[0]
    assert records(out / "buffer.sqlite") == records(mapped / "buffer.sqlite")


def test_a_name_that_is_used_again_is_another_still(flight, tmp_path):
    card, out, stop = tmp_path / "card", tmp_path / "out", Event()
    card.mkdir()
    with ThreadPoolExecutor(1) as pool:
        try:
            watching = pool.submit(run, None, out, config=Config(source=str(card), watch=True), stop=stop)
            for count, still in enumerate(sorted((flight / "images").iterdir())[:2], 1):
                shutil.copyfile(still, card / "last.jpg")
                wait_until(lambda n=count: status(out).get("frames_used") == n)
        finally:
            stop.set()
    watching.result()
    assert list(read_layer(out, "frames")["frame"]) == ["last.jpg", "last.jpg#2"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_on_board_a_restart_goes_on_with_the_same_flight(flight, mapped, tmp_path):
    card, out, stills = tmp_path / "card", tmp_path / "out", sorted((flight / "images").iterdir())
    card.mkdir()
    for count in (5, len(stills)):
        for still in stills[:count]:
            shutil.copy(still, card)
        with running("run", card, "--out", out, "--watch", "--buffer-only") as process:
            wait_until(lambda n=count: status(out).get("frames_used") == n)
            with pytest.raises(InputError, match="another run is writing"):
                run(card, out, watch=True)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        assert {path.name for path in out.iterdir()} == {".lock", "buffer.sqlite", "summary.json"}
        assert json.loads((out / "summary.json").read_text())["frames_used"] == count
    sync(out, out / "trees.gpkg")
    assert shared_trees(out, mapped, within_m=1e-6) == 1


def test_a_still_without_a_position_is_placed_at_its_trigger(flight, tmp_path, monkeypatch):
    card, out, port = tmp_path / "card", tmp_path / "out", free_port()
    card.mkdir()
    config = Config(mavlink={"endpoint": f"udpin:127.0.0.1:{port}"}, service={"end_after_s": 1})
    monkeypatch.setattr(triggers, "MAX_TRANSFER_S", 3)
    radio, stop = mavutil.mavudp(f"127.0.0.1:{port}", input=False), Event()
    autopilot = mavlink.MAVLink(radio, 1, 1)

    def say_where():
        autopilot.global_position_int_send(0, 450_000_000, 90_000_000, 190_000, 70_000, 0, 0, 0, 0)
        return status(out).get("mavlink")

    with ThreadPoolExecutor(1) as pool, Image.open(flight / "images/DJI_0001.JPG") as image:
        try:
            watching = pool.submit(run, card, out, watch=True, config=config, stop=stop)
            wait_until(say_where)
            wait_until(lambda since=time.monotonic(): say_where() and time.monotonic() > since + 3)  # noqa: B008
            time.sleep(0.2)
            autopilot.camera_feedback_send(0, 0, 0, 0, 460_000_000, 90_000_000, 190, 70, 0, 0, 90, 0, 0)
            time.sleep(0.2)
            del image.getexif()[IFD.GPSInfo]
            image.save(card / "a.jpg", exif=image.getexif(), xmp=b"")
            assert watching.result(90).frames_used == 1
        finally:
            stop.set()
            radio.close()
    assert read_layer(out)["lat"] == pytest.approx(46, abs=1e-3)

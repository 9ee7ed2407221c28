"""The simulator, flown in real time through a real RTSP server and real MAVLink."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.bench import Radio, RtspServer, free_port, running, status, wait_until
from tests.flights import shared_trees
from treescout.workflows import InputError, run, simulate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and sockets")


def write_config(filmed, folder, source, endpoint):
    config = yaml.safe_load((filmed / "video/config.yaml").read_text())
    config |= {"source": source, "mavlink": {"endpoint": endpoint, "status_every_s": 2}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def fly_with_dropouts(filmed, out, server, radio):
    """The stream fails on the first strip, and the telemetry on the last. False if the stream came back too late."""
    with ThreadPoolExecutor(1) as pool:
        wait_until(lambda: status(out))
        playing = pool.submit(simulate, filmed, play=True, stream=server.url, mavlink=radio.aircraft)
        wait_until(lambda: status(out)["frames_used"] >= 3)
        server.restart()
        wait_until(lambda: status(out)["frames_used"] >= 8 or playing.done())
        if playing.done():
            return False
        radio.on = False
        wait_until(lambda: status(out)["state"] == "stale pose")
        radio.on = True
        before = status(out)["frames_used"]
        playing.result()
    assert status(out)["frames_used"] > before
    return True


@pytest.mark.parametrize("reader", ["ffmpeg", "gstreamer"])
def test_a_live_flight_with_dropouts_gives_the_trees_of_its_stills(filmed, mapped, tmp_path_factory, reader):
    """It may fly three times, since on a busy machine the dropouts last longer, and two trees of 28 are over 5%.

    A back end that hangs is also replaced only after `HUNG_S`, which is the rest of so short a flight.
    """
    assert any(share_of_a_flight(filmed, mapped, tmp_path_factory.mktemp(reader), reader) >= 0.95 for _ in range(3))


def share_of_a_flight(filmed, mapped, tmp_path, reader):
    """Of the stills' trees. All else must hold in every flight."""
    python, out = sys.executable, tmp_path / "out"
    with RtspServer(tmp_path) as server, Radio() as radio:
        source = server.url
        if reader == "gstreamer":
            python = os.environ.get("TREESCOUT_GSTREAMER_PYTHON") or pytest.skip("needs TREESCOUT_GSTREAMER_PYTHON")
            source = f"rtspsrc location={source} protocols=tcp latency=0 ! rtph264depay ! h264parse ! avdec_h264"
        config = write_config(filmed, tmp_path, source, radio.endpoint)
        with running("run", "--out", out, "--config", config, python=python, stderr=subprocess.PIPE) as process:
            if not fly_with_dropouts(filmed, out, server, radio):
                return 0
            process.send_signal(signal.SIGTERM)
            messages = process.communicate(timeout=90)[1]
            assert process.returncode == 0, messages

    summary = json.loads((out / "summary.json").read_text())
    print(summary["trees"], "trees live;", f"{shared_trees(out, mapped):.1%} shared with the stills", summary["live"])
    assert messages.count("Receiving 1000 x 750") >= 2
    assert summary["live"]["skipped"]["stale pose"] > 0
    assert {path.name for path in out.iterdir()} == {
        ".lock",
        "buffer.sqlite",
        "summary.json",
        "trees.gpkg",
        "report.html",
    }

    sent = mavlink.MAVLink(None).parse_buffer(radio.sent_back)
    commands = [each for each in sent if each.get_type() not in ("HEARTBEAT", "STATUSTEXT")]  # only if rates dip
    assert {(each.get_type(), each.command) for each in commands} <= {
        ("COMMAND_LONG", mavlink.MAV_CMD_SET_MESSAGE_INTERVAL)
    }
    assert {each.type for each in sent if each.get_type() == "HEARTBEAT"} == {mavlink.MAV_TYPE_ONBOARD_CONTROLLER}
    assert " trees " in [each.text for each in sent if each.get_type() == "STATUSTEXT"][-1]
    return shared_trees(out, mapped)


def test_an_idle_boot_feeds_the_watchdog_keeps_its_password_and_leaves_nothing(tmp_path):
    config = {
        "source": f"rtsp://pilot:hunter2@127.0.0.1:{free_port(socket.SOCK_STREAM)}/camera",
        "camera": {"field_of_view_deg": 70},
        "mavlink": {"endpoint": f"udpin:127.0.0.1:{free_port()}"},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    out, notify = tmp_path / "out", f"treescout-{os.getpid()}"
    options = {"env": os.environ | {"NOTIFY_SOCKET": f"@{notify}"}, "stderr": subprocess.PIPE}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{notify}")
        systemd.settimeout(90)
        with running("run", "--out", out, "--config", tmp_path / "config.yaml", "--buffer-only", **options) as process:
            for _ in range(2):
                assert {"READY=1", "WATCHDOG=1"} <= set(systemd.recv(1024).decode().split())
            assert (status(out)["camera"], status(out)["mavlink"], status(out)["trees"]) == (False, False, 0)
            assert not any(b"hunter2" in path.read_bytes() for path in out.glob("[!.]*"))
            process.send_signal(signal.SIGTERM)
            messages = process.communicate(timeout=30)[1]
    assert process.returncode == 0
    assert "No picture from rtsp://***@127.0.0.1" in messages
    assert "hunter2" not in messages
    assert [path.name for path in out.iterdir()] == [".lock"]


def test_a_live_camera_has_no_default_endpoint_or_lens(tmp_path):
    (tmp_path / "config.yaml").write_text("mavlink: {endpoint: /dev/absent}")
    with pytest.raises(InputError, match=r"mavlink\.endpoint"):
        run("/dev/video99", tmp_path / "out")
    with pytest.raises(InputError, match=r"camera\.field_of_view_deg"):
        run("/dev/video99", tmp_path / "out", config=tmp_path / "config.yaml")
    assert not (tmp_path / "out").exists()

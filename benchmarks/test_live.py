"""1080p at 30 frames a second, through a real RTSP server, in real time. Filming it takes some minutes, once."""

import copy
import json
import math
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.inputs import FILMED
from tests.bench import RtspServer, free_port, running, status, wait_until

av = pytest.importorskip("av")
pytestmark = [pytest.mark.usefixtures("timed"), pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

LAP_FROM_S = 13  # when the first strip begins


def lengthen(film, folder, minutes):
    """The strips again and again, each time from where the last ended, so that the ground is always new."""
    from treescout.simulation.autopilot import telemetry, write_tlog
    from treescout.simulation.path import FlightPath

    path = FlightPath(FILMED)
    lap_s = math.floor(path.length_s) - 1 - LAP_FROM_S
    laps = range(math.ceil((60 * minutes - LAP_FROM_S) / lap_s))

    def on_lap(lap, time_s):
        return (LAP_FROM_S if lap else 0) <= time_s < LAP_FROM_S + lap_s

    (folder / "video").mkdir(parents=True)
    (folder / "truth.geojson").write_bytes((film / "truth.geojson").read_bytes())
    with av.open(folder / "video/flight.mp4", "w") as long, av.open(film / "video/flight.mp4") as short:
        stream = long.add_stream_from_template(short.streams.video[0])
        for lap in laps:
            short.seek(0)
            for packet in short.demux():
                if packet.size and on_lap(lap, packet.pts * packet.time_base):
                    packet.pts = packet.dts = packet.pts + int(lap * lap_s / packet.time_base)
                    packet.stream = stream
                    long.mux(packet)

    messages = list(telemetry(path))
    places = {time_s: np.array([each.lat, each.lon]) for time_s, each in messages if hasattr(each, "relative_alt")}
    step = places[LAP_FROM_S + lap_s] - places[LAP_FROM_S]

    def moved(message, lap):
        message = copy.copy(message)
        shifts = {"lat": step[0], "lon": step[1], "time_boot_ms": 1e3 * lap_s, "time_unix_usec": 1e6 * lap_s}
        for field in shifts.keys() & message.get_fieldnames():
            setattr(message, field, getattr(message, field) + int(lap * shifts[field]))
        return message

    timed = ((at + lap * lap_s, moved(each, lap)) for lap in laps for at, each in messages if on_lap(lap, at))
    write_tlog(folder / "video/flight.tlog", timed)


def memory_mb(process, which):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(which))


def fly(flight, config, folder):
    """The last status, the resident memory each second, and its peak."""
    port, out, resident_mb = free_port(), folder / "out", []
    with RtspServer(folder) as server:
        (folder / "live.yaml").write_text(config.read_text().replace("15550", str(port)))
        with running("run", server.url, "--out", out, "--config", folder / "live.yaml", "--buffer-only") as process:
            wait_until(lambda: status(out))
            addresses = f"--stream={server.url}", f"--mavlink=udpout:127.0.0.1:{port}"
            with running("simulate", "--out", flight, "--play", *addresses) as player:
                while player.poll() is None:
                    time.sleep(1)
                    resident_mb.append(memory_mb(process, "VmRSS"))
            peak_mb = memory_mb(process, "VmHWM")
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
    return json.loads((out / "summary.json").read_text())["live"], resident_mb, peak_mb


@pytest.mark.parametrize("minutes", [3, 30], ids=["short", "long"])
def test_live(benchmark, film, tmp_path, minutes):
    lengthen(film, tmp_path / "flight", minutes)
    last, resident_mb, peak_mb = benchmark.pedantic(fly, (tmp_path / "flight", film / "video/config.yaml", tmp_path))
    sixths_mb = [round(np.median(part)) for part in np.array_split(resident_mb, 6)]
    print(f"{last}; peak {peak_mb:.0f} MB; by sixths {sixths_mb}")
    assert last["frames_read"] > (60 * minutes - 3) * FILMED.video_hz
    assert last["drops"] == 0
    assert last["lag_p95_s"] < 0.5
    assert peak_mb < 600
    assert sixths_mb[-1] < 1.1 * sixths_mb[1] or minutes < 30

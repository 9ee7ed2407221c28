"""Time a frame and peak memory, from 200 frames to 2,000. Rendering them takes about ten minutes."""

import json
import os
import subprocess
import sys

import pytest

from treescout.workflows import Survey, simulate

SIZES_M = {200: (235, 265), 2000: (690, 895)}


def long_survey(frames):
    return Survey(
        seed=frames, size_m=SIZES_M[frames], overlap=0.8, gps_noise_m=1.5, yaw_noise_deg=3, image_px=(800, 600)
    )


def cost(images, out):
    """Milliseconds a frame, landing included, and peak megabytes, of `treescout run` in a process of its own."""
    script = "from treescout.cli.main import main; main()"
    process = subprocess.Popen(
        [sys.executable, "-c", script, "run", images, "--out", out, "--engine=openvino", "--precision=int8"]
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    summary = json.loads((out / "summary.json").read_text())
    seconds, frames = summary["seconds"], summary["frames_used"]
    print(f"{frames} frames: {seconds}, {usage.ru_maxrss / 1024:.0f} MB")
    return 1000 * (seconds["loop"] + seconds["sync"]) / frames, usage.ru_maxrss / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's units")
@pytest.mark.usefixtures("timed")
def test_cost_stays_flat(benchmark, tmp_path):
    for frames in SIZES_M:
        simulate(tmp_path / f"flight{frames}", long_survey(frames))
    short = cost(tmp_path / "flight200/images", tmp_path / "map200")
    long = benchmark.pedantic(cost, (tmp_path / "flight2000/images", tmp_path / "map2000"))
    assert long[0] < 1.25 * short[0]
    assert long[1] < 1.25 * short[1]

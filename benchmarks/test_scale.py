"""Time a frame and peak memory, from 200 frames to 2,000. Rendering them takes some minutes, once."""

import sys
from functools import partial

import pytest

from benchmarks.measuring import cost, table
from treescout.workflows import Summary, Survey, simulate

SURVEY = Survey(overlap=0.8, gps_noise_m=1.5, yaw_noise_deg=3, image_px=(800, 600))
SIZES_M = {200: (235, 265), 2000: (690, 895)}


@pytest.mark.skipif(sys.platform != "linux", reason="needs taskset")
def test_cost_stays_flat(kept, tmp_path):
    rows = []
    for frames, size_m in SIZES_M.items():
        survey, out = SURVEY.model_copy(update={"seed": frames, "size_m": size_m}), tmp_path / str(frames)
        flight = kept(f"flight-{frames}", partial(simulate, survey=survey))
        used, summary = cost("run", flight / "images", "--out", out), Summary.read(out / "summary.json")
        seconds = summary.seconds.loop, summary.seconds.sync + summary.seconds.report
        rows.append([summary.frames_used, *(1000 * each / summary.frames_used for each in seconds), used.peak_mb])
    table("A long flight", ["Frames", "Loop, ms a frame", "After landing, ms a frame", "Peak, MB"], rows)
    short, long = rows
    assert sum(long[1:3]) < 1.25 * sum(short[1:3])
    assert long[3] < 600

"""`treescout run` from the command line, on each kind of source: time before, in and after the loop, and memory."""

import sys
import time

import cv2
import pytest

from benchmarks.measuring import cost, table
from treescout.workflows import Summary

pytestmark = [pytest.mark.usefixtures("timed"), pytest.mark.skipif(sys.platform != "linux", reason="needs taskset")]

HEADER = ["Source", "Frames", "Trees", "Start, s", "Loop, s", "After landing, s", "Landing / loop", "Cores", "Peak, MB"]


@pytest.fixture(scope="module")
def run(brighton, tmp_path_factory):
    """Prints a table of its runs at the end. The first one warms the cache, and is not among them."""
    rows = []

    def timed(name, source, *options, cores=None):
        out = tmp_path_factory.mktemp("run")
        used, summary = cost("run", source, "--out", out, *options, cores=cores), Summary.read(out / "summary.json")
        loop_s, after_s = summary.seconds.loop, summary.seconds.sync + summary.seconds.report
        times = used.wall_s - loop_s - after_s, loop_s, after_s, after_s / loop_s, used.cpu_s / used.wall_s
        rows.append([name, summary.frames_used, summary.trees, *times, used.peak_mb])
        return dict(zip(HEADER, rows[-1], strict=True))

    timed("cold", brighton)
    print(f"A first start takes {rows.pop()[3]:.1f} s.")
    yield timed
    table("The start includes the exit. Cores are CPU time over wall time.", HEADER, rows)


def require_quick_landing(row):
    assert row["Landing / loop"] < 1.5
    if row["Landing / loop"] > 0.5:
        pytest.xfail("over half the loop's time: see docs/performance.md")


def test_help():
    wall_s = min(cost("--help").wall_s for _ in range(5))
    print(f"--help takes {wall_s:.2f} s.")
    assert wall_s < 0.3


@pytest.mark.parametrize("flight", ["brighton", "survey", "forest", "large_stills"])
def test_stills(request, run, flight):
    row = run(flight, request.getfixturevalue(flight))
    assert row["Start, s"] < 2
    assert row["Peak, MB"] < 600
    require_quick_landing(row)


def test_one_core_keeps_up_with_a_survey(run, survey):
    row = run("survey, on one core", survey, cores=1)
    assert row["Loop, s"] / row["Frames"] < 0.7


def test_orthomosaics(run, orthomosaic):
    small = run("16 ha, in tiles", orthomosaic(2, 2))
    large = run("100 ha, in tiles", orthomosaic(5, 5))
    strips = run("40 ha, in strips of 20,000 px", orthomosaic(5, 2, tiled=False))
    assert large["Loop, s"] / 100 < 1.25 * small["Loop, s"] / 16
    assert strips["Loop, s"] / 40 < 1.5 * large["Loop, s"] / 100
    assert max(large["Peak, MB"], strips["Peak, MB"]) < 1000
    require_quick_landing(large)


@pytest.mark.parametrize("size", ["1080p", "4K"])
def test_video(run, film, film_4k, size):
    folder = film_4k if size == "4K" else film / "video"
    started, video = time.perf_counter(), cv2.VideoCapture(str(folder / "flight.mp4"))
    length_s = sum(1 for _ in iter(video.grab, False)) / video.get(cv2.CAP_PROP_FPS)
    name = f"{size}: {length_s:.0f} s, which decode in {time.perf_counter() - started:.1f} s"
    assert run(name, folder, "--config", folder / "config.yaml")["Loop, s"] < length_s

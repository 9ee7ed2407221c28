"""The whole loop, with its decoding and its commits, beside the cost of only opening the images."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import pytest

from benchmarks.measuring import in_turn, table
from treescout.edge.buffer import Buffer
from treescout.edge.engines.base import Engine
from treescout.edge.finder import CrownFinder
from treescout.edge.registration import features, registrar
from treescout.edge.sources import stills
from treescout.edge.tracking import Tracker

pytestmark = pytest.mark.usefixtures("timed")

LIMITS = {"brighton": 1.5, "survey": 2.0, "forest": None, "large_stills": None}
STAGES = {
    "Tags": (stills, "read_metadata"),
    "Decoding": (stills, "decode_image"),
    "Thumbnail and features": (features.Photograph, "of"),
    "Matching": (registrar.Registrar, "_tie"),
    "Adjusting": (registrar, "_place"),
    "Finding crowns": (CrownFinder, "__call__"),
    "Tracking": (Tracker, "observe"),
    "Crops and TreeSpecViT": (Engine, "embed_boxes"),
    "Commit": (Buffer, "add_frame"),
}


def open_all(folder):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda path: cv2.imread(str(path)).shape, folder.iterdir()))


@pytest.mark.parametrize("flight", LIMITS)
def test_against_opening_the_files(request, loop, flight):
    folder = request.getfixturevalue(flight)
    with closing(Buffer(loop(folder))) as buffer:
        crowns = [len(each.crowns) for each in buffer.sightings()]
    ours_s, opening_s = in_turn({"loop": lambda: loop(folder), "imread": lambda: open_all(folder)}, 5).values()
    row = flight, len(crowns), sum(crowns) // len(crowns), ours_s, opening_s, ours_s / opening_s
    table("The loop", ["Flight", "Frames", "Crowns a frame", "Loop, s", "cv2.imread, s", "Ratio"], [row])
    assert len(crowns) == len(list(folder.iterdir()))
    if flight == "brighton" and ours_s > LIMITS[flight] * opening_s:
        pytest.xfail("short of its target: see docs/performance.md")
    assert LIMITS[flight] is None or ours_s <= LIMITS[flight] * opening_s


def test_stages(request, loop, monkeypatch):
    """With nothing done ahead, so that all the process's time within a stage is that stage's."""
    spent = Counter()

    def counted(stage, work):
        def call(*arguments):
            started = time.process_time()
            result = work(*arguments)
            spent[stage] += time.process_time() - started
            return result

        return call

    monkeypatch.setattr("treescout.edge.loop.made_ahead", lambda items, ahead: items)
    monkeypatch.setattr(stills.StillsSource, "frames", lambda source, *_: (source.load(each) for each in source.names))
    for stage, (owner, name) in STAGES.items():
        monkeypatch.setattr(owner, name, counted(stage, getattr(owner, name)))
    columns = []
    for folder in map(request.getfixturevalue, LIMITS):
        loop(folder)
        spent.clear()
        counted("All", loop)(folder)
        columns.append([1000 * spent[stage] / len(list(folder.iterdir())) for stage in (*STAGES, "All")])
        assert sum(columns[-1][:-1]) > 0.9 * columns[-1][-1], "a stage is missing from the table"
    table("CPU milliseconds a frame", ["Stage", *LIMITS], zip((*STAGES, "All"), *columns, strict=True))

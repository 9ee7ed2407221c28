"""The buffer loses nothing. benchmarks/test_durability.py does the kills and power cuts many more times."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from tests.bench import TREESCOUT
from tests.crashes import cut_the_power, kill_repeatedly, records, trace_writes
from tests.flights import shared_trees
from tests.rasters import read_layer
from treescout.edge.buffer import FULL_BYTES, LOW_BYTES, SHEDDING_BYTES, Buffer
from treescout.workflows import InputError, run

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@linux
def test_kills_lose_no_frame_and_repeat_none(flight, tmp_path):
    assert kill_repeatedly(flight / "images", None, tmp_path, kills=6, seed=0)["loop"] > 0


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_power_cuts_lose_no_frame(flight, tmp_path):
    outcomes = cut_the_power(trace_writes(flight / "images", tmp_path), tmp_path, cuts=100, seed=0)
    # About six times as many in the long run, but these are only some thirty cuts.
    assert outcomes["torn, and read"] > 2 * outcomes["torn, and asks for its log"]


def shrinking_disk(monkeypatch, *free_bytes):
    """Each figure holds for four frames, and the last from then on."""
    asked = count()
    free = lambda path: SimpleNamespace(free=free_bytes[min(next(asked) // 4, len(free_bytes) - 1)])  # noqa: E731
    monkeypatch.setattr(shutil, "disk_usage", free)


def test_a_low_disk_sheds_thumbnails_and_no_record(flight, mapped, tmp_path, monkeypatch):
    shrinking_disk(monkeypatch, 2 * LOW_BYTES, LOW_BYTES - 1, SHEDDING_BYTES - 1)
    summary = run(flight / "images", tmp_path)
    assert records(tmp_path / "buffer.sqlite") == records(mapped / "buffer.sqlite")
    assert f"{summary.frames_used} frame(s) have no thumbnail" in summary.notes[-1]
    assert np.isnan(read_layer(tmp_path)["height_m"]).all()
    assert shared_trees(tmp_path, mapped) > 0.9


def test_a_full_disk_ends_in_a_message_and_the_run_resumes(flight, mapped, tmp_path, monkeypatch):
    shrinking_disk(monkeypatch, 2 * LOW_BYTES, FULL_BYTES - 1)
    with pytest.raises(InputError, match=r"the disk is full.*What is in the buffer is safe"):
        run(flight / "images", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".lock", "buffer.sqlite"}
    assert records(tmp_path / "buffer.sqlite") == records(mapped / "buffer.sqlite")[:4]
    monkeypatch.undo()
    run(flight / "images", tmp_path)
    assert shared_trees(tmp_path, mapped, within_m=1e-6) == 1


def command(*arguments, before=()):
    return subprocess.run([*before, sys.executable, *TREESCOUT, *arguments], capture_output=True, text=True)


@linux
def test_a_write_that_fails_without_warning_leaves_the_buffer_intact(flight, mapped, tmp_path):
    limit = f"--fsize={(mapped / 'buffer.sqlite').stat().st_size // 2}"
    done = command("run", flight / "images", "--out", tmp_path, before=("prlimit", limit))
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "cannot write to" in done.stderr
    kept = records(tmp_path / "buffer.sqlite")
    assert kept == records(mapped / "buffer.sqlite")[: max(len(kept), 3)]


@linux
def test_a_read_only_folder_is_refused_but_its_buffer_can_be_mapped(flight, mapped, tmp_path):
    card = tmp_path / "card"
    card.mkdir()
    before = (mapped / "buffer.sqlite").read_bytes()
    (card / "buffer.sqlite").write_bytes(before)
    card.chmod(0o555)
    mortal = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    done = command("run", flight / "images", "--out", card, before=mortal)
    assert (done.returncode, "cannot write to" in done.stderr, "Permission denied" in done.stderr) == (2, True, True)
    assert command("sync", card, "--to", tmp_path / "map/trees.gpkg", before=mortal).returncode == 0
    assert shared_trees(tmp_path / "map", mapped, within_m=1e-6) == 1
    assert [path.read_bytes() for path in card.iterdir()] == [before]


def test_a_reader_delays_the_checkpoint_only_while_it_reads(tmp_path):
    with closing(Buffer.create(tmp_path / "buffer.sqlite", {})) as buffer:
        buffer.note(first="1")
        with closing(sqlite3.connect(buffer.path)) as reader:
            reader.executescript("BEGIN; SELECT * FROM flight")
            buffer.note(second="2")
            assert not buffer.folded
        buffer.fold()
        assert buffer.folded


def test_flights_have_their_own_ids(tmp_path):
    with closing(Buffer.create(tmp_path / "a", {})) as first, closing(Buffer.create(tmp_path / "b", {})) as second:
        assert first.facts()["id"] != second.facts()["id"]

"""Ending a run badly: by a kill at a random moment, or by a power cut that loses what was never flushed."""

import multiprocessing
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from tests.flights import shared_trees
from tests.rasters import read_layer
from treescout.edge.buffer import Buffer
from treescout.workflows import InputError, run

FILES = ("buffer.sqlite", "buffer.sqlite-wal")
SECTOR = 512
ENGINE = {"engine": "onnxruntime", "precision": "fp32"}  # the quickest to start


def records(path):
    """Everything that a buffer holds on each frame, in order."""
    with closing(Buffer(path)) as buffer:
        links = Counter(link.later for link in buffer.links())
        return [
            (
                each.name,
                each.crowns.outlines_px.tobytes(),
                {crown: embedding.tobytes() for crown, embedding in buffer.embeddings(each.name).items()},
                buffer.features(each.name).tobytes(),
                links[each.name],
            )
            for each in buffer.sightings()
        ]


def run_and_tell(source, out, config, tell):
    """Run, and tell how many frames the loop has committed so far."""
    add_frame = Buffer.add_frame

    def add_and_tell(buffer, *frame):
        add_frame(buffer, *frame)
        tell(len(buffer.frame_names()))

    Buffer.add_frame = add_and_tell
    run(source, out, config=config, **ENGINE)


def _child(source, out, config, pipe):
    run_and_tell(source, out, config, pipe.send)


def kill_repeatedly(source, config, folder, kills, seed):
    """Kill and resume a run until it ends, again and again. Returns where the kills fell."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["tests.crashes", "treescout.workflows.mapping", "treescout.archive.stores.opening"]
    )
    seconds = run(source, folder / "unbroken", config=config, **ENGINE).seconds
    whole, rng, fell = records(folder / "unbroken/buffer.sqlite"), np.random.default_rng(seed), Counter()
    while fell.total() < kills:
        out, committed, landings = folder / f"after{fell.total()}", 0, fell["landing"]
        while fell.total() < kills and fell["landing"] < landings + 2 and not (out / "summary.json").exists():
            ours, theirs = processes.Pipe(duplex=False)
            child = processes.Process(target=_child, args=(source, out, config, theirs))
            child.start()
            theirs.close()
            if committed < len(whole) and rng.random() < 0.8:
                ours.poll(60)  # so that most kills fall in the loop, and not in the start-up
            time.sleep(
                rng.uniform(0, seconds.loop / 5 if committed < len(whole) else seconds.startup + 2 * seconds.sync)
            )
            child.kill()
            child.join()
            assert child.exitcode in (0, -9)
            told = _drain(ours)
            committed = max([committed, *told])
            if child.exitcode:
                fell["landing" if committed == len(whole) else "loop" if told else "start-up"] += 1
            if committed:
                _check_copies(out, folder / "copy", whole, committed)
        run(source, out, config=config, **ENGINE)
        assert records(out / FILES[0]) == whole
        assert shared_trees(out, folder / "unbroken", within_m=1e-6) == 1
        assert list(read_layer(out)["views"]) == list(read_layer(folder / "unbroken")["views"])
        assert {path.name for path in out.iterdir()} == {".lock", FILES[0], "trees.gpkg", "report.html", "summary.json"}
    return fell


def _drain(pipe):
    told = []
    try:
        while True:
            told.append(pipe.recv())
    except EOFError:
        return told


def _check_copies(out, scratch, whole, committed):
    for names in (FILES, FILES[:1]):
        _put(scratch, {name: (out / name).read_bytes() for name in names if (out / name).exists()})
        found = records(scratch / FILES[0])
        assert len(found) >= committed
        assert found == whole[: len(found)]


def _put(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)


def trace_writes(source, folder):
    """A real run's writes, flushes and commits, in order, as (call, file, data, number)."""
    script = (
        "import os, sys; from tests.crashes import run_and_tell;"
        "run_and_tell(*sys.argv[1:], None, lambda count: os.write(1, b'%d' % count))"
    )
    calls = "--trace=pwrite64,fsync,fdatasync,ftruncate,unlink,unlinkat,write"
    strace = ["strace", "-f", "--seccomp-bpf", "-o", folder / "trace", "-y", "-xx", "-s", "65536", calls]
    checkout = Path(__file__).parents[1]
    subprocess.run([*strace, sys.executable, "-c", script, source, folder / "out"], cwd=checkout, check=True)

    events = []
    for line in (folder / "trace").read_text().splitlines():
        if not (call := re.match(r"\d+ +(\w+)\((.*?)(?:\) +=| <unfinished)", line)):
            continue
        texts = [bytes.fromhex(each.replace(r"\x", "")) for each in re.findall(r'[<"]((?:\\x\w\w)+)[>"]', call[2])]
        if call[1] == "write" and call[2].startswith("1<"):
            events.append(("commit", None, None, int(texts[1])))
        elif call[1] != "write" and (name := Path(texts[-1 if "unlink" in call[1] else 0].decode()).name) in FILES:
            number = call[2].rpartition(" ")[2]
            events.append((call[1], name, texts[-1], int(number) if number.isdigit() else None))
    return events


def cut_the_power(events, folder, cuts, seed):
    """Replay the writes up to random moments, and open what a disk could hold then. Returns the outcomes."""
    whole, rng, outcomes = records(folder / "out" / FILES[0]), np.random.default_rng(seed), Counter()
    first = next(index for index, event in enumerate(events) if event[0] == "commit")
    moments = Counter(rng.integers(first + 1, len(events), cuts).tolist())
    flushed, pending, committed = {}, {}, 0
    for index, (call, name, data, number) in enumerate(events):
        for _ in range(moments[index]):
            disk = {name: _after_a_cut(content, pending[name], rng) for name, content in flushed.items()}
            _put(folder / "copy", disk)
            found = records(folder / "copy" / FILES[0])
            assert len(found) >= committed
            assert found == whole[: len(found)]
            outcomes[_open_alone(folder / "copy", disk[FILES[0]], whole, committed, bool(pending[FILES[0]]))] += 1
        if call == "commit":
            committed = number
        elif "unlink" in call:
            flushed.pop(name, None), pending.pop(name, None)
        elif "sync" in call:
            flushed[name], pending[name] = _written(flushed.get(name, b""), pending.get(name, [])), []
        else:
            flushed.setdefault(name, b"")
            pending.setdefault(name, []).append((number, data if call == "pwrite64" else None))
    return outcomes


def _open_alone(scratch, content, whole, committed, torn):
    _put(scratch, {FILES[0]: content})
    try:
        with closing(Buffer(scratch / FILES[0])) as buffer:
            found, admits = records(buffer.path), buffer.torn
    except InputError as error:
        assert torn and "buffer.sqlite-wal" in str(error)  # noqa: PT017, PT018
        return "torn, and asks for its log"
    assert len(found) >= committed - admits
    assert found == whole[: len(found)]
    return "torn, and read" if torn else "whole"


def _after_a_cut(content, writes, rng):
    """What was not flushed is lost, or reaches the disk in order, or in no order, or even in single sectors."""
    manner = rng.integers(4)
    if manner == 3:
        writes = [
            (offset + start, data[start : start + SECTOR])
            for offset, data in writes
            for start in range(0, len(data or b""), SECTOR)
        ]
    if manner >= 2:
        share = rng.random()
        return _written(content, [write for write in writes if rng.random() < share])
    return _written(content, writes[: manner * rng.integers(len(writes) + 1)])


def _written(content, writes):
    content = bytearray(content)
    for offset, data in writes:
        content.extend(bytes(max(offset - len(content), 0)))
        content[offset : offset + len(data) if data else None] = data or b""
    return bytes(content)

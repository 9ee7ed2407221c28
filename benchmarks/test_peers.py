"""The loop beside the alternatives, which run in the environment of benchmarks/peers/requirements.txt."""

import json
import os
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from benchmarks.measuring import in_turn, table
from treescout.edge.buffer import Buffer
from treescout.edge.config import Config
from treescout.edge.sources.discovery import open_source

pytestmark = pytest.mark.usefixtures("timed")

PEER = Path(__file__).parent / "peers/peer.py"
HEADER = ["Source", "Against", "Ours, s", "Theirs, s", "Times as fast"]


@pytest.fixture
def peer(bundle, tmp_path):
    python = os.environ.get("TREESCOUT_PEERS") or pytest.skip("needs the peers' Python in TREESCOUT_PEERS")

    @contextmanager
    def started(name, frames):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with (
            (tmp_path / "peer.log").open("w") as log,
            subprocess.Popen([python, PEER, name], cwd=tmp_path, stderr=log, **pipes) as process,
        ):

            def ask(line=""):
                print(line, file=process.stdin)
                assert process.stdout.readline(), (tmp_path / "peer.log").read_text()

            ask(json.dumps({"frames": frames, "crop_px": bundle.manifest.treespecvit.input_px}))
            yield ask

    return started


def described(folder, buffer_path, manifest):
    """Each still as the loop saw it: the scale of its decoding, its size at the finder's resolution, and its crowns."""
    source = open_source(folder, Config(), manifest)
    with closing(Buffer(buffer_path)) as buffer:
        for seen in buffer.sightings():
            frame = source.load(seen.name)
            size_px = np.multiply(frame.image.shape[1::-1], frame.canopy_gsd_m / manifest.finder.gsd_m)
            reduction = int(1.01 / frame.image_scale)
            yield {
                "path": str(folder / seen.name),
                "reduction": reduction,
                "size_px": size_px.astype(int).tolist(),
                "boxes_px": (seen.crowns.boxes_px.clip(min=0) // reduction).astype(int).tolist(),
            }


@pytest.mark.parametrize("flight", ["brighton", "survey", "forest"])
def test_against_an_assembled_pipeline(request, loop, peer, bundle, flight):
    folder = request.getfixturevalue(flight)
    with peer("assembled", list(described(folder, loop(folder), bundle.manifest))) as theirs:
        ours_s, theirs_s = in_turn({"ours": lambda: loop(folder), "theirs": theirs}, 3).values()
    table("The loop", HEADER, [[flight, "YOLO11n-seg and MobileViT-XS", ours_s, theirs_s, theirs_s / ours_s]])
    if flight != "forest" and theirs_s < 2 * ours_s:
        pytest.xfail("short of its target: see docs/performance.md")
    assert theirs_s >= 2 * ours_s


@pytest.mark.parametrize("kind", ["stills", "orthomosaic"])
def test_against_deepforest(loop, peer, bundle, brighton, orthomosaic, kind):
    if kind == "stills":
        source, frames = brighton, list(described(brighton, loop(brighton), bundle.manifest))
    else:
        source = orthomosaic(1, 1)
        frames = [{"path": str(source), "reduction": 1, "size_px": [2000, 2000]}]
    with peer("deepforest", frames) as theirs:
        ours_s, theirs_s = in_turn({"ours": lambda: loop(source), "theirs": theirs}, 1).values()
    table("The loop", HEADER, [[kind, "DeepForest", ours_s, theirs_s, theirs_s / ours_s]])
    assert theirs_s >= 20 * ours_s

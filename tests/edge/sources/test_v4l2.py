"""OpenCV's real V4L2 back end, on a camera that exists only inside the process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from treescout.edge.images import encode_jpeg

ROOT = Path(__file__).parents[3]
BGR = (30, 120, 200)
FLY = """
import json, time
from threading import Event
from tests.edge.sources.test_stream import Frame, LiveCamera, source_of

source = source_of(LiveCamera.named("/dev/video99", (320, 240)), Event())
frames = source.frames()
frame = next(each for each in frames if isinstance(each, Frame) and int(each.name.partition("#")[2]) > 30)
print(json.dumps([frame.image.shape, frame.image.mean(axis=(0, 1)).tolist(), time.monotonic() - frame.captured_s]))
frames.close()
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_a_usb_camera_gives_the_size_asked_for_and_may_be_unplugged(tmp_path):
    subprocess.run(["cc", "-shared", "-fPIC", ROOT / "tests/doubles/v4l2.c", "-o", tmp_path / "v4l2.so"], check=True)
    picture = BGR + np.random.default_rng(0).integers(-25, 26, (240, 320, 1))
    (tmp_path / "frame.jpg").write_bytes(encode_jpeg(picture.astype(np.uint8)))
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "v4l2.so"), "V4L2_JPEG": str(tmp_path / "frame.jpg")}
    done = subprocess.run(
        [sys.executable, "-c", FLY], env=environment, cwd=ROOT, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    shape, colour, age_s = json.loads(done.stdout)
    assert shape == [240, 320, 3]
    assert colour == pytest.approx(BGR, abs=3)
    assert age_s >= 0
    assert "No picture from /dev/video99" in done.stderr

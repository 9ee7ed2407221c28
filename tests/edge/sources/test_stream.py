"""What the flights of tests/workflows/test_live.py cannot provoke."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count, islice
from threading import Event

import cv2
import numpy as np
import pytest

from tests.bench import free_port, wait_until
from treescout.edge.config import Config
from treescout.edge.errors import InputError, StoppedError
from treescout.edge.frame import Frame, Skipped
from treescout.edge.sources import stream
from treescout.edge.sources.capture import LiveCamera
from treescout.edge.telemetry.track import Position

PICTURE = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)


@dataclass(frozen=True)
class PretendCamera(LiveCamera):
    """A hundred frames a second, unless it hangs."""

    address: str = "pretend"
    backend: int = 0
    hangs: Callable = lambda connection: False
    pace: float = 1  # of its timestamps
    connections: Iterator = field(default_factory=count)
    released: Event = field(default_factory=Event)
    size_px = (200, 150)

    def open(self):
        if self.hangs(next(self.connections)):
            self.released.wait()
        return self

    def advance(self):
        time.sleep(0.01)
        return self.pace * time.monotonic()

    def picture(self):
        return PICTURE

    def close(self):
        pass


def source_of(camera, stop, **settings):
    """Flown so fast that a keyframe is due ten times a second."""
    config = Config(
        camera={"field_of_view_deg": 90, **settings}, mavlink={"endpoint": f"udpin:127.0.0.1:{free_port()}"}
    )
    source, now_s = stream.StreamSource(camera, config, stop), time.monotonic()
    for second in range(-1, 120):
        source.link.track.positions.add(now_s + second, Position(45 + 0.003 * second, 9, height_m=50))
    return source


def test_a_slow_loop_gets_the_newest_keyframes_and_the_rest_are_counted():
    stop = Event()
    source = source_of(PretendCamera(), stop)
    frames = source.frames(done={"live#999"})
    first = next(filter(None, frames))
    wait_until(lambda: source.read > 1100)
    stop.set()
    rest = list(frames)
    assert int(first.name.removeprefix("live#")) > 999
    assert {each.reason for each in rest} == {stream.DROPPED, "dropped: the run was stopped"}
    assert all(isinstance(each, Skipped) for each in rest)
    assert sum(each.reason != stream.DROPPED for each in rest) == stream.MAX_WAITING


def test_a_camera_that_hangs_is_left_behind_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(stream, "HUNG_S", 0.5)
    monkeypatch.setattr(stream, "READ_TIMEOUT_MS", -900)
    once, always = PretendCamera(hangs=lambda connection: connection == 0), PretendCamera(hangs=lambda connection: True)
    assert any(isinstance(each, Frame) for each in islice(source_of(once, Event()).frames(), 200))
    with pytest.raises(StoppedError, match="has hung 4 times"):
        list(islice(source_of(always, Event()).frames(), 200))
    once.released.set()
    always.released.set()


def test_timestamps_at_the_wrong_pace_misplace_nothing():
    def first(kind, pace, **settings):
        with closing(source_of(PretendCamera(pace=pace), Event(), **settings).frames()) as frames:
            return next(
                each for each in islice(frames, 200) if isinstance(each, kind) and "fell behind" not in str(each)
            )

    assert first(Frame, 1.2).captured_s <= time.monotonic()
    assert "camera.timestamps" in first(Skipped, 0.1).reason
    assert first(Frame, 0.1, timestamps=False)


def test_sources_are_told_from_files():
    assert LiveCamera.named("/dev/video0", (1920, 1080)).backend == cv2.CAP_V4L2
    assert LiveCamera.named("RTSP://127.0.0.1/Main").address == "rtsp://127.0.0.1/Main"
    for name in ("flights/oh no!", "C://flights", "/media/card", "src"):
        assert LiveCamera.named(name) is None
    for mistyped in ("pilot:hunter2@127.0.0.1/main", "rtsp:/pilot:hunter2@127.0.0.1", " rtsp://a:hunter2@127.0.0.1"):
        with pytest.raises(InputError, match=r"^the source is no file, stream or pipeline; [^@]*$"):
            LiveCamera.named(mistyped)
    with pytest.raises(InputError, match="cannot read https:// streams"):
        LiveCamera.named("https://127.0.0.1/flight.mp4")


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hun@ter2@127.0.0.1/main",
        "rtsp://admin:hun/ter2@127.0.0.1/main",
        "rtsp://127.0.0.1/main?user=admin&Password=hunter2&channel=1",
        'rtspsrc location=rtsp://127.0.0.1 user-pw="hun ter2" ! decodebin',
    ],
)
def test_a_password_is_never_shown(address):
    shown = str(LiveCamera(address, cv2.CAP_FFMPEG))
    assert ("hun" in shown, "ter2" in shown, "127.0.0.1" in shown) == (False, False, True)

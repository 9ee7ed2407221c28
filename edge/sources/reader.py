"""The thread that takes frames from a live camera, times them, and reconnects."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from threading import Event, Thread

import cv2

from treescout.edge.sources.capture import Capture, LiveCamera
from treescout.edge.telemetry.clock import Clock

RETRY_S = 0.3
SETTLING_S, SETTLED_S, MAX_SETTLING_S = 0.2, 0.02, 2.0
MAX_BEHIND_S = 3.0
LATE = (
    "frames come later than their timestamps say. Either decoding cannot keep up, or the timestamps are wrong, "
    "and need `camera.timestamps: false`"
)


class Reader(Thread):
    """Calls `take` with each frame and the time at which it would have come, had nothing held it up."""

    def __init__(
        self, camera: LiveCamera, take: Callable[[Capture, float], None], complain: Callable[[str], None]
    ) -> None:
        super().__init__(name="treescout-camera", daemon=True)
        self._camera, self._take, self._complain = camera, take, complain
        self.dismissed, self.busy_since_s = Event(), time.monotonic()
        self.start()

    def run(self) -> None:
        while not self.dismissed.is_set():
            self.busy_since_s = time.monotonic()
            try:
                with closing(self._camera.open()) as video:
                    self._read(video)
            except (OSError, cv2.error) as error:
                if not self.dismissed.is_set():
                    self._complain(str(error) if isinstance(error, OSError) else "OpenCV fails on it")
                self.dismissed.wait(RETRY_S)

    def _read(self, video: Capture) -> None:
        clock, offset_s, settled_s, latest_s = Clock(), math.inf, math.inf, time.monotonic() + MAX_SETTLING_S
        while (stamp_s := video.advance()) is not None and not self.dismissed.is_set():
            now_s = self.busy_since_s = time.monotonic()
            time_s = clock.local_s(stamp_s if self._camera.timestamps else now_s, now_s)
            # Opening a stream piles up frames. Until they have been worked off, nothing shows how old they are.
            if now_s < settled_s and clock.offset_s < offset_s - SETTLED_S:
                offset_s, settled_s = clock.offset_s, min(now_s + SETTLING_S, latest_s)
            if now_s - time_s > MAX_BEHIND_S:
                raise OSError(LATE)
            if now_s >= settled_s:
                self._take(video, time_s)
        raise OSError("it has stopped sending")

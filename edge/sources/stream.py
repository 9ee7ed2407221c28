"""A live camera, placed by MAVLink."""

import logging
import time
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import replace
from threading import Condition, Event

from treescout.edge.config import Config
from treescout.edge.errors import InputError, StoppedError
from treescout.edge.frame import Frame, Skipped
from treescout.edge.lenses import NO_LENS
from treescout.edge.sources.base import Frames
from treescout.edge.sources.capture import READ_TIMEOUT_MS, Capture, LiveCamera
from treescout.edge.sources.keyframes import Keyframe, KeyframeChooser, place_keyframe, undamaged
from treescout.edge.sources.live import TICK_S, LiveSource
from treescout.edge.sources.reader import LATE, Reader

log = logging.getLogger(__name__)

MAX_WAITING = 2  # keyframes
HUNG_S = 12.0  # longer than any back end waits before it gives up
MAX_HUNG = 3
MAX_LATE_S = 0.6
NAME = "live"
DROPPED = "dropped: mapping fell behind the camera"
NO_ENDPOINT = "a live camera is placed by MAVLink: give `mavlink.endpoint` in a --config file"


class StreamSource(LiveSource):
    """A thread takes every frame from the camera, so that none grows old there, and passes on the keyframes.

    Frames are named `live#0`, `live#1` and so on, and the count goes on when a flight is resumed.
    """

    def __init__(self, camera: LiveCamera, config: Config, stop: Event) -> None:
        super().__init__(config, stop)
        if self.link is None:
            raise InputError(NO_ENDPOINT)
        if config.lens is None:
            raise InputError(NO_LENS)
        self._camera, self._link = replace(camera, timestamps=config.camera.timestamps), self.link
        self._chooser: KeyframeChooser | None = None
        self._waiting: deque[Keyframe] = deque()
        self._skipped: deque[Skipped] = deque()
        self._news = Condition()
        self._readers: list[Reader] = []
        self._complaint = ""

    def fingerprint(self) -> str:
        return "a live camera"  # its address can change in flight, and may hold a password

    def _frames(self, done: Collection[str]) -> Frames:
        self.read = max([self.read, *(int(name.rpartition("#")[2]) + 1 for name in done)])
        try:
            while not self._ended():
                self._keep_reading()
                yield self._next()
            self._hang_up()
            for keyframe in self._waiting:
                yield Skipped(keyframe.name, "dropped: the run was stopped")
            yield from self._skipped
        finally:
            self._hang_up()

    def _next(self) -> Frame | Skipped | None:
        with self._news:
            self._news.wait_for(lambda: self._waiting or self._skipped, TICK_S)
            if self._skipped or not self._waiting:
                return self._skipped.popleft() if self._skipped else None
            keyframe = self._waiting.popleft()
        self._link.wait_for(keyframe.time_s)
        placed = place_keyframe(keyframe, self._link.track, self, self._config)
        return replace(placed, captured_s=keyframe.time_s) if isinstance(placed, Frame) else placed

    def _keep_reading(self) -> None:
        """Start a reader if there is none. One that hangs inside a driver cannot be stopped, only left behind."""
        self._readers = [reader for reader in self._readers if reader.is_alive()]
        current = [reader for reader in self._readers if not reader.dismissed.is_set()]
        if current and time.monotonic() - current[0].busy_since_s < HUNG_S:
            return
        if current:
            current[0].dismissed.set()
            self._complain("it hangs")
        if len(self._readers) > MAX_HUNG:
            raise StoppedError(f"{self._camera} has hung {len(self._readers)} times; start the run again")
        self._readers.append(Reader(self._camera, self._take, self._complain))

    def _hang_up(self) -> None:
        while self._readers:
            reader = self._readers.pop()
            reader.dismissed.set()
            reader.join(READ_TIMEOUT_MS / 1e3 + 1)
        self._queue(self._chooser.flush() if self._chooser else ())

    def _take(self, video: Capture, arrival_s: float) -> None:
        if self._chooser is None:
            self._chooser = KeyframeChooser(self._link.track, self._config, video.size_px)
        if not self.connected:
            log.info("Receiving %d x %d pixels from %s.", *video.size_px, self._camera)
        self.connected, self._complaint, self._arrived_s = True, "", time.monotonic()
        self.read += 1
        name, exposure_s = f"{NAME}#{self.read - 1}", arrival_s - self._config.camera.delay_s
        if self._arrived_s - arrival_s > MAX_LATE_S:
            self._queue(self._chooser.count_fault(name, f"dropped: {LATE}"))
        else:
            picture = (lambda: undamaged(video.picture())) if self._camera.loses_packets else video.picture
            self._queue(self._chooser.offer(name, exposure_s, picture))
        self.state = self._chooser.state

    def _queue(self, chosen: Iterable[Keyframe | Skipped]) -> None:
        for each in chosen:
            with self._news:
                if isinstance(each, Skipped):
                    self._skipped.append(each)
                else:
                    self._waiting.append(each)
                if len(self._waiting) > MAX_WAITING:
                    self._skipped.append(Skipped(self._waiting.popleft().name, DROPPED))
                self._news.notify()

    def _complain(self, fault: str) -> None:
        if fault != self._complaint:
            log.warning("No picture from %s: %s. Trying again.", self._camera, fault)
        self.connected, self.state, self._complaint = False, "no picture", fault
        self._queue(self._chooser.flush() if self._chooser else ())

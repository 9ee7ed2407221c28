"""What the sources that run in flight have in common."""

import time
from abc import abstractmethod
from collections.abc import Collection
from contextlib import nullcontext
from threading import Event
from typing import TYPE_CHECKING

from treescout.edge.config import Config
from treescout.edge.sources.base import Frames, Source

if TYPE_CHECKING:
    from treescout.edge.telemetry.link import Link

TICK_S = 0.2


class LiveSource(Source):
    """Has no end but `stop`, or a long enough silence. Times are by `time.monotonic`."""

    live = True
    state = "waiting"
    connected = False

    def __init__(self, config: Config, stop: Event) -> None:
        self._config, self._stop = config, stop
        self._arrived_s: float | None = None
        self.link: Link | None = None
        if config.mavlink.endpoint:
            from treescout.edge.telemetry import link  # pymavlink takes a while to load

            self.link = link.Link(config)

    def frames(self, done: Collection[str] = (), last: str | None = None) -> Frames:
        with self.link or nullcontext():
            yield from self._frames(done)

    @abstractmethod
    def _frames(self, done: Collection[str]) -> Frames:
        """Yields something at least once a tick."""

    def _ended(self) -> bool:
        patience_s = self._config.service.end_after_s
        silent = patience_s and self._arrived_s and time.monotonic() - self._arrived_s > patience_s
        return self._stop.is_set() or bool(silent)

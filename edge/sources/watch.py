"""A folder that a camera is filling with stills."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from treescout.edge.config import Config
from treescout.edge.errors import IncompleteFileError, InputError, UnusableFrameError
from treescout.edge.files import JPEG_SUFFIXES, TIFF_SUFFIXES, list_files
from treescout.edge.frame import Frame, Skipped
from treescout.edge.metadata import Metadata
from treescout.edge.sources.base import Frames, name_files
from treescout.edge.sources.live import TICK_S, LiveSource
from treescout.edge.sources.stills import StillsSource
from treescout.edge.tags import PoseTags, read_pose, read_time_s
from treescout.edge.telemetry.triggers import LiveTriggers

SETTLED_S = 0.5  # that a file must stay as it is
STRAGGLER_S = 2.0  # that later files wait for one that is still being written, so that the order is kept


@dataclass
class Arrival:
    path: Path
    appeared_s: float
    changed_s: float
    version: tuple[int, int] | None = None  # its size and time of change
    incomplete: bool = False  # in this version


class WatchedFolder(LiveSource):
    """Nothing is dropped, since a still can wait in its folder. With `drain`, a stop waits for those that do."""

    def __init__(self, folder: Path, config: Config, detail_gsd_m: float, stop: Event, *, drain: bool) -> None:
        if not folder.is_dir():
            raise InputError(
                f"--watch needs a folder, and {folder} {'is none' if folder.exists() else 'does not exist'}"
            )
        super().__init__(config, stop)
        self._folder, self._drain = folder, drain
        self._stills = StillsSource(folder, [], config, detail_gsd_m)
        self._stills.locate_with(self._locate)
        self._triggers = LiveTriggers(self.link.track, config) if self.link else None
        self._exposures_s: dict[str, float] = {}
        self._known: set[Path] = set()
        self._arrivals: dict[str, Arrival] = {}
        self._closed = False

    def fingerprint(self) -> str:
        return f"the watched folder {str(self._folder.resolve())!a}"

    def _frames(self, done: Collection[str]) -> Frames:
        self.read = len(done)
        self._look(done)
        while self._drain or not self._stop.is_set():
            if name := self._next_ready():
                yield self._load(name)
            elif self._ended() and all(map(self._given_up, self._arrivals.values())):
                break
            else:
                time.sleep(TICK_S / 2)
                yield None
            self._look(done)
        if names := list(self._arrivals):
            self.notes = (f"{len(names)} still(s) were incomplete or waiting at the stop: {', '.join(names[:3])}.",)

    def _look(self, done: Collection[str]) -> None:
        now_s, self.connected = time.monotonic(), self._folder.is_dir()
        with suppress(OSError):  # a camera's card may be unmounted for a moment
            found = list_files(self._folder, JPEG_SUFFIXES + TIFF_SUFFIXES, self._known) if self.connected else []
            self._known.update(found)
            for name, path in name_files(self._folder, found).items():
                if name not in done and not self._closed:
                    self._arrivals[name] = Arrival(path, now_s, now_s)
        for name, arrival in list(self._arrivals.items()):
            try:
                status = arrival.path.stat()
            except OSError:  # renamed or removed; if it comes back, it arrives anew
                self._known.discard(self._arrivals.pop(name).path)
                continue
            if (version := (status.st_size, status.st_mtime_ns)) != arrival.version:
                arrival.version, arrival.incomplete = version, False
                arrival.changed_s = self._arrived_s = now_s
        self._closed = self._stop.is_set()  # or a busy camera could keep a stopped run going for ever
        self.state = "watching" if self.connected else "no folder"

    def _next_ready(self) -> str | None:
        now_s = time.monotonic()
        for name, arrival in self._arrivals.items():
            if not arrival.incomplete and now_s - arrival.changed_s >= SETTLED_S:
                return name
            if now_s - arrival.appeared_s < STRAGGLER_S:
                break
        return None

    def _given_up(self, arrival: Arrival) -> bool:
        return arrival.incomplete and time.monotonic() - arrival.changed_s > STRAGGLER_S

    def _load(self, name: str) -> Frame | Skipped | None:
        arrival = self._arrivals[name]
        self._stills.files, self._stills.grid = {name: arrival.path}, self.grid
        try:
            loaded: Frame | Skipped = replace(self._stills.load(name), captured_s=arrival.appeared_s)
        except (IncompleteFileError, OSError):  # it is tried again if it changes
            arrival.incomplete = True
            return None
        except UnusableFrameError as error:
            loaded = Skipped(name, str(error))
        if isinstance(loaded, Frame):
            self.grid = self._stills.grid
        del self._arrivals[name]
        self._exposures_s.pop(name, None)
        self.read += 1
        return loaded

    def _locate(self, name: str, metadata: Metadata) -> PoseTags:
        """By its own position if it has one, and otherwise by MAVLink."""
        try:
            return read_pose(metadata)
        except UnusableFrameError:
            if self.link is None or self._triggers is None:
                raise
        if name not in self._exposures_s:
            self._exposures_s[name] = self._triggers.time_s(read_time_s(metadata), self._arrivals[name].appeared_s)
        self.link.wait_for(self._exposures_s[name])
        return self.link.track.pose_at(self._exposures_s[name])

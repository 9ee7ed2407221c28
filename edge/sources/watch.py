"""A folder that a camera is filling with stills."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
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
from treescout.edge.telemetry.triggers import LiveTriggers, UndecidedError

SETTLED_S = 0.5  # that a file must stay as it is
STRAGGLER_S = 2.0  # that later files wait for one that is still being written, so that the order is kept
RECHECK_S = 0.5  # between looks at the files that have been read, in case the camera uses a name again

Version = tuple[int, int]
"""A file's size and time of change."""


@dataclass
class Arrival:
    path: Path
    appeared_s: float
    changed_s: float
    version: Version | None = None
    incomplete: bool = False  # in this version
    undecided: bool = False  # as to its trigger, until a later still has found its own


class WatchedFolder(LiveSource):
    """Nothing is dropped, since a still can wait in its folder. With `drain`, a stop waits for those that do."""

    def __init__(self, folder: Path, config: Config, detail_gsd_m: float, stop: Event, *, drain: bool) -> None:
        require_folder(folder)
        super().__init__(config, stop)
        self._folder, self._drain = folder, drain
        self._stills = StillsSource(folder, [], config, detail_gsd_m)
        self._stills.locate_with(self._locate)
        self._triggers = LiveTriggers(self.link.track, config) if self.link else None
        self._arrivals: dict[str, Arrival] = {}
        self._versions: dict[Path, Version | None] = {}  # of the files that are done with
        self._names: set[str] = set()
        self._rechecked_s, self._closed = 0.0, False

    def fingerprint(self) -> str:
        return f"the watched folder {str(self._folder.resolve())!a}"

    def _frames(self, done: Collection[str]) -> Frames:
        self.read, self._names = len(done), set(done)
        self._versions = {path: _version(path) for name, path in self._new_files().items() if name in done}
        self._look()
        while self._drain or not self._stop.is_set():
            if name := self._next_ready():
                yield self._load(name)
            elif self._ended() and all(map(_is_stuck, self._arrivals.values())):
                break
            else:
                time.sleep(TICK_S / 2)
                yield None
            self._look()
        if names := list(self._arrivals):
            self.notes = (
                f"{len(names)} still(s) were incomplete, in doubt or waiting at the stop: {', '.join(names[:3])}.",
            )

    def _new_files(self) -> dict[str, Path]:
        known = self._versions.keys() | {arrival.path for arrival in self._arrivals.values()}
        with suppress(OSError):  # a camera's card may be unmounted for a moment
            return name_files(self._folder, list_files(self._folder, JPEG_SUFFIXES + TIFF_SUFFIXES, known))
        return {}

    def _look(self) -> None:
        now_s, self.connected = time.monotonic(), self._folder.is_dir()
        if now_s > self._rechecked_s + RECHECK_S:
            self._versions = {path: was for path, was in self._versions.items() if _version(path) in (was, None)}
            self._rechecked_s = now_s
        for name, path in ({} if self._closed else self._new_files()).items():
            names = (name if use == 1 else f"{name}#{use}" for use in count(1))
            self._arrivals[next(each for each in names if each not in self._names)] = Arrival(path, now_s, now_s)
        self._closed = self._stop.is_set()  # or a busy camera could keep a stopped run going for ever

        for name, arrival in list(self._arrivals.items()):
            if (version := _version(arrival.path)) is None:  # renamed or removed
                del self._arrivals[name]
            elif version != arrival.version:
                arrival.version, arrival.incomplete = version, False
                arrival.changed_s = self._arrived_s = now_s
        undecided = any(arrival.undecided for arrival in self._arrivals.values())
        self.state = "no folder" if not self.connected else "pairing stills" if undecided else "watching"

    def _next_ready(self) -> str | None:
        now_s = time.monotonic()
        for name, arrival in ((name, each) for name, each in self._arrivals.items() if not each.undecided):
            if not arrival.incomplete and now_s - arrival.changed_s >= SETTLED_S:
                return name
            if now_s - arrival.appeared_s < STRAGGLER_S:
                break
        return None

    def _load(self, name: str) -> Frame | Skipped | None:
        arrival = self._arrivals[name]
        self._stills.files, self._stills.grid = {name: arrival.path}, self.grid
        try:
            loaded: Frame | Skipped = replace(self._stills.load(name), captured_s=arrival.appeared_s)
        except (IncompleteFileError, OSError, UndecidedError) as error:
            arrival.undecided = isinstance(error, UndecidedError)
            arrival.incomplete = not arrival.undecided
            return None
        except UnusableFrameError as error:
            loaded = Skipped(name, str(error))
        if isinstance(loaded, Frame):
            self.grid = self._stills.grid
        self._versions[arrival.path] = self._arrivals.pop(name).version
        self._names.add(name)
        self.read += 1
        return loaded

    def _locate(self, name: str, metadata: Metadata) -> PoseTags:
        """By its own position if it has one, and otherwise by MAVLink."""
        try:
            return read_pose(metadata)
        except UnusableFrameError:
            if self.link is None or self._triggers is None:
                raise
        time_s = self._triggers.time_s(name, read_time_s(metadata), self._arrivals[name].appeared_s)
        for arrival in self._arrivals.values():
            arrival.undecided = False
        self.link.wait_for(time_s)
        return self.link.track.pose_at(time_s)


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"--watch needs a folder, and {folder} {'is none' if folder.exists() else 'does not exist'}")


def _version(path: Path) -> Version | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _is_stuck(arrival: Arrival) -> bool:
    return arrival.undecided or (arrival.incomplete and time.monotonic() - arrival.changed_s > STRAGGLER_S)

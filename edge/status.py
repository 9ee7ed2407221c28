"""How a live flight is going, told to a file, to systemd and to the ground station."""

import logging
import os
import socket
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from treescout.edge.buffer import LOW_BYTES, Buffer
from treescout.edge.documents import Record
from treescout.edge.frame import Frame, Skipped
from treescout.edge.loop import Loop
from treescout.edge.sources.live import LiveSource

log = logging.getLogger(__name__)

MAPPING = ("flying", "watching")
REPORT_S = 1.0
RATE_REPORTS = 5
LAG_BIN_S, LAG_BINS = 0.01, 6000


class Status(Record):
    state: str
    camera: bool
    mavlink: bool | None  # None if there is to be none
    uptime_s: float
    rate_hz: float  # of frames from the camera
    frames_read: int
    frames_used: int
    lag_s: float | None  # from the last frame's capture to its commit
    lag_p95_s: float | None
    drops: int
    skipped: dict[str, int]
    trees: int
    disk_free_mb: int
    buffer_whole: bool  # whether buffer.sqlite holds everything without its -wal file

    def line(self) -> str:
        """Short enough for MAVLink's STATUSTEXT."""
        doing = f"lag {self.lag_s:.1f}s" if self.state in MAPPING and self.lag_s else self.state
        disk = f"{self.disk_free_mb / 1000:.1f}GB" if self.disk_free_mb * 1e6 > LOW_BYTES else "DISK LOW"
        return f"TreeScout {self.trees} trees {disk} {doing}"


class Monitor:
    """Reports only from the loop's own thread, so a loop that hangs starves systemd's watchdog."""

    def __init__(self, source: LiveSource, loop: Loop, buffer: Buffer, path: Path) -> None:
        self._source, self._loop, self._buffer, self._path = source, loop, buffer, path
        self._started_s = self._due_s = time.monotonic()
        self._used, self._skipped = len(buffer.frame_names()), Counter[str]()
        self._lags = np.zeros(LAG_BINS, int)  # a histogram, so that a long flight takes no more memory
        self._lag_s: float | None = None
        self._refused: str | None = None  # why the last keyframe or still was not mapped
        self._warned: set[str] = set()
        self._reads: deque[tuple[float, int]] = deque(maxlen=RATE_REPORTS)
        self._reads.append((self._started_s, source.read))
        for skipped in buffer.skipped():
            self._count(skipped)

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *exception: object) -> None:
        _notify("STOPPING=1")
        with suppress(OSError):
            self._path.unlink()

    def observe(self, outcome: Frame | Skipped | None) -> None:
        """Take note of a frame that has just been committed, or of none."""
        now_s = time.monotonic()
        if isinstance(outcome, Skipped):
            self._count(outcome)
            self._warn(outcome.kind, f"Skipping {outcome.frame}: {outcome.reason}")
            self._refused = outcome.kind if outcome.count == 1 else None
        elif outcome:
            self._refused = None
            self._used, self._lag_s = self._used + 1, now_s - (outcome.captured_s or now_s)
            self._lags[int(np.clip(self._lag_s / LAG_BIN_S, 0, LAG_BINS - 1))] += 1
        if now_s >= self._due_s:
            self._due_s = now_s + REPORT_S
            self._reads.append((now_s, self._source.read))
            self._report()

    def status(self) -> Status:
        source, (first_s, first), (last_s, last) = self._source, self._reads[0], self._reads[-1]
        p95_s = (np.searchsorted(self._lags.cumsum(), 0.95 * self._lags.sum()) + 1) * LAG_BIN_S
        return Status(
            state=self._refused if self._refused and source.state in MAPPING else source.state,
            camera=source.connected,
            mavlink=source.link.connected if source.link else None,
            uptime_s=round(time.monotonic() - self._started_s, 1),
            rate_hz=round((last - first) / max(last_s - first_s, REPORT_S), 1),
            frames_read=source.read,
            frames_used=self._used,
            lag_s=None if self._lag_s is None else round(self._lag_s, 2),
            lag_p95_s=None if self._lag_s is None else round(p95_s, 2),
            drops=self._skipped["dropped"],
            skipped=dict(self._skipped),
            trees=self._loop.trees,
            disk_free_mb=self._buffer.free_bytes() // 10**6,
            buffer_whole=self._buffer.folded,
        )

    def _count(self, skipped: Skipped) -> None:
        self._skipped[skipped.kind] += skipped.count

    def _report(self) -> None:
        if not self._buffer.folded:
            self._buffer.fold()
        status = self.status()
        _notify(f"READY=1\nWATCHDOG=1\nSTATUS={status.line()}")
        if self._source.link:
            self._source.link.status_line = status.line()
        try:
            draft = self._path.with_name(f".{self._path.name}")
            draft.write_text(status.model_dump_json(indent=2), encoding="utf-8")
            draft.replace(self._path)
        except OSError as error:  # the flight matters more than its status
            self._warn("status", f"Cannot write {self._path}: {error.strerror}")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            log.warning("%s", message)


def _notify(message: str) -> None:
    """systemd's sd_notify, if this process is its service."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)

"""`sync` and `prune`: from buffers to an archive."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from treescout.archive.stores.base import Store, UnreachableError
from treescout.archive.stores.opening import TREES, open_archive
from treescout.archive.sync import Synced, end_flight, is_confirmed, sync_flight
from treescout.edge.buffer import Buffer
from treescout.edge.errors import InputError
from treescout.edge.files import PARTIAL
from treescout.edge.progress import Progress, silent
from treescout.workflows.folders import BUFFER, SUMMARY, BusyError, exclusive, remove_buffer

if TYPE_CHECKING:
    from treescout.archive.coupling.analysis import Coupling

log = logging.getLogger(__name__)

RETRY_S = 5.0
REST_SHARE = 4  # times as long as a round took, since on board each round competes with the flight

Names = Path | str | Sequence[Path | str]


def sync(
    buffers: Names,
    to: Path | str,
    *,
    follow: bool = False,
    ended: bool = False,
    flown: datetime | None = None,
    couple: Path | str | None = None,
    activity: Path | str | None = None,
    stop: Event | None = None,
    report: Callable[[Path, Synced], None] = lambda path, synced: None,
    coupled: Callable[["Coupling"], None] = lambda coupling: None,
    progress: Progress = silent,
) -> dict[Path, Synced]:
    """Sync buffers, or all that are in these folders, into the archive `to`, which is made if need be.

    With `follow` it goes on, through any loss of the link, until every flight has ended or `stop` is set.
    `couple` is a folder in which the coupling analysis, with the file `activity`, is then made again.
    """
    if follow and ended:
        raise InputError("--ended is for flights that are over, and --follow for those that are not; give one")
    if activity and not couple:
        raise InputError("--activity is for the coupling analysis; give --couple DIR as well")
    if couple:
        from treescout.workflows import coupling  # with its statistics, which a sync on board does not wait for

        coupling.check_coupling(couple, activity)

    def recouple() -> None:
        if couple:
            coupled(coupling.couple(to, couple, activity=activity, progress=progress))

    sync_one = partial(_sync_one, ended=ended, flown=flown, progress=progress)
    rounds = _Rounds(_paths(buffers), to, sync_one, report, recouple)
    if follow:
        _follow(rounds, stop or Event())
    elif faults := rounds.step(may_come=False):
        raise InputError("\n  ".join(faults))
    elif not rounds.results:
        raise InputError("there is no frame to sync yet")
    return rounds.results


def prune(buffers: Names, archive: Path | str) -> dict[Path, str | None]:
    """Delete the buffers that the archive holds whole. For each of the others, the result says why it stays."""
    with open_archive(archive) as store:
        return {path: _prune_one(store, path) for path in _find(_paths(buffers), may_come=False)}


@dataclass
class _Rounds:
    names: list[Path]
    archive: Path | str
    sync_one: Callable[[Store, Path], Synced | None]
    report: Callable[[Path, Synced], None]
    recouple: Callable[[], None]
    results: dict[Path, Synced] = field(default_factory=dict)
    versions: dict[Path, object] = field(default_factory=dict)

    def step(self, *, may_come: bool) -> list[str]:
        """Sync the buffers that have changed since the last round. Gives the faults that did not stop it."""
        changed = [path for path in _find(self.names, may_come=may_come) if self.versions.get(path) != _version(path)]
        if not changed:
            return []
        faults = []
        with open_archive(self.archive, may_be_new=True) as store:
            for path in sorted(changed, key=_flown_s) if changed[1:] else changed:
                version = _version(path)
                try:
                    if synced := self.sync_one(store, path):
                        self.results[path] = synced
                        self.report(path, synced)
                except UnreachableError:
                    raise
                except InputError as error:  # one bad buffer must not keep the others out
                    faults.append(str(error))
                self.versions[path] = version
        if self.results:
            try:
                self.recouple()
            except InputError as error:
                faults.append(f"the archive is synced, but not coupled: {error}")
        return faults

    def all_ended(self) -> bool:
        """Never, for a folder of flights, which may always get another."""
        over = (self.results.get(name) or self.results.get(name / BUFFER) for name in self.names)
        return all(synced and synced.ended for synced in over)


def _follow(rounds: _Rounds, stop: Event) -> None:
    for name in (each for each in rounds.names if not each.exists()):
        log.warning("%s does not exist yet. Waiting for it.", name)
    complaint = ""
    while not stop.is_set():
        started_s = time.monotonic()
        try:
            for fault in rounds.step(may_come=True):
                log.warning("%s", fault)
            complaint = ""
        except UnreachableError as error:
            if str(error) != complaint:
                log.warning("%s. Trying again.", complaint := str(error))
        if not complaint and rounds.all_ended():
            break
        stop.wait(RETRY_S if complaint else max(RETRY_S, REST_SHARE * (time.monotonic() - started_s)))


def _sync_one(store: Store, path: Path, ended: bool, flown: datetime | None, progress: Progress) -> Synced | None:
    with closing(Buffer.snapshot(path)) as buffer:
        if buffer.torn:
            log.warning("%s lacks its last frame or two, which are in its -wal file.", path)
        return sync_flight(store, buffer, ended=ended, flown=flown, progress=progress) if buffer.seals() else None


def _prune_one(store: Store, path: Path) -> str | None:
    try:
        with exclusive(path.parent):
            with closing(Buffer(path)) as buffer:
                if buffer.seals():
                    if not is_confirmed(store, buffer):
                        return "the archive does not have all of it; sync it first"
                    end_flight(store, buffer)
            remove_buffer(path)
            if path.name == BUFFER and not path.with_name(TREES).exists():
                path.with_name(SUMMARY).unlink(missing_ok=True)
    except BusyError:
        return "a run is writing to it"
    except UnreachableError:
        raise
    except InputError as error:
        return str(error)
    return None


def _paths(names: Names) -> list[Path]:
    return [Path(names)] if isinstance(names, Path | str) else [*map(Path, names)]


def _find(names: Sequence[Path], *, may_come: bool) -> list[Path]:
    found = []
    for name in names:
        inside = sorted(name.rglob(BUFFER)) if name.is_dir() else [name] * name.exists()
        inside = [path for path in inside if not any(part.startswith(PARTIAL) for part in path.parts)]
        if not inside and not may_come:
            raise InputError(f"found no {BUFFER} in {name}" if name.exists() else f"{name} does not exist")
        found += inside
    return list(dict.fromkeys(found))


def _version(path: Path) -> object:
    with suppress(OSError):
        files = (each.stat() for each in (path, path.with_name(f"{path.name}-wal")) if each.exists())
        return [(file.st_size, file.st_mtime_ns) for file in files]
    return None


def _flown_s(path: Path) -> float:
    """So that the earliest flight founds the map. Folders on board are named by chance."""
    with suppress(InputError, OSError, sqlite3.Error), closing(Buffer(path)) as buffer:
        return buffer.started_s() or math.inf
    return math.inf

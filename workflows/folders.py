"""A run's folder: holding it alone, and finding what an earlier run left in it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from treescout.archive.stores.opening import TREES
from treescout.edge.buffer import Buffer
from treescout.edge.errors import InputError
from treescout.edge.files import PARTIAL
from treescout.edge.species import SpeciesHead

BUFFER, SUMMARY, STATUS, REPORT = "buffer.sqlite", "summary.json", "status.json", "report.html"


class BusyError(InputError):
    """Another run holds the folder."""


@contextmanager
def exclusive(out: Path) -> Iterator[None]:
    """Hold the folder for this run alone. The system releases the lock if the process dies."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / ".lock", timeout=0):
            yield
    except Timeout:
        raise BusyError(f"another run is writing to {out}; wait for it, or choose another --out") from None
    except (OSError, sqlite3.OperationalError) as error:
        kept = ". What is in the buffer is safe, and the same command goes on from there" * (out / BUFFER).exists()
        raise InputError(f"cannot write to {out}: {getattr(error, 'strerror', None) or error}{kept}") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{out / BUFFER} is damaged ({error}); map the flight again with another --out") from error


@contextmanager
def flight_buffer(out: Path, facts: dict[str, str], head: SpeciesHead) -> Iterator[Buffer]:
    """A new buffer, or the one that a run with the same facts left. One that gets no frame is removed again."""
    path = out / BUFFER
    for name in (BUFFER, TREES, SUMMARY, REPORT):
        for scratch in out.glob(f"{PARTIAL}{name}-*"):  # of a run that was killed
            shutil.rmtree(scratch)
    if path.exists():
        with closing(Buffer(path)) as earlier:
            known, used = earlier.facts(), bool(earlier.frame_names())
        changed = [key for key, value in facts.items() if known.get(key, value) != value]
        if changed and used:
            raise InputError(f"{out} holds a run with another {' and '.join(changed)}; choose another --out")
        if changed:
            (out / SUMMARY).unlink(missing_ok=True)
            remove_buffer(path)
    if not path.exists() and (results := [name for name in (TREES, SUMMARY) if (out / name).exists()]):
        raise InputError(f"{out} already holds {' and '.join(results)}; choose another --out")

    empty = False
    try:
        with closing(Buffer(path, write=True) if path.exists() else Buffer.create(path, facts, head)) as buffer:
            try:
                yield buffer
            finally:
                empty = not buffer.frame_names() and not (out / SUMMARY).exists()
    finally:
        if empty:
            remove_buffer(path)


def archive_title(archive: Path | str, shown: str) -> str:
    """For a page that others will see, so without its path or server. `shown` is the name without any password."""
    if isinstance(archive, str):
        return shown.rpartition("/")[2]
    title = archive.resolve().parent.name if archive.name == TREES else archive.stem
    return title.encode(errors="replace").decode()


def beside_archive(archive: Path | str, name: str) -> Path:
    """Where something of an archive's goes by default. For a database, that is the working directory."""
    if isinstance(archive, str):
        return Path(name)
    return archive.with_name(name if archive.name == TREES else f"{archive.stem}-{name}")


def remove_buffer(buffer: Path) -> None:
    for suffix in ("-wal", "-shm", ""):  # the log first: it would be taken for the next buffer's
        buffer.with_name(buffer.name + suffix).unlink(missing_ok=True)

"""Telling whether a buffer that was copied without its log is whole, and rescuing one that is not.

SQLite mends an interrupted checkpoint from the log. Without the log, any page of the last commit may be old, new
or torn, so each frame is sealed with a checksum, and `flight` counts the frames.
"""

import sqlite3
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

WAL_MODE_OFFSET, WAL_MODE = 18, b"\x02"  # in SQLite's file header

# A frame's rows in each table.
SEALED = {
    "links": "later = (SELECT name FROM frames WHERE id = ?)",
    "views": "frame_id = ?",
    "photographs": "frame_id = ?",
    "frames": "id = ?",
}


def seal(db: sqlite3.Connection, frame_id: int) -> None:
    db.execute("INSERT INTO seals VALUES (?, ?)", (frame_id, _checksum(db, frame_id)))
    db.execute("UPDATE flight SET value = ? WHERE key = 'frames'", (frame_id,))


def lacks_its_log(path: Path) -> bool:
    """Whether the file was never closed by its writer, and has no log beside it."""
    log = path.with_name(f"{path.name}-wal")
    if log.exists() and log.stat().st_size:
        return False  # and the file must not be opened here: closing it would drop this process's locks on it
    with path.open("rb") as file:
        return file.read(WAL_MODE_OFFSET + 1)[WAL_MODE_OFFSET:] == WAL_MODE


def is_whole(db: sqlite3.Connection) -> bool:
    try:
        (rows,) = db.execute("SELECT count(*) FROM frames").fetchone()
        return db.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",) and _sound(db) == _counted(db) == rows
    except sqlite3.DatabaseError:
        return False


def salvage(torn: sqlite3.Connection, rescued: sqlite3.Connection) -> bool:
    """Copy the sound frames into empty tables, and say whether at most the last two are missing."""
    with suppress(sqlite3.DatabaseError):
        rescued.executemany("INSERT INTO flight VALUES (?, ?)", torn.execute("SELECT * FROM flight"))
    counted = _counted(rescued)
    if counted is None:
        return False
    for table in (*SEALED, "seals", "thumbnails", "skipped", "head"):
        _copy_rows(torn, rescued, table, at_least=counted)
    sound = _sound(rescued)
    # A thumbnail has no seal, so the one that may be torn is left out.
    rescued.execute("DELETE FROM thumbnails WHERE frame_id >= ?", (sound,))
    rescued.execute("DELETE FROM frames WHERE id > ?", (sound,))
    rescued.execute("DELETE FROM links WHERE later NOT IN (SELECT name FROM frames)")
    for table in ("views", "photographs", "seals"):
        rescued.execute(f"DELETE FROM {table} WHERE frame_id > ?", (sound,))
    rescued.commit()
    return sound >= counted - 1


def _copy_rows(torn: sqlite3.Connection, rescued: sqlite3.Connection, table: str, at_least: int) -> None:
    """One by one, because a scan reads ahead, and would lose the row before a torn one."""
    with suppress(sqlite3.DatabaseError):
        for rowid in count(1):
            if row := torn.execute(f"SELECT * FROM {table} WHERE rowid = ? LIMIT 1", (rowid,)).fetchone():
                rescued.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
            elif rowid > at_least:
                return


def _counted(db: sqlite3.Connection) -> int | None:
    row = db.execute("SELECT CAST(value AS INTEGER) FROM flight WHERE key = 'frames'").fetchone()
    return row[0] if row else None


def _sound(db: sqlite3.Connection) -> int:
    """How many frames match their seals, from the first on."""
    seals = dict(db.execute("SELECT * FROM seals"))
    return next(frame_id for frame_id in count(1) if seals.get(frame_id) != _checksum(db, frame_id)) - 1


def _checksum(db: sqlite3.Connection, frame_id: int) -> int:
    crc = 0
    for table, condition in SEALED.items():
        for row in db.execute(f"SELECT * FROM {table} WHERE {condition} ORDER BY rowid", (frame_id,)):
            for value in row:
                crc = zlib.crc32(value if isinstance(value, bytes) else str(value).encode(), crc)
    return crc

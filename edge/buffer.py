"""The flight's records in SQLite: one transaction a frame, and one connection that writes."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from treescout.edge.camera import Camera, Orthographic, Perspective, Placement
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.frame import Sighting, Skipped, Views
from treescout.edge.images import decode_image, encode_jpeg
from treescout.edge.outlines import RAYS, Crowns
from treescout.edge.registration.features import FEATURE, TIE, Link
from treescout.edge.registration.fix import Fix
from treescout.edge.registration.registrar import Registration

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"TrSc", "big")
THUMBNAIL_QUALITY = 80
SCHEMA = Path(__file__).with_name("buffer.sql")


class Buffer:
    """An open buffer. Closing it leaves one self-contained file."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        try:
            self._check_format(path)
        except BaseException:
            self._db.close()
            raise
        self._writing = False

    @classmethod
    def create(cls, path: Path, facts: dict[str, str]) -> "Buffer":
        with staged(path) as draft:
            db = sqlite3.connect(draft)
            db.executescript(
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
                f"BEGIN; {SCHEMA.read_text(encoding='utf-8')}"
            )
            db.executemany("INSERT INTO flight VALUES (?, ?)", facts.items())
            db.commit()
            db.close()
        return cls(path)

    def close(self) -> None:
        try:
            if self._writing:
                self._db.execute("PRAGMA busy_timeout = 0")
                self._db.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError:
            pass  # a reader has it open; the last connection to close folds the log in
        finally:
            self._db.close()

    def note(self, **facts: str) -> None:
        with self._transaction():
            self._db.executemany("INSERT OR REPLACE INTO flight VALUES (?, ?)", facts.items())

    def add_frame(self, sighting: Sighting, views: Views, registration: Registration | None) -> None:
        arrays = (each.astype("<f4").tobytes() for each in (sighting.crowns.outlines_px, sighting.crowns.scores))
        with self._transaction():
            frame_id = self._db.execute(
                "INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?)",
                (sighting.name, _to_json(sighting.placement), sighting.error_m, *arrays),
            ).lastrowid
            rows = zip(views.crowns.tolist(), views.embeddings.astype("<f2"), views.crops, strict=True)
            self._db.executemany(
                "INSERT INTO views VALUES (?, ?, ?, ?)",
                ((frame_id, crown, embedding.tobytes(), encode_jpeg(crop)) for crown, embedding, crop in rows),
            )
            if registration:
                self._add_photograph(frame_id, registration)

    def add_skipped(self, skipped: Skipped) -> None:
        with self._transaction():
            self._db.execute("INSERT INTO skipped VALUES (?, ?)", (skipped.frame, skipped.reason))

    def facts(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT key, value FROM flight"))

    def frame_names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM frames ORDER BY id")]

    def skipped(self) -> list[Skipped]:
        return [Skipped(*row) for row in self._db.execute("SELECT name, reason FROM skipped ORDER BY rowid")]

    def sightings(self) -> Iterator[Sighting]:
        rows = self._db.execute("SELECT name, placement, error_m, outlines_px, scores FROM frames ORDER BY id")
        for name, placement, error_m, outlines, scores in rows:
            crowns = Crowns(np.frombuffer(outlines, "<f4").reshape(-1, RAYS, 2), np.frombuffer(scores, "<f4"))
            yield Sighting(name, _from_json(placement), error_m, crowns)

    def fixes(self) -> dict[str, Fix]:
        rows = self._db.execute("SELECT name, fix FROM photographs JOIN frames ON id = frame_id ORDER BY id")
        return {name: _from_json(fix) for name, fix in rows}

    def features(self, frame: str) -> np.ndarray:
        query = "SELECT features FROM photographs JOIN frames ON id = frame_id WHERE name = ?"
        return np.frombuffer(self._db.execute(query, (frame,)).fetchone()[0], FEATURE)

    def thumbnail(self, frame: str) -> np.ndarray:
        query = "SELECT thumbnail FROM photographs JOIN frames ON id = frame_id WHERE name = ?"
        return decode_image(self._db.execute(query, (frame,)).fetchone()[0])

    def links(self) -> Iterator[Link]:
        rows = self._db.execute("SELECT earlier, later, motion, anchors FROM links ORDER BY rowid")
        for earlier, later, motion, anchors in rows:
            turn, shift = np.frombuffer(motion, "<c16").tolist()
            yield Link(earlier, later, turn, shift, np.frombuffer(anchors, TIE))

    def linked(self, frame: str) -> list[str]:
        query = "SELECT earlier FROM links WHERE later = :frame UNION SELECT later FROM links WHERE earlier = :frame"
        return [name for (name,) in self._db.execute(query, {"frame": frame})]

    def untied(self) -> list[str]:
        """The photographs that are linked to no other."""
        query = """SELECT name FROM photographs JOIN frames ON id = frame_id
            WHERE name NOT IN (SELECT earlier FROM links UNION SELECT later FROM links) ORDER BY id"""
        return [name for (name,) in self._db.execute(query)]

    def embeddings(self, frame: str) -> dict[int, np.ndarray]:
        """The embedded crowns of one frame, by index."""
        query = "SELECT crown, embedding FROM views JOIN frames ON id = frame_id WHERE name = ?"
        return {crown: np.frombuffer(blob, "<f2") for crown, blob in self._db.execute(query, (frame,))}

    def _add_photograph(self, frame_id: int | None, registration: Registration) -> None:
        photograph = registration.photograph
        blobs = photograph.features.tobytes(), encode_jpeg(photograph.thumbnail, THUMBNAIL_QUALITY)
        self._db.execute("INSERT INTO photographs VALUES (?, ?, ?, ?)", (frame_id, _to_json(photograph.fix), *blobs))
        for link in registration.links:
            blobs = np.array([link.turn, link.shift], "<c16").tobytes(), link.anchors.tobytes()
            self._db.execute("INSERT INTO links VALUES (?, ?, ?, ?)", (link.later, link.earlier, *blobs))

    def _transaction(self) -> sqlite3.Connection:
        if not self._writing:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            # After a crash people copy the file without its log, so fold every commit in at once.
            self._db.execute("PRAGMA wal_autocheckpoint = 1")
            self._writing = True
        return self._db

    def _check_format(self, path: Path) -> None:
        try:
            application, version = self._db.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot open the buffer {path}: {error}") from error
        if application != APPLICATION_ID:
            raise InputError(f"{path} is not a TreeScout buffer")
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has buffer format {version}, which needs a newer TreeScout")


def _to_json(record: Placement | Fix) -> str:
    return json.dumps(asdict(record), default=np.ndarray.tolist)


def _from_json(text: str) -> Any:
    return json.loads(text, object_hook=_revive)


def _revive(fields: dict[str, Any]) -> Any:
    """The record that has these fields."""
    kind = next(
        each for each in (Camera, Perspective, Orthographic, Fix) if fields.keys() == each.__annotations__.keys()
    )
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = np.array(value) if kind.__annotations__[name] is np.ndarray else tuple(value)
    return kind(**fields)

"""The flight's records in SQLite: one transaction a frame, and one connection that writes."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from treescout.edge.camera import Camera, Orthographic, Perspective, Placement
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.frame import Sighting, Skipped, Views
from treescout.edge.images import encode_jpeg
from treescout.edge.outlines import RAYS, Crowns

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"TrSc", "big")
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

    def add_frame(self, sighting: Sighting, views: Views) -> None:
        arrays = (each.astype("<f4").tobytes() for each in (sighting.crowns.outlines_px, sighting.crowns.scores))
        with self._transaction():
            frame_id = self._db.execute(
                "INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?)",
                (sighting.name, _dump_placement(sighting.placement), sighting.error_m, *arrays),
            ).lastrowid
            rows = zip(views.crowns.tolist(), views.embeddings.astype("<f2"), views.crops, strict=True)
            self._db.executemany(
                "INSERT INTO views VALUES (?, ?, ?, ?)",
                ((frame_id, crown, embedding.tobytes(), encode_jpeg(crop)) for crown, embedding, crop in rows),
            )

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
            yield Sighting(name, _load_placement(placement), error_m, crowns)

    def embeddings(self, frame: str) -> dict[int, np.ndarray]:
        """The embedded crowns of one frame, by index."""
        query = "SELECT crown, embedding FROM views JOIN frames ON id = frame_id WHERE name = ?"
        return {crown: np.frombuffer(blob, "<f2") for crown, blob in self._db.execute(query, (frame,))}

    def _transaction(self) -> sqlite3.Connection:
        if not self._writing:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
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


def _dump_placement(placement: Placement) -> str:
    return json.dumps(asdict(placement), default=np.ndarray.tolist)


def _load_placement(text: str) -> Placement:
    fields = json.loads(text)
    if "camera" not in fields:
        return Orthographic(**{**fields, "file_from_window": np.array(fields["file_from_window"])})
    camera = Camera(
        **{name: tuple(each) if isinstance(each, list) else each for name, each in fields["camera"].items()}
    )
    return Perspective(camera, np.array(fields["position_m"]), np.array(fields["rotation"]), fields["ground_m"])

"""The flight's records in SQLite: one transaction a frame, and one connection that writes."""

import errno
import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, astuple
from pathlib import Path
from threading import RLock
from typing import Any
from uuid import uuid4

import numpy as np
from pyproj import CRS

from treescout.edge.camera import Camera, Orthographic, Perspective, Placement
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.frame import Sighting, Skipped, Views
from treescout.edge.geodesy import MapGrid
from treescout.edge.images import decode_mask, encode_jpeg, encode_mask
from treescout.edge.manifest import HeadCard
from treescout.edge.outlines import RAYS, Crowns
from treescout.edge.registration.features import FEATURE, TIE, Link
from treescout.edge.registration.fix import Fix
from treescout.edge.registration.registrar import Registration
from treescout.edge.seals import SEALED, is_whole, lacks_its_log, salvage, seal
from treescout.edge.species import SpeciesHead

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"TrSc", "big")
THUMBNAIL_QUALITY = 80
SCHEMA = Path(__file__).with_name("buffer.sql")
WRITING = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # a plain fsync does not reach the disk on macOS
    "wal_autocheckpoint = 0",  # it hides its failures, so `fold` does that work
    "secure_delete = OFF",  # zeroing a shed thumbnail would take room in the log
)
LOW_BYTES, SHEDDING_BYTES, FULL_BYTES = 200 << 20, 20 << 20, 5 << 20  # of free disk
SPARE_BYTES = 1 << 20


class Buffer:
    """An open buffer. Closing one that was written to leaves one self-contained file."""

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.path, self._writing = path, False
        self.folded = True  # whether the file alone holds every commit; a program that reads it can delay that
        self.torn = False  # whether its last frames are lost
        copied = lacks_its_log(path)
        # Only the writer may fold the log in, so a reader's connection cannot write at all.
        access = "mode=rw" if write else "immutable=1" if copied else "mode=ro"
        self._db = sqlite3.connect(f"{path.resolve().as_uri()}?{access}", uri=True, check_same_thread=False)
        self._turn = RLock()  # between writing and `features`
        try:
            torn = copied and not is_whole(self._db)
            self._db.execute(f"PRAGMA writable_schema = {torn}")  # or a file that was cut short would not open
            self._check_format()
            if torn:
                self._db, self.torn = self._salvaged(write), True
        except BaseException:
            self._db.close()
            raise

    @classmethod
    def create(cls, path: Path, facts: dict[str, str], head: SpeciesHead | None = None) -> "Buffer":
        with staged(path) as draft, closing(sqlite3.connect(draft)) as db:
            _create_tables(db)
            db.executemany("INSERT INTO flight VALUES (?, ?)", {"id": str(uuid4()), "frames": 0, **facts}.items())
            if head:
                db.execute("INSERT INTO head VALUES (?, ?)", (head.card.model_dump_json(), head.to_bytes()))
            db.commit()
        return cls(path, write=True)

    @classmethod
    def snapshot(cls, path: Path) -> "Buffer":
        """A checked, private copy, so that a run can go on writing, and folding its log in, while it is used."""
        copy = sqlite3.connect("")
        try:
            with closing(cls(path)) as buffer:
                buffer._db.backup(copy)
            if not is_whole(copy):
                raise sqlite3.DatabaseError("it is damaged; copy it from the drone again")
        except (sqlite3.Error, OSError) as error:
            copy.close()
            raise InputError(f"cannot read the buffer {path}: {error}") from error
        buffer._db = copy
        return buffer

    def close(self) -> None:
        try:
            if self._writing:
                self._db.execute("PRAGMA busy_timeout = 0")
                self._db.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError:
            pass  # a reader has it open, and `fold` has already copied what it could
        finally:
            self._db.close()

    def note(self, **facts: str) -> None:
        with self._transaction():
            self._db.executemany("INSERT OR REPLACE INTO flight VALUES (?, ?)", facts.items())

    def add_frame(
        self, sighting: Sighting, views: Views, registration: Registration | None, thumbnail: np.ndarray | None = None
    ) -> None:
        crowns, roomy = sighting.crowns, self._make_room()
        arrays = (each.astype("<f4").tobytes() for each in (crowns.outlines_px, crowns.scores))
        masks = (None if mask is None else encode_mask(mask) for mask in (crowns.canopy, crowns.surveyed))
        with self._transaction():
            (frame_id,) = self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM frames").fetchone()
            self._db.execute(
                "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (frame_id, sighting.name, _to_json(sighting.placement), sighting.error_m, *arrays, *masks),
            )
            rows = zip(views.crowns.tolist(), views.embeddings.astype("<f2"), views.crops, strict=True)
            self._db.executemany(
                "INSERT INTO views VALUES (?, ?, ?, ?)",
                ((frame_id, crown, embedding.tobytes(), encode_jpeg(crop)) for crown, embedding, crop in rows),
            )
            if registration:
                self._add_photograph(frame_id, registration)
                thumbnail = registration.photograph.thumbnail
            if roomy and thumbnail is not None:
                jpeg = encode_jpeg(thumbnail, THUMBNAIL_QUALITY)
                self._db.execute("INSERT INTO thumbnails VALUES (?, ?)", (frame_id, jpeg))
            seal(self._db, frame_id)

    def add_skipped(self, skipped: Skipped) -> None:
        self._make_room()
        with self._transaction():
            self._db.execute("INSERT INTO skipped VALUES (?, ?, ?)", astuple(skipped))

    def fold(self) -> None:
        """Copy the log into the file, because after a crash people take the file without it."""
        with self._turn:
            _, logged, copied = self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        self.folded = copied == logged

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def facts(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT key, value FROM flight"))

    def grid(self) -> MapGrid | None:
        """The flight's map, which its first frame chooses."""
        crs = self.facts().get("crs")
        return MapGrid(CRS(crs)) if crs else None

    def head_row(self) -> dict[str, Any]:
        return dict(zip(("card", "layer"), self._db.execute("SELECT * FROM head").fetchone(), strict=True))

    def head(self) -> SpeciesHead:
        stored, layer = self.head_row().values()
        return SpeciesHead.from_bytes(HeadCard.model_validate_json(stored), layer)

    def started_s(self) -> float | None:
        """The Unix time of the first frame that has one."""
        fixes = (_from_json(fix) for (fix,) in self._db.execute("SELECT fix FROM photographs ORDER BY frame_id"))
        return next((fix.time_s for fix in fixes if (fix.time_s or 0) > 0), None)

    def seals(self) -> list[int]:
        return [crc for (crc,) in self._db.execute("SELECT crc FROM seals ORDER BY frame_id")]

    def rows(self, frame_id: int) -> Iterator[tuple[str, dict[str, Any]]]:
        """All that is stored of a frame, as each row's table and columns. Frames count from 1."""
        for table, condition in (SEALED | dict.fromkeys(("thumbnails", "seals"), "frame_id = ?")).items():
            rows = self._db.execute(f"SELECT * FROM {table} WHERE {condition} ORDER BY rowid", (frame_id,))
            columns = [column for column, *_ in rows.description]
            yield from ((table, {c: value for c, value in zip(columns, row, strict=True) if c != "id"}) for row in rows)

    def frame_names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM frames ORDER BY id")]

    def skipped(self) -> list[Skipped]:
        return [Skipped(*row) for row in self._db.execute("SELECT * FROM skipped ORDER BY rowid")]

    def sightings(self) -> Iterator[Sighting]:
        rows = self._db.execute("SELECT * FROM frames ORDER BY id")
        for _, name, placement, error_m, outlines, scores, *masks in rows:
            outlines_px = np.frombuffer(outlines, "<f4").reshape(-1, RAYS, 2)
            crowns = Crowns(outlines_px, np.frombuffer(scores, "<f4"), *(mask and decode_mask(mask) for mask in masks))
            yield Sighting(name, _from_json(placement), error_m, crowns)

    def fixes(self) -> dict[str, Fix]:
        rows = self._db.execute("SELECT name, fix FROM photographs JOIN frames ON id = frame_id ORDER BY id")
        return {name: _from_json(fix) for name, fix in rows}

    def features(self, frame: str) -> np.ndarray:
        """Any thread may ask for these while another writes."""
        query = "SELECT features FROM photographs JOIN frames ON id = frame_id WHERE name = ?"
        with self._turn:
            return np.frombuffer(self._db.execute(query, (frame,)).fetchall()[0][0], FEATURE)

    def thumbnail(self, frame: str) -> bytes:
        """A JPEG; empty if the disk had no room for it."""
        query = "SELECT jpeg FROM thumbnails JOIN frames ON id = frame_id WHERE name = ?"
        row = self._db.execute(query, (frame,)).fetchone()
        return row[0] if row else b""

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

    def without_thumbnail(self) -> int:
        """How many photographs lost their thumbnail to a full disk."""
        query = "SELECT count(*) FROM photographs WHERE frame_id NOT IN (SELECT frame_id FROM thumbnails)"
        return int(self._db.execute(query).fetchone()[0])

    def _add_photograph(self, frame_id: int, registration: Registration) -> None:
        photograph = registration.photograph
        row = frame_id, _to_json(photograph.fix), photograph.features.tobytes()
        self._db.execute("INSERT INTO photographs VALUES (?, ?, ?)", row)
        for link in registration.links:
            blobs = np.array([link.turn, link.shift], "<c16").tobytes(), link.anchors.tobytes()
            self._db.execute("INSERT INTO links VALUES (?, ?, ?, ?)", (link.later, link.earlier, *blobs))

    def _make_room(self) -> bool:
        """Whether there is room for a thumbnail as well. With very little, records take the old ones' pages."""
        free = self.free_bytes()
        if free < FULL_BYTES:  # stopping short leaves the room that closing the file needs
            raise OSError(errno.ENOSPC, f"the disk is full, with less than {FULL_BYTES >> 20} MB free")
        spare = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        shed = "DELETE FROM thumbnails WHERE frame_id = (SELECT min(frame_id) FROM thumbnails)"
        if free < SHEDDING_BYTES:
            with self._transaction():
                while self._db.execute(spare).fetchone()[0] < SPARE_BYTES and self._db.execute(shed).rowcount:
                    pass
        return free > LOW_BYTES

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._turn:
            if not self._writing:
                for setting in WRITING:
                    self._db.execute(f"PRAGMA {setting}")
                self._writing = True
            with self._db:
                yield
            self.fold()

    def _check_format(self) -> None:
        try:
            application, version = self._db.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot open the buffer {self.path}: {error}") from error
        if application != APPLICATION_ID:
            raise InputError(f"{self.path} is not a TreeScout buffer")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} has buffer format {version}, which needs a newer TreeScout")

    def _salvaged(self, write: bool) -> sqlite3.Connection:
        """A private copy of all but the last frame or two. The file is left for its log to mend."""
        rescued = sqlite3.connect("")
        _create_tables(rescued)
        if write or not salvage(self._db, rescued):
            rescued.close()
            raise InputError(
                f"{self.path} was cut off while it was being written, and lacks its log: "
                f"put {self.path.name}-wal from the same folder beside it"
            )
        self._db.close()
        return rescued


def _create_tables(db: sqlite3.Connection) -> None:
    db.executescript(
        f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        f"BEGIN; {SCHEMA.read_text(encoding='utf-8')}"
    )


def _to_json(record: Placement | Fix) -> str:
    return json.dumps(asdict(record), default=np.ndarray.tolist)


def _from_json(text: str) -> Any:
    return json.loads(text, object_hook=_revive)


def _revive(fields: dict[str, Any]) -> Any:
    """The record that has these fields. Any that it lacks take their defaults."""
    kinds = Camera, Perspective, Orthographic, Fix
    kind = next(each for each in kinds if fields.keys() <= each.__annotations__.keys())
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = np.array(value) if kind.__annotations__[name] is np.ndarray else tuple(value)
    return kind(**fields)

"""An archive in one file. GDAL lays it out; rows go through SQLite, since a sync needs one transaction over all."""

import json
import sqlite3
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from filelock import FileLock

from treescout.archive.stores import style
from treescout.archive.stores.base import Store, UnreachableError
from treescout.archive.stores.schema import FORMAT_VERSION, TABLES, Table, index_statements
from treescout.archive.vectors import DATASET_OPTIONS, write_layer
from treescout.edge.cache import CacheEntry
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.geodesy import MapGrid

PATIENCE_S = 10.0
WRITING_CACHE_KB = 16_000
SQL_TYPES = {int: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB", bool: "BOOLEAN"}

# A geometry is "GP", a version, flags, the CRS's number, an envelope, and then WKB.
HEADER = struct.Struct("<2sBBi4d")
LITTLE_ENDIAN_XY, EMPTY = 0b11, 0b10000
ENVELOPE_START, ENVELOPE_BYTES = 8, (0, 32, 48, 48, 64)


class GeoPackage(Store):
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        self._connection: sqlite3.Connection | None = None
        self._written: dict[str, list[np.ndarray]] = {}

    def exists(self) -> bool:
        if self._path.exists() and not self.query("SELECT 1 FROM sqlite_master WHERE name = 'treescout'"):
            raise InputError(f"{self.name} is not a TreeScout archive; `treescout archive import` reads a register")
        return self._path.exists()

    def create(self, grid: MapGrid, lonlat: Sequence[float]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        lock = self._path.with_name(f".{self._path.name}.lock")
        with FileLock(lock):
            if not self._path.exists():
                with staged(self._path) as draft, closing(GeoPackage(draft)) as new:
                    new._lay_out(grid)
        with suppress(OSError):
            lock.unlink()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.query(f"PRAGMA cache_size = -{WRITING_CACHE_KB}")
        self.query("PRAGMA temp_store = MEMORY")  # or each row's triggers would write a journal of their own
        self.query("BEGIN IMMEDIATE")
        try:
            yield
            self._widen_extents()
            self.query("COMMIT")
        finally:
            self._written.clear()
            self._db.rollback()

    @contextmanager
    def reading(self) -> Iterator[None]:
        self.query("BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._explained():
            return self._db.execute(sql, values).fetchall()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def as_wkb(self, column: str) -> str:
        return f"substr({column}, {HEADER.size + 1})"

    def show_species(self, species: Collection[str]) -> None:
        """A style that someone has changed no longer matches ours, and is left alone."""
        shown = json.loads(self.setting("legend") or "[]")
        if added := sorted(set(species) - set(shown)):
            self.set(legend=json.dumps(shown + added))
            styles = [style.by_species(shown + added), style.by_species(shown)]
            if self.query("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'"):
                self.query("UPDATE layer_styles SET styleQML = ? WHERE styleQML = ?", styles)

    @property
    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            uri = f"{self._path.resolve().as_uri()}?mode=rw"  # which falls back to reading a protected file
            self._connection = sqlite3.connect(uri, PATIENCE_S, isolation_level=None, uri=True)
            # The triggers that keep the spatial index call these.
            self._connection.create_function("ST_IsEmpty", 1, lambda blob: blob and bool(blob[3] & EMPTY))
            for index, name in enumerate(("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")):
                self._connection.create_function(name, 1, lambda blob, index=index: _envelope(blob)[index])
        return self._connection

    @cached_property
    def _srs_id(self) -> int:
        return self.number("SELECT srs_id FROM gpkg_geometry_columns WHERE table_name = 'trees'")

    def _lay_out(self, grid: MapGrid) -> None:
        _write_empty_layers(self._path, grid)
        with self.transaction():
            for name, table in TABLES.items():
                if not table.layer:
                    columns_sql = ", ".join(f"{column} {SQL_TYPES[kind]}" for column, kind in table.columns.items())
                    self.query(f"CREATE TABLE {name} (fid INTEGER PRIMARY KEY, {columns_sql})")
            for statement in index_statements():
                self.query(statement)
            self.query("UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ')")
            self.insert("layer_styles", style.defaults())
            self.set(format=FORMAT_VERSION, crs=grid.crs.to_wkt())

    def _run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._explained():
            self._db.executemany(sql, rows)

    def _encode(self, table: str, shapes: np.ndarray) -> Sequence[Any]:
        bounds = shapely.bounds(shapes)
        self._written.setdefault(table, []).append(bounds)
        return [
            wkb and HEADER.pack(b"GP", 0, LITTLE_ENDIAN_XY, self._srs_id, west, east, south, north) + wkb
            for wkb, (west, south, east, north) in zip(shapely.to_wkb(shapes), bounds.tolist(), strict=True)
        ]

    def _decode(self, stored: Sequence[Any]) -> np.ndarray:
        return shapely.from_wkb(np.array([blob and _wkb(blob) for blob in stored], object), on_invalid="ignore")

    def _meets_box(self, table: str) -> str:
        return f"fid IN (SELECT id FROM rtree_{table}_geom WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?)"

    def _widen_extents(self) -> None:
        """QGIS zooms to a layer by them."""
        sides = (("min", "x"), ("min", "y"), ("max", "x"), ("max", "y"))
        widened = ", ".join(f"{f}_{axis} = {f}(ifnull({f}_{axis}, ?{n}), ?{n})" for n, (f, axis) in enumerate(sides, 1))
        for table, parts in self._written.items():
            bounds = np.concatenate(parts)
            if len(bounds := bounds[~np.isnan(bounds[:, 0])]):
                box = [*bounds[:, :2].min(axis=0).tolist(), *bounds[:, 2:].max(axis=0).tolist()]
                self.query(f"UPDATE gpkg_contents SET {widened} WHERE table_name = ?5", [*box, table])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                raise UnreachableError(
                    f"{self.name} is locked by another program. If that is QGIS, save or discard its edits, "
                    "and try again"
                ) from error
            raise InputError(f"cannot use the archive {self.name}: {error}") from error


def _write_empty_layers(path: Path, grid: MapGrid) -> None:
    """Kept in the cache for each map, since loading GDAL takes as long as all the rest of a short flight's sync."""
    layers = {name: table for name, table in TABLES.items() if table.layer} | {"layer_styles": Table(style.COLUMNS)}
    entry = CacheEntry("layers.gpkg", layers, DATASET_OPTIONS, grid.crs.to_wkt(), version("pyogrio"))
    if kept := entry.read():
        path.write_bytes(kept)
        return
    for name, table in layers.items():
        types = {column: object if kind is str else kind for column, kind in table.columns.items()}
        columns: dict[str, np.ndarray] = {column: np.empty(0, kind) for column, kind in types.items()}
        shapes = np.empty(0, object) if table.geometry else None
        write_layer(path, "GPKG", name, columns, shapes, table.geometry, grid.crs)
    entry.offer(path.read_bytes())


def _wkb(blob: bytes) -> bytes:
    return blob[ENVELOPE_START + ENVELOPE_BYTES[blob[3] >> 1 & 0b111] :]


def _envelope(blob: bytes) -> tuple[float, ...]:
    if blob[3] == LITTLE_ENDIAN_XY:
        return HEADER.unpack_from(blob)[4:]
    west, south, east, north = shapely.from_wkb(_wkb(blob)).bounds
    return west, east, south, north

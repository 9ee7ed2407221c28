"""What the archive needs of a database. Names in its SQL are all ours; users' text only ever travels as values."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
from pyproj import CRS

from treescout.archive.stores.schema import FORMAT_VERSION, TABLES
from treescout.edge.errors import InputError
from treescout.edge.geodesy import MapGrid

MAX_VALUES = 900  # in one statement

Row = dict[str, Any]
"""Python's own types, with None for null and a shapely geometry in `geom`."""
Box = Sequence[float]
"""West, south, east, north."""


class UnreachableError(InputError):
    """The archive cannot be reached or is busy, and may be free later."""


class Store(ABC):
    name: str  # fit to be shown

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self, grid: MapGrid, lonlat: Sequence[float]) -> None:
        """Make the tables, on this map if the store can name it, unless another process has just done so."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing, and with no other writer in between."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """One steady view, whatever is synced meanwhile."""

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a statement with `?` for its values."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def as_wkb(self, column: str) -> str:
        """SQL for a geometry as little-endian WKB. One that another program has stored may come out as other bytes."""

    def show_species(self, species: Collection[str]) -> None:  # noqa: B027
        """Add these to the legend, if the store has one."""

    @abstractmethod
    def _run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def _encode(self, table: str, shapes: np.ndarray) -> Sequence[Any]: ...

    @abstractmethod
    def _decode(self, stored: Sequence[Any]) -> np.ndarray: ...

    @abstractmethod
    def _meets_box(self, table: str) -> str:
        """A condition that takes a `Box`."""

    def require(self) -> None:
        if not self.exists():
            raise InputError(f"there is no archive at {self.name}; `treescout sync` makes one")
        if (version := int(self.setting("format") or 0)) > FORMAT_VERSION:
            raise InputError(f"{self.name} has archive format {version}, which needs a newer TreeScout")
        try:
            self.select("trees", "1 = 0")
        except UnreachableError:
            raise
        except InputError as error:
            raise InputError(f"{error}. If a column of `trees` was removed or renamed, put it back") from None

    @cached_property
    def grid(self) -> MapGrid:
        return MapGrid(CRS(self.setting("crs")))

    def setting(self, name: str) -> str | None:
        return next((value for (value,) in self.query("SELECT value FROM treescout WHERE name = ?", [name])), None)

    def set(self, **settings: object) -> None:
        self.delete("treescout", "name", settings)
        self.insert("treescout", [{"name": name, "value": str(value)} for name, value in settings.items()])

    def number(self, sql: str, *values: Any) -> int:
        return int(self.query(sql, values)[0][0] or 0)

    def select(self, table: str, where: str = "1 = 1", *values: Any) -> list[Row]:
        columns = TABLES[table].all_columns
        return self.rows(table, columns, self.query(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}", values))

    def rows(self, table: str, columns: Sequence[str], found: Iterable[Sequence[Any]]) -> list[Row]:
        """What a query has found, whose first values are these columns of a table."""
        rows = [dict(zip(columns, row, strict=False)) for row in found]
        if "geom" in columns:
            for row, shape in zip(rows, self._shapes(table, [row["geom"] for row in rows]), strict=True):
                row["geom"] = shape
        return rows

    def select_in(self, table: str, column: str, values: Iterable[Any]) -> list[Row]:
        return [row for where, part in among(column, values) for row in self.select(table, where, *part)]

    def select_near(self, table: str, box_m: Box) -> list[Row]:
        return self.select(table, self._meets_box(table), *map(float, box_m))

    def shapes_near(self, table: str, box_m: Box, column: str) -> tuple[np.ndarray, np.ndarray]:
        """One column and the geometries, for when rows would be too slow."""
        found = self.query(f"SELECT {column}, geom FROM {table} WHERE {self._meets_box(table)}", [*map(float, box_m)])
        return np.array([row[0] for row in found], object), self._shapes(table, [row[1] for row in found])

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """The rows all have the same columns."""
        if rows:
            sql = f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES ({', '.join('?' * len(rows[0]))})"
            self._run_many(sql, self._values(table, rows, list(rows[0])))

    def update(self, table: str, rows: Sequence[Row]) -> None:
        """Set the columns that each row has, beside its `fid`, and no others."""
        alike: dict[tuple[str, ...], list[Row]] = {}
        for row in rows:
            alike.setdefault(tuple(column for column in row if column != "fid"), []).append(row)
        for columns in filter(None, alike):
            sql = f"UPDATE {table} SET {', '.join(f'{column} = ?' for column in columns)} WHERE fid = ?"
            self._run_many(sql, self._values(table, alike[columns], [*columns, "fid"]))

    def delete(self, table: str, column: str, values: Iterable[Any]) -> None:
        for where, part in among(column, values):
            self.query(f"DELETE FROM {table} WHERE {where}", part)

    def _shapes(self, table: str, stored: Sequence[Any]) -> np.ndarray:
        try:
            return self._decode(stored)
        except NotImplementedError as error:
            raise InputError(
                f"{self.name} has a curved outline in `{table}`; convert it to straight segments"
            ) from error

    def _values(self, table: str, rows: Sequence[Row], columns: list[str]) -> Iterable[Sequence[Any]]:
        lists: list[Sequence[Any]] = [[row[column] for row in rows] for column in columns]
        if "geom" in columns:
            lists[columns.index("geom")] = self._encode(table, np.array(lists[columns.index("geom")], object))
        return zip(*lists, strict=True)


def as_rows(columns: dict[str, Any]) -> list[Row]:
    """Arrays, and values that all rows share, as rows. NaN becomes null."""
    lists = [each.tolist() for each in np.broadcast_arrays(*map(np.asarray, columns.values()))]
    return [
        {name: None if value != value else value for name, value in zip(columns, row, strict=True)}
        for row in zip(*lists, strict=True)
    ]


def shapes_of(rows: Iterable[Row]) -> np.ndarray:
    return np.array([row["geom"] for row in rows], object)


def among(column: str, values: Iterable[Any]) -> list[tuple[str, list[Any]]]:
    values = sorted(values)
    parts = (values[start : start + MAX_VALUES] for start in range(0, len(values), MAX_VALUES))
    return [(f"{column} IN ({', '.join('?' * len(part))})", part) for part in parts]

"""An archive in PostgreSQL, for a team or a fleet. Authentication and TLS are libpq's own."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import psycopg
import shapely
from psycopg.conninfo import conninfo_to_dict

from treescout.archive.stores.base import Row, Store, UnreachableError
from treescout.archive.stores.schema import FORMAT_VERSION, TABLES, index_statements
from treescout.edge.errors import InputError
from treescout.edge.geodesy import MapGrid

SQL_TYPES = {int: "bigint", float: "double precision", str: "text", bytes: "bytea", bool: "boolean"}
WRITERS_LOCK = int.from_bytes(b"TrSc", "big")
# A link that has gone quiet is given up, by both ends, so that a lost drone cannot keep the others waiting.
DEFAULTS: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
}
DEFAULTS |= {"tcp_user_timeout": 60_000, "client_encoding": "utf8"}
SESSION = (
    "idle_in_transaction_session_timeout = '5min'",
    "tcp_keepalives_idle = 10",
    "tcp_keepalives_interval = 5",
    "extra_float_digits = 3",  # an edit is told by comparing numbers, so they must come back exactly
)


class PostGis(Store):
    def __init__(self, url: str) -> None:
        settings = _parse(url)
        self._secrets = [str(settings[key]) for key in ("password", "sslpassword") if settings.get(key)]
        self.name = f"postgresql://{settings.get('host', '')}/{settings.get('dbname', '')}"
        self._writing = False
        with self._explained():
            self._db = psycopg.connect(autocommit=True, **DEFAULTS | settings)
            self._db.execute(";".join(f"SET {setting}" for setting in SESSION))

    def exists(self) -> bool:
        listed = "SELECT 1 FROM pg_tables WHERE tablename = 'treescout' AND schemaname = ANY(current_schemas(false))"
        return bool(self.query(listed))

    def create(self, grid: MapGrid, lonlat: Sequence[float]) -> None:
        srid = grid.crs.to_epsg(100) or MapGrid.around(lonlat[0], lonlat[1]).crs.to_epsg()
        with self.transaction():
            if self.exists():
                return
            self.query("CREATE EXTENSION IF NOT EXISTS postgis")
            for name, table in TABLES.items():
                columns = [f"{column} {SQL_TYPES[kind]}" for column, kind in table.columns.items()]
                columns += [f"geom geometry({table.geometry}, {srid})"] * bool(table.geometry)
                self.query(f"CREATE TABLE {name} (fid bigserial PRIMARY KEY, {', '.join(columns)})")
                if table.geometry:
                    self.query(f"CREATE INDEX ON {name} USING gist (geom)")
            for statement in index_statements():
                self.query(statement)
            self.set(format=FORMAT_VERSION, crs=f"EPSG:{srid}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.query("BEGIN ISOLATION LEVEL READ COMMITTED")
        try:
            self.query("SELECT pg_advisory_xact_lock(?)", [WRITERS_LOCK])
            self._writing = True
            yield
            self.query("COMMIT")
        finally:
            self._writing = False
            with suppress(psycopg.Error):
                self._db.rollback()

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._explained(), self._db.transaction():
            self.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._explained():
            cursor = self._db.execute(sql.replace("?", "%s"), values, prepare=False)
            return cursor.fetchall() if cursor.description else []

    def select(self, table: str, where: str = "1 = 1", *values: Any) -> list[Row]:
        """QGIS does not take the writers' lock, so the trees that a sync has read are held until it has written."""
        return super().select(table, where + " FOR UPDATE" * (self._writing and table == "trees"), *values)

    def close(self) -> None:
        self._db.close()

    def as_wkb(self, column: str) -> str:
        return f"ST_AsBinary({column}, 'NDR')"

    def _run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._explained():
            self._db.cursor().executemany(sql.replace("?", "%s"), rows)

    def _encode(self, table: str, shapes: np.ndarray) -> Sequence[Any]:
        return list(shapely.to_wkb(shapely.set_srid(shapes, self.grid.crs.to_epsg()), hex=True, include_srid=True))

    def _decode(self, stored: Sequence[Any]) -> np.ndarray:
        return shapely.from_wkb(np.array(stored, object), on_invalid="ignore")

    def _meets_box(self, table: str) -> str:
        return f"geom && ST_MakeEnvelope(?, ?, ?, ?, {self.grid.crs.to_epsg()})"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            lost = isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout)
            # Not chained, since the original holds the connection's settings.
            raise (UnreachableError if lost else InputError)(f"cannot use the archive {self.name}: {cause}") from None


def _parse(url: str) -> dict[str, Any]:
    """A password with a bare @ or / in it would be taken for a host or a database, which messages name."""
    with suppress(psycopg.Error, ValueError):
        settings = conninfo_to_dict(url)
        strays = any("@" in str(settings.get(key, "")) for key in ("host", "port", "dbname"))
        if not strays and set(str(settings.get("port", ""))) <= set("0123456789,"):
            return settings
    raise InputError(
        "the archive's URL is not valid: write postgresql://USER@HOST:PORT/DATABASE, with any @, / or % in a "
        "password percent-encoded. A password is safer in ~/.pgpass"
    )

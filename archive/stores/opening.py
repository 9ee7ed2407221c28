"""Opening an archive by its name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from treescout.archive.stores.base import Store
from treescout.archive.stores.geopackage import GeoPackage
from treescout.edge.errors import InputError


@contextmanager
def open_archive(name: Path | str, *, may_be_new: bool = False) -> Iterator[Store]:
    with closing(_connect(str(name))) as store:
        if not may_be_new or store.exists():
            store.require()
        yield store


def _connect(name: str) -> Store:
    if name.startswith(("postgresql://", "postgres://")):
        if not find_spec("psycopg"):
            raise InputError('an archive in PostGIS needs the `postgis` extra: pip install ".[postgis]"')
        from treescout.archive.stores.postgis import PostGis

        return PostGis(name)
    if not name.lower().endswith(".gpkg"):  # and it is not repeated, since it may be a mistyped URL with a password
        raise InputError("an archive is a file that ends in .gpkg, or a URL that begins with postgresql://")
    return GeoPackage(Path(name))

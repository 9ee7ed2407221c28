"""Opening an archive by its name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from treescout.archive.stores.base import Store
from treescout.archive.stores.geopackage import GeoPackage
from treescout.edge.errors import InputError

TREES = "trees.gpkg"  # in a run's folder


def names_an_archive(name: Path | str) -> bool:
    return "://" in str(name) or str(name).lower().endswith(".gpkg") or Path(name, TREES).is_file()


def archive_in(name: Path | str) -> Path | str:
    """A file as a path, and a URL as it is. A run's folder stands for its map."""
    if "://" in str(name):
        return name
    return Path(name) / TREES if Path(name).is_dir() else Path(name)


@contextmanager
def open_archive(name: Path | str, *, may_be_new: bool = False) -> Iterator[Store]:
    with closing(_connect(str(name if may_be_new and not names_an_archive(name) else archive_in(name)))) as store:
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

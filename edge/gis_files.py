"""Opening a layer of someone else's GIS file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import ProjError

from treescout.edge.errors import InputError

MAX_FILE_BYTES = 2 << 30


@contextmanager
def reading_layer(path: Path, name: str | None, option: str) -> Iterator[str]:
    """The name of the layer to read, which the user gives with `option` if there are several. Explains any failure."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GB; cut it to the site")
    try:
        names = [each for each, kind in pyogrio.list_layers(path.resolve()) if kind]
        if name not in names and (name or len(names) != 1):
            raise InputError(f"{path} has the layers {', '.join(names) or '(none)'}; choose one with {option}")
        yield name or names[0]
    except (DataLayerError, DataSourceError, ProjError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error

"""Crown crops as files: a folder of species folders, or a CSV that lists them."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from treescout.calibration.examples import Examples
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.files import IMAGE_SUFFIXES, find_files, read_bytes
from treescout.edge.images import decode_image
from treescout.edge.tables import BLANKS, Row, read_table

CROP_SUFFIXES = (*IMAGE_SUFFIXES, ".bmp", ".webp")
MAX_CROP_BYTES = 128 << 20
COLUMNS = {
    "file": ("file", "filename", "image", "path"),
    "species": ("species", "scientific_name", "label", "class"),
    "tree": ("tree", "tree_id"),
    "group": ("group",),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude"),
}


def read_crop(path: Path) -> np.ndarray:
    try:
        return decode_image(read_bytes(path, MAX_CROP_BYTES))
    except UnusableFrameError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def list_examples(
    path: Path, species_column: str | None = None, group_column: str | None = None
) -> tuple[Examples, list[Path]]:
    """The trees, and the file of each view."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt") and not path.is_dir():
        named = {"species": species_column, "group": group_column}
        return _listed(path, {column: (heading,) for column, heading in named.items() if heading})
    if path.is_file():
        raise InputError(f"{path} is neither a folder of species folders nor a CSV of crops")
    files = find_files(path, CROP_SUFFIXES)
    if loose := [each for each in files if each.parent == path]:
        raise InputError(f"{loose[0]} is in no species' folder; put each crop in a folder named for its species")
    return Examples.of_views([each.relative_to(path).parts[0] for each in files], _originals(files)), files


def _listed(path: Path, named: dict[str, tuple[str]]) -> tuple[Examples, list[Path]]:
    rows = read_table(path, COLUMNS | named, {"file", "species", *named})
    if not (rows := [row for row in rows if row.text("species").casefold() not in BLANKS]):
        raise InputError(f"{path} gives no crop a species")
    if nameless := [row for row in rows if not row.text("file")]:
        raise InputError(f"{path}, line {nameless[0].line}: there is no file")
    files = [path.parent / row.text("file").replace("\\", "/") for row in rows]
    trees = [
        f"tree {row.text('tree')}" if row.text("tree") else original
        for row, original in zip(rows, _originals(files), strict=True)
    ]
    groups = [row.text("group") or tree for row, tree in zip(rows, trees, strict=True)]
    return Examples.of_views([row.text("species") for row in rows], trees, groups, lonlat=_places(rows)), files


def _places(rows: list[Row]) -> np.ndarray | None:
    lonlat = np.array([(row.number("lon", -180, 180), row.number("lat", -90, 90)) for row in rows], float)
    return None if np.isnan(lonlat).any(axis=1).all() else lonlat


def _originals(files: list[Path]) -> list[str]:
    """Copies of one picture are one tree, or they would vouch for each other."""
    copies = defaultdict(list)
    for path in files:
        copies[hashlib.sha1(read_bytes(path, MAX_CROP_BYTES), usedforsecurity=False).digest()].append(path)
    original = {path: str(paths[0]) for paths in copies.values() for path in paths}
    return [original[path] for path in files]

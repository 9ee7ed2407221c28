"""Crown crops as files: a folder of species folders, or a CSV that lists them."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from treescout.calibration.examples import Examples
from treescout.edge.errors import InputError
from treescout.edge.files import IMAGE_SUFFIXES, find_files, list_files, read_bytes
from treescout.edge.headers import require_picture_within, too_many_pixels
from treescout.edge.tables import BLANKS, Row, read_table

CROP_SUFFIXES = (*IMAGE_SUFFIXES, ".bmp", ".webp")
MAX_CROP_BYTES, MAX_CROP_PIXELS = 128 << 20, 50e6
SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")
COLUMNS = {
    "file": ("file", "filename", "image", "path"),
    "species": ("species", "scientific_name", "label", "class"),
    "tree": ("tree", "tree_id"),
    "group": ("group",),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude"),
}


def read_crop(path: Path) -> np.ndarray:
    require_picture_within(path, MAX_CROP_BYTES, MAX_CROP_PIXELS)
    data = np.frombuffer(read_bytes(path, MAX_CROP_BYTES), np.uint8)
    crop = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    if crop is None:
        raise InputError(f"cannot read {path}: it is damaged, or no picture")
    if reason := too_many_pixels(crop.shape[:2], MAX_CROP_PIXELS):  # in a format that only OpenCV reads
        raise InputError(f"{path} is {reason}")
    if crop.dtype == np.uint16 and crop.max() >= 1 << 14:  # or it may hold 12 or 14 bits
        return (crop >> 8).astype(np.uint8)
    if crop.dtype != np.uint8:
        raise InputError(f"{path} holds {crop.dtype} values that do not say what white is; save it with 8 bits")
    return crop


def list_crops(root: Path) -> list[Path]:
    """The pictures in a folder and below it. A folder that is right in it may be a link."""
    linked = sorted(each for each in root.glob("[!.]*") if each.is_symlink() and each.is_dir())
    files = [path for folder in linked for path in list_files(folder, CROP_SUFFIXES)]
    files = list(dict.fromkeys((list_files if files else find_files)(root, CROP_SUFFIXES) + files))
    for path in files:
        if (shown := str(path).encode(errors="replace").decode()) != str(path):
            raise InputError(f"the name of {shown} is not UTF-8; rename it")
    return files


def list_examples(
    path: Path, species_column: str | None = None, group_column: str | None = None
) -> tuple[Examples, list[Path]]:
    """The trees, and the file of each view."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt") and not path.is_dir():
        named = {"species": species_column, "group": group_column}
        return _listed(path, {column: (heading,) for column, heading in named.items() if heading})
    if path.is_file():
        raise InputError(f"{path} is neither a folder of species folders nor a CSV of crops")
    files = list_crops(path)
    if loose := [each for each in files if each.parent == path]:
        raise InputError(f"{loose[0]} is in no species' folder; put each crop in a folder named for its species")
    species = [each.relative_to(path).parts[0] for each in files]
    if splits := sorted({name for name in species if name.casefold() in SPLITS}):
        raise InputError(f"{path / splits[0]} is a part of a data set, and no species; give the folder of one part")
    return Examples.of_views(species, _trees(files, [""] * len(files))), files


def _listed(path: Path, named: dict[str, tuple[str]]) -> tuple[Examples, list[Path]]:
    rows = read_table(path, COLUMNS | named, {"file", "species", *named})
    if not (rows := [row for row in rows if _word(row, "species")]):
        raise InputError(f"{path} gives no crop a species")
    if nameless := [row for row in rows if not row.text("file")]:
        raise InputError(f"{path}, line {nameless[0].line}: there is no file")
    files = [path.parent / row.text("file").replace("\\", "/") for row in rows]
    trees = _trees(files, [_word(row, "tree") for row in rows])
    groups = [_word(row, "group") or tree for row, tree in zip(rows, trees, strict=True)]
    return Examples.of_views([row.text("species") for row in rows], trees, groups, lonlat=_places(rows)), files


def _word(row: Row, column: str) -> str:
    return "" if row.text(column).casefold() in BLANKS else " ".join(row.text(column).split())


def _places(rows: list[Row]) -> np.ndarray | None:
    lonlat = np.array([(row.number("lon", -180, 180), row.number("lat", -90, 90)) for row in rows], float)
    return None if np.isnan(lonlat).any(axis=1).all() else lonlat


def _trees(files: list[Path], ids: list[str]) -> list[str]:
    """A name for each file's tree. Copies of one picture are of one tree, or they would vouch for each other."""
    trees, first = DisjointSet(range(len(files))), dict[object, int]()
    for number, (path, tree) in enumerate(zip(files, ids, strict=True)):
        for key in filter(None, (hashlib.sha256(read_bytes(path, MAX_CROP_BYTES)).digest(), tree)):
            trees.merge(number, first.setdefault(key, number))
    names = {trees[min(own)]: " and ".join(str(files[at]) for at in sorted(own)[:2]) for own in trees.subsets()}
    return [f"the tree in {names[trees[number]]}" for number in range(len(files))]

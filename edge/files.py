"""Finding, naming and safely writing files."""

import hashlib
import io
import os
import re
import shutil
import sys
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from treescout.edge.errors import InputError

PARTIAL = ".partial-"
JPEG_SUFFIXES = (".jpg", ".jpeg")
TIFF_SUFFIXES = (".tif", ".tiff")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".ts", ".avi")
IMAGE_SUFFIXES = (*JPEG_SUFFIXES, *TIFF_SUFFIXES, ".png")


def find_files(source: Path, suffixes: Collection[str]) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist")
    if not (found := list_files(source, suffixes)):
        raise InputError(f"found no {', '.join(suffixes)} file in {source}")
    return found


def list_files(source: Path, suffixes: Collection[str], known: Container[Path] = ()) -> list[Path]:
    """`source` itself, or the files below it in natural order, so that 9 comes before 10.

    Hidden files and folders are left out: macOS puts a `._` twin beside every image on a card.
    """
    found = [
        path
        for path in (source.rglob("*") if source.is_dir() else [source])
        if path not in known
        and path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
        and path.is_file()
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.as_posix()))


@contextmanager
def open_within(path: Path, limit: int) -> Iterator[BinaryIO]:
    """A file to read, unless it has more than `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20} MB")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_bytes(path: Path, limit: int) -> bytes:
    with open_within(path, limit) as file:
        return file.read()


def read_text(path: Path, limit: int, max_lines: int | None = None) -> str:
    data = read_bytes(path, limit)
    if max_lines and max(data.count(b"\n"), data.count(b"\r")) > max_lines:
        raise InputError(f"{path} is longer than the limit of {max_lines:,} lines")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def sha256(path: Path, limit: int = sys.maxsize) -> str:
    return hashlib.sha256(read_bytes(path, limit)).hexdigest()


def require_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists; choose another name")


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder; choose another --out")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to write a file or folder that appears at `path` whole, or not at all."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix=f"{PARTIAL}{path.name[:40]}-", dir=path.parent))
    try:
        draft = scratch / path.name
        yield draft
        if path.is_dir():  # empty, and perhaps the user's working directory, so it has to stay
            for entry in draft.iterdir():
                entry.rename(path / entry.name)
        else:
            if draft.is_file():
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())  # or a power cut could leave the name without the content
            draft.replace(path)
    finally:
        shutil.rmtree(scratch)

"""What the loop needs of a source."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from treescout.edge.errors import UnusableFrameError
from treescout.edge.frame import Frame, Skipped
from treescout.edge.geodesy import MapGrid
from treescout.edge.threads import mapped_ahead

SAMPLE_BYTES = 4096

Frames = Generator[Frame | Skipped | None, None, None]
"""None says that nothing worth mapping has come for a while."""


class Source(ABC):
    """A sequence of frames on one map."""

    live = False
    grid: MapGrid | None = None  # at the latest from its first frame on
    read = 0  # how many frames it has come to, with those of earlier runs
    total: int | None = None
    notes: tuple[str, ...] = ()  # what the user should know, once its frames have been read

    @abstractmethod
    def frames(self, done: Collection[str] = (), last: str | None = None) -> Frames:
        """The frames that are not yet done, in order. `last` is the last of those that were mapped."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Tells this source from any other."""

    def grid_at(self, lon: float, lat: float) -> MapGrid:
        self.grid = self.grid or MapGrid.around(lon, lat)
        return self.grid


class FileSource(Source):
    """Frames that can be read in any order."""

    names: Sequence[str]  # of its frames, in order
    most_readers = 4

    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        self.files = name_files(root, files)

    @abstractmethod
    def load(self, name: str) -> Frame | None:
        """One frame, or None where there is nothing to see. Called from several threads at once."""

    def frames(self, done: Collection[str] = (), last: str | None = None) -> Frames:
        """Decoded ahead on a bounded queue."""
        waiting = [name for name in self.names if name not in done]
        self.read, self.total = len(self.names) - len(waiting), len(self.names)
        with closing(mapped_ahead(self.load_or_skip, waiting, self.most_readers)) as frames:
            for frame in frames:
                if frame:
                    self.read += 1
                    yield frame
                else:
                    self.total -= 1

    def fingerprint(self) -> str:
        return fingerprint_files(self.files)

    def load_or_skip(self, name: str) -> Frame | Skipped | None:
        try:
            return self.load(name)
        except UnusableFrameError as error:
            return Skipped(name, str(error))
        except OSError as error:
            return Skipped(name, f"cannot be read: {error.strerror or error.__cause__ or error}")


def name_files(root: Path, files: Iterable[Path]) -> dict[str, Path]:
    folder = root if root.is_dir() else root.parent
    # A name that is not valid Unicode could be stored nowhere, so its stray bytes are spelt out.
    return {os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace"): path for path in files}


def fingerprint_files(files: dict[str, Path]) -> str:
    """Identifies files by name, size and samples of content, wherever they have been copied to."""
    digest = hashlib.sha256()
    for name, path in files.items():
        digest.update(name.encode())
        with suppress(OSError), path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            for offset in range(0, size, size // 4 + 1):
                file.seek(offset)
                digest.update(b"%d%b" % (size, file.read(SAMPLE_BYTES)))
    return digest.hexdigest()[:16]


def require_on_map(grid: MapGrid, lon: float, lat: float) -> None:
    if not grid.holds(lon, lat):
        raise UnusableFrameError("too far from the other images to share a map with them; map it separately")

"""What the loop needs of a source, and reading ahead of it."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Container, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from treescout.edge.errors import UnusableFrameError
from treescout.edge.frame import Frame, Skipped
from treescout.edge.geodesy import MapGrid

MAX_READERS = 4
SAMPLE_BYTES = 4096


class Source(ABC):
    """A recorded sequence of frames on one map."""

    grid: MapGrid
    names: Sequence[str]  # of its frames, in order

    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        folder = root if root.is_dir() else root.parent
        # A name that is not valid Unicode could be stored nowhere, so its stray bytes are spelt out.
        self.files = {
            os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace"): path for path in files
        }

    @abstractmethod
    def load(self, name: str) -> Frame | None:
        """One frame, or None where there is nothing to see. Called from several threads at once."""

    def frames(self, done: Container[str] = ()) -> Generator[Frame | Skipped, None, None]:
        """The frames not yet done, in order, decoded ahead on a bounded queue."""
        readers = min(os.cpu_count() or 1, MAX_READERS)
        with ThreadPoolExecutor(readers, "treescout-reader") as pool:
            loads = (pool.submit(self._load_or_skip, name) for name in self.names if name not in done)
            yield from filter(None, _in_order(loads, readers))

    def fingerprint(self) -> str:
        """Identifies the files by name, size and samples of content, wherever they have been copied to."""
        digest = hashlib.sha256()
        for name, path in self.files.items():
            digest.update(name.encode())
            with suppress(OSError), path.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                for offset in range(0, size, size // 4 + 1):
                    file.seek(offset)
                    digest.update(b"%d%b" % (size, file.read(SAMPLE_BYTES)))
        return digest.hexdigest()[:16]

    def _load_or_skip(self, name: str) -> Frame | Skipped | None:
        try:
            return self.load(name)
        except UnusableFrameError as error:
            return Skipped(name, str(error))
        except OSError as error:
            return Skipped(name, f"cannot be read: {error.strerror or error.__cause__ or error}")


def require_on_map(grid: MapGrid, lon: float, lat: float) -> None:
    if not grid.holds(lon, lat):
        raise UnusableFrameError("too far from the other images to share a map with them; map it separately")


def _in_order(
    loads: Iterable[Future[Frame | Skipped | None]], ahead: int
) -> Generator[Frame | Skipped | None, None, None]:
    queue: deque[Future[Frame | Skipped | None]] = deque()
    for load in loads:
        queue.append(load)
        if len(queue) > ahead:
            yield queue.popleft().result()
    while queue:
        yield queue.popleft().result()

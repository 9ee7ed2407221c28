"""Embedding crops on the ground, from files or from an archive."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.engines.base import Engine
from treescout.edge.engines.selection import open_engine
from treescout.edge.images import resize
from treescout.edge.progress import Progress, silent
from treescout.edge.threads import mapped_ahead

CHUNK = 32
MOST_READERS = 4

T = TypeVar("T")


class Embedder:
    """A bundle's TreeSpecViT. Its engine is loaded on first use, which stored embeddings often make needless."""

    def __init__(self, bundle: Bundle, opener: Callable[[], Engine] | None = None, progress: Progress = silent) -> None:
        self.card, self._progress = bundle.manifest.treespecvit, progress
        self._opener = opener or (lambda: open_engine(bundle))
        self._engine: Engine | None = None

    def __call__(self, items: Sequence[T], read: Callable[[T], np.ndarray]) -> np.ndarray:
        """The embedding of each item, of which `read` gives the picture, at any size."""
        side_px, embeddings = self.card.input_px, np.empty((len(items), self.card.embedding_size), np.float32)
        starts = range(0, len(items), CHUNK)

        def read_chunk(start: int) -> np.ndarray:
            return np.stack([resize(read(item), side_px, side_px) for item in items[start : start + CHUNK]])

        for start, crops in zip(starts, mapped_ahead(read_chunk, starts, MOST_READERS), strict=True):
            self._engine = self._engine or self._opener()
            embeddings[start : start + CHUNK] = self._engine.embed(crops)
            self._progress("Embedding", start + len(crops), len(items))
        return embeddings

    def __enter__(self) -> "Embedder":
        return self

    def __exit__(self, *_: object) -> None:
        if self._engine:
            self._engine.close()

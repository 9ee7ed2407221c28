"""What is made once on a machine and kept: engines, the crop kernel, timings and empty archives."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from treescout.edge.engines.errors import EngineError
from treescout.edge.files import staged

DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("TREESCOUT_CACHE") or user_cache_path("treescout", appauthor=False))


class CacheEntry:
    """A file named for all that its content depends on.

    It starts with its own hash. A drone loses power without warning, and TensorRT may crash on a damaged plan.
    """

    def __init__(self, name: str, *facts: object) -> None:
        stem, _, suffix = name.rpartition(".")
        self.path = cache_folder() / f"{stem}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.{suffix}"

    def read(self) -> bytes | None:
        """None if it is missing or damaged."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def write(self, content: bytes) -> None:
        try:
            with staged(self.path) as draft:
                draft.write_bytes(hashlib.sha256(content).digest() + content)
        except OSError as error:
            raise EngineError(
                f"cannot write to the cache {self.path.parent}: {error.strerror}; "
                "set TREESCOUT_CACHE to a writable folder with free space"
            ) from error

    def offer(self, content: bytes) -> None:
        """Write what can as well be made again, if there is a place for it."""
        with suppress(EngineError):
            self.write(content)


def require_writable_cache() -> None:
    CacheEntry("writable.note").write(b"")

"""What building a TensorRT plan and running one share: the library, the input shapes and the place in the cache."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from treescout.edge.bundle import Bundle, graph_name
from treescout.edge.cache import CacheEntry
from treescout.edge.engines.base import MAX_BATCH, TYPICAL_BATCH, TYPICAL_TILE_PX
from treescout.edge.engines.cuda import open_gpu
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.jetson import jetson_release
from treescout.edge.manifest import Network, Precision
from treescout.edge.tiling import MAX_TILE_PX, STRIDE_PX

log = logging.getLogger(__name__)

OLDEST_VERSION = (10, 3)
INPUT = "images"

Shape = tuple[int, ...]


class Profile(NamedTuple):
    """The input shapes that a plan takes. It is tuned for the typical one."""

    smallest: Shape
    typical: Shape
    largest: Shape


def input_profile(bundle: Bundle, network: Network) -> Profile:
    if network == "finder":
        return Profile((1, STRIDE_PX, STRIDE_PX, 3), (1, *TYPICAL_TILE_PX, 3), (1, MAX_TILE_PX, MAX_TILE_PX, 3))
    side = bundle.manifest.treespecvit.input_px
    return Profile(*((batch, side, side, 3) for batch in (1, TYPICAL_BATCH, MAX_BATCH)))


@dataclass(frozen=True)
class Library:
    """TensorRT and the one logger that it allows a process."""

    api: Any
    logger: Any
    errors: list[str]

    @contextmanager
    def attempt(self, task: str) -> Iterator[None]:
        """Turns a failure within into an error that names `task`."""
        self.errors.clear()
        try:
            yield
        except (RuntimeError, TypeError, ValueError) as error:  # a TypeError is a constructor that returned null
            cause = self.errors[0] if self.errors else error  # those after the first only follow from it
            raise EngineError(f"TensorRT cannot {task}: {cause}") from error


def required(result: Any) -> Any:
    """Most TensorRT calls fail by logging the cause and returning False or None."""
    if result is None or result is False:
        raise RuntimeError("it logged no cause")
    return result


@cache
def load_tensorrt() -> Library:
    remedy = (
        "install JetPack 6.1 or later (sudo apt install nvidia-jetpack) and make the venv with --system-site-packages"
        if jetson_release()
        else 'run pip install ".[tensorrt]"'
    )
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        raise EngineError(f"TensorRT cannot be imported ({error}); {remedy}") from error
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise EngineError(f"TensorRT {tensorrt.__version__} is older than {oldest}; {remedy}")
    errors: list[str] = []

    class Logger(tensorrt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            log.debug("%s", message)
            if int(severity) <= int(tensorrt.ILogger.Severity.ERROR):
                errors.append(message)

    return Library(tensorrt, Logger(), errors)


def describe_target() -> str:
    """A plan runs only on the version and the kind of GPU that built it."""
    library, gpu = load_tensorrt(), open_gpu()
    return f"TensorRT {library.api.__version__} on {gpu.name} ({gpu.architecture})"


def plan_entry(bundle: Bundle, network: Network, precision: Precision, suffix: str = "plan") -> CacheEntry:
    graph_hash = bundle.manifest.files[graph_name(network, precision)]
    return CacheEntry(f"{network}.{precision}.{suffix}", graph_hash, input_profile(bundle, network), describe_target())

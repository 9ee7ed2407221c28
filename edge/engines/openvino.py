"""OpenVINO: the tuned path on x86."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import cv2
import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.cache import CacheEntry
from treescout.edge.engines.base import Engine
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.offline import import_openvino
from treescout.edge.manifest import NETWORKS, Network, Precision
from treescout.edge.threads import cores

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_PRECISION_HINT": "f32",  # or it silently computes in bfloat16 where the processor has it
    "ENABLE_CPU_PINNING": False,  # the cores are shared with the threads that decode
    "CPU_RUNTIME_CACHE_CAPACITY": 500,  # or it keeps some megabytes for every size of input that it has seen
}
# A change of shape costs as much as two crops, and a lone crop as much as a batch, so TreeSpecViT has one shape.
# Its layers are too small to share out well among cores, so batches run side by side.
BATCH, MOST_STREAMS = 4, 4


@cache
def _core() -> Any:
    """One for the process. Each swaps the signal stack, and two closed out of order make Ctrl-C a crash."""
    return import_openvino().Core()


class OpenVinoEngine(Engine):
    name = "openvino"

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        super().__init__(bundle, precision)
        try:
            finder, treespecvit = (bundle.graph(each, precision).read_bytes() for each in NETWORKS)
            shape = [BATCH, self.card.input_px, self.card.input_px, 3]
            _core()
            with ThreadPoolExecutor() as pool:
                compiling = pool.submit(_compile, finder)
                self._queue = _queue(_compile(treespecvit, shape, min(cores(), MOST_STREAMS)))
                self._finder = compiling.result().create_infer_request()
        except (ImportError, RuntimeError) as error:
            raise EngineError(f"OpenVINO cannot load the {precision} graphs: {error}") from error

    @classmethod
    def describe(cls) -> str:
        try:
            return f"OpenVINO {import_openvino().__version__.partition('-')[0]} on the CPU"
        except ImportError as error:
            raise EngineError(f"OpenVINO cannot be imported ({error}); on x86, run pip install openvino") from error

    def _infer(self, network: Network, batches: Sequence[np.ndarray]) -> list[np.ndarray]:
        if network == "finder":
            return [self._finder.infer(batch, share_inputs=True)[0] for batch in batches]
        outputs = [np.empty((len(batch), self.card.embedding_size), np.float32) for batch in batches]
        try:
            for batch, output in zip(batches, outputs, strict=True):
                for start in range(0, len(batch), BATCH):
                    crops = batch.take(range(start, start + BATCH), axis=0, mode="clip")  # the last fills any room
                    self._queue.start_async(crops, output[start : start + BATCH])
        finally:  # on Ctrl-C too, since dropping a busy queue can deadlock
            self._queue.wait_all()
        return outputs

    def close(self) -> None:
        self._finder = self._queue = None


def _compile(graph: bytes, shape: list[int] | None = None, streams: int = 1) -> Any:
    """Kept in the cache, since it takes several times as long as loading the result."""
    core, settings = _core(), SETTINGS | {"NUM_STREAMS": streams}
    facts = (hashlib.sha256(graph).hexdigest(), settings, shape, import_openvino().__version__)
    entry = CacheEntry("openvino.blob", *facts, cv2.getCPUFeaturesLine(), core.get_property("CPU", "FULL_DEVICE_NAME"))
    if blob := entry.read():
        with suppress(RuntimeError):
            return core.import_model(blob, "CPU", settings)
    model = core.read_model(graph)  # from bytes, which no path on Windows can upset
    if shape:
        model.reshape(shape)
    compiled = core.compile_model(model, "CPU", settings)
    entry.offer(compiled.export_model().getvalue())
    return compiled


def _queue(compiled: Any) -> Any:
    """Requests that run side by side, each of which copies its output to the array that it was started with."""
    queue = import_openvino().AsyncInferQueue(compiled)
    queue.set_callback(lambda request, output: np.copyto(output, request.get_output_tensor().data[: len(output)]))
    return queue

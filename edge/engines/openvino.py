"""OpenVINO: the tuned path on x86."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.engines.base import Engine
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.offline import import_openvino
from treescout.edge.manifest import NETWORKS, Network, Precision

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_PRECISION_HINT": "f32",  # or it silently computes in bfloat16 where the processor has it
    "ENABLE_CPU_PINNING": False,  # the cores are shared with the threads that decode
    "CPU_RUNTIME_CACHE_CAPACITY": 500,  # or it keeps some megabytes for every size of input that it has seen
}
BATCH_SIZES = (16, 8, 4, 2, 1)  # few enough to stay in that cache


@cache
def _core() -> Any:
    """One for the process. Each swaps the signal stack, and two closed out of order make Ctrl-C a crash."""
    return import_openvino().Core()


class OpenVinoEngine(Engine):
    name = "openvino"

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        super().__init__(bundle, precision)
        try:
            core = _core()
            # From bytes, which no path on Windows can upset.
            models = {each: core.read_model(bundle.graph(each, precision).read_bytes()) for each in NETWORKS}
            self._requests = {
                network: core.compile_model(model, "CPU", SETTINGS).create_infer_request()
                for network, model in models.items()
            }
        except (ImportError, RuntimeError) as error:
            raise EngineError(f"OpenVINO cannot load the {precision} graphs: {error}") from error

    @classmethod
    def describe(cls) -> str:
        try:
            return f"OpenVINO {import_openvino().__version__.partition('-')[0]} on the CPU"
        except ImportError as error:
            raise EngineError(f"OpenVINO cannot be imported ({error}); on x86, run pip install openvino") from error

    def _infer(self, network: Network, batches: Sequence[np.ndarray]) -> list[np.ndarray]:
        infer = self._requests[network].infer
        outputs = ([infer(part, share_inputs=True)[0] for part in _in_known_sizes(batch)] for batch in batches)
        return [np.concatenate(parts) for parts in outputs]

    def close(self) -> None:
        self._requests.clear()


def _in_known_sizes(batch: np.ndarray) -> Iterator[np.ndarray]:
    for size in BATCH_SIZES:
        while len(batch) >= size:
            yield batch[:size]
            batch = batch[size:]

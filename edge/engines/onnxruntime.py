"""ONNX Runtime: runs everywhere, and is the numerical reference."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.engines.base import Engine
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.offline import import_onnxruntime
from treescout.edge.manifest import NETWORKS, Network, Precision
from treescout.edge.threads import cores


def open_session(graph: bytes, *, literal: bool = False) -> Any:
    """A session on the CPU. A `literal` one computes Q/DQ nodes as written, and not with integer kernels."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    if cores() < (os.cpu_count() or 0):  # by itself it takes all the host's
        options.intra_op_num_threads = cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.x64quantprecision", "1")  # INT8 sums overflow without VNNI
    options.add_session_config_entry("session.disable_quant_qdq", str(int(literal)))
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeEngine(Engine):
    name = "onnxruntime"

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        super().__init__(bundle, precision)
        graphs = {network: bundle.graph(network, precision).read_bytes() for network in NETWORKS}
        try:
            self._sessions = {network: open_session(graph) for network, graph in graphs.items()}
        except Exception as error:  # its errors share no base class
            raise EngineError(f"ONNX Runtime cannot load the {precision} graphs: {error}") from error

    @classmethod
    def describe(cls) -> str:
        try:
            return f"ONNX Runtime {import_onnxruntime().__version__} on the CPU"
        except ImportError as error:
            raise EngineError(f"ONNX Runtime cannot be imported ({error}); run pip install onnxruntime") from error

    def _infer(self, network: Network, batches: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self._sessions[network].run(None, {"images": batch})[0] for batch in batches]

    def close(self) -> None:
        self._sessions.clear()

"""ONNX Runtime: runs everywhere, and is the numerical reference."""

from typing import Any

import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.engines.base import Engine, EngineError
from treescout.edge.engines.offline import import_onnxruntime
from treescout.edge.manifest import NETWORKS, Network, Precision


def open_session(graph: bytes, *, literal: bool = False) -> Any:
    """A session on the CPU. A `literal` one computes Q/DQ nodes as written, and not with integer kernels."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.log_severity_level = 3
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

    def _infer(self, network: Network, images: np.ndarray) -> np.ndarray:
        return self._sessions[network].run(None, {"images": images})[0]

    def close(self) -> None:
        self._sessions.clear()

"""The layers of an ONNX graph that could run in INT8, and what flows into them."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from treescout.edge.engines.onnxruntime import open_session

SAMPLES_PER_LAYER = 1 << 19


@dataclass(frozen=True)
class Layer:
    """A convolution, or a product with a constant matrix.

    Products of two activations are not layers: quantizing them would break TensorRT's fused attention.
    """

    name: str
    is_conv: bool
    weight: np.ndarray  # outputs x inputs (one, if depthwise) x kernel
    multiply_adds: int
    samples: np.ndarray  # of its input: positions x channels
    peaks: np.ndarray  # of each input channel, over all positions

    @property
    def depthwise(self) -> bool:
        return self.weight.shape[1] != len(self.peaks)


def count_multiply_adds(model: onnx.ModelProto, batch: np.ndarray) -> dict[str, int]:
    """For each node that multiplies matrices, on this input."""
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    names = list(dict.fromkeys(name for node in nodes for name in (node.input[0], node.output[0])))
    tensors = dict(zip(names, _tapped(model, names).run(names, {"images": batch}), strict=True))
    kernels = {each.name: int(np.prod(each.dims[1:])) for each in model.graph.initializer}
    return {
        node.name: tensors[node.output[0]].size
        * (kernels[node.input[1]] if node.op_type == "Conv" else tensors[node.input[0]].shape[-1])
        for node in nodes
    }


def observe_layers(model: onnx.ModelProto, batches: Sequence[np.ndarray]) -> list[Layer]:
    weights = {each.name: each for each in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "MatMul") and node.input[1] in weights]
    names = list(dict.fromkeys(node.input[0] for node in nodes))
    session, rng = _tapped(model, names), np.random.default_rng(0)
    samples: dict[str, list[np.ndarray]] = {node.name: [] for node in nodes}
    peaks: dict[str, list[np.ndarray]] = {node.name: [] for node in nodes}
    for batch in batches:
        tensors = dict(zip(names, session.run(names, {"images": batch}), strict=True))
        for node in nodes:
            tensor = np.moveaxis(tensors[node.input[0]], 1 if node.op_type == "Conv" else -1, -1)
            positions = tensor.reshape(-1, tensor.shape[-1])
            count = SAMPLES_PER_LAYER // (len(batches) * tensor.shape[-1]) + 1
            samples[node.name].append(positions[rng.integers(len(positions), size=count)])
            peaks[node.name].append(np.abs(positions).max(axis=0))

    multiply_adds = count_multiply_adds(model, batches[0])
    layers = []
    for node in nodes:
        is_conv, weight = node.op_type == "Conv", numpy_helper.to_array(weights[node.input[1]])
        layers.append(
            Layer(
                node.name,
                is_conv,
                weight if is_conv else weight.T[:, :, None, None],
                multiply_adds[node.name],
                np.concatenate(samples[node.name]),
                np.max(peaks[node.name], axis=0),
            )
        )
    return layers


def _tapped(model: onnx.ModelProto, names: Sequence[str]) -> Any:
    """A session that can also return these inner tensors."""
    tapped = deepcopy(model)
    known = {output.name for output in model.graph.output}
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in known)
    return open_session(tapped.SerializeToString())

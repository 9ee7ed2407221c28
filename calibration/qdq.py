"""Writing INT8 into an ONNX graph as Quantize/Dequantize pairs.

This is the one form that TensorRT, OpenVINO and ONNX Runtime all take: signed, symmetric, FP32 scales, a
scale for each output channel of a weight, and a bias and an output left in FP32.
"""

from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from treescout.calibration.ranges import Plan


def insert_qdq(model: onnx.ModelProto, plans: Mapping[str, Plan]) -> onnx.ModelProto:
    """A copy of `model` in which the layers with a plan are INT8."""
    model = deepcopy(model)
    editor = _Editor(model.graph)
    plans = dict(plans)
    folded = editor.fold_gains(plans)
    for node in editor.original:
        if node.name in plans:
            editor.quantize(node, plans[node.name], apply_gains=node.name not in folded)
        else:
            editor.nodes.append(node)
    editor.finish()
    return model


class _Editor:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.original = [deepcopy(node) for node in graph.node]
        self.nodes: list[onnx.NodeProto] = []
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.producers = {name: node for node in self.original for name in node.output}
        self.uses = Counter(name for node in self.original for name in node.input)

    def fold_gains(self, plans: dict[str, Plan]) -> set[str]:
        """Move input gains into the convolution before, where only a ReLU or nothing lies between."""
        folded = set()
        for node in self.original:
            gains = plans[node.name].gains if node.name in plans else None
            before = self._sole_producer(node)
            if before is not None and before.op_type == "Relu":
                before = self._sole_producer(before)
            if gains is None or node.op_type != "Conv" or before is None or before.op_type != "Conv":
                continue
            by_output = gains[:, None, None, None]
            self._replace_input(before, 1, self.constants[before.input[1]] * by_output)
            self._replace_input(before, 2, self._bias(before) * gains)
            if earlier := plans.get(before.name):
                plans[before.name] = replace(
                    earlier,
                    weight=earlier.weight * by_output,
                    weight_scales=earlier.weight_scales * gains,
                    bias_shift=earlier.bias_shift * gains,
                )
            folded.add(node.name)
        return folded

    def quantize(self, node: onnx.NodeProto, plan: Plan, apply_gains: bool) -> None:
        is_conv, source = node.op_type == "Conv", node.input[0]
        if plan.gains is not None and apply_gains:
            gains = self._constant(f"{node.name}.gains", plan.gains[None, :, None, None] if is_conv else plan.gains)
            source = self._node("Mul", [source, gains], f"{node.name}.equalised")
        node.input[0] = self._pair(source, np.array(plan.input_scale), f"{node.name}.input")
        weight = self._constant(f"{node.name}.1", plan.weight if is_conv else plan.weight[:, :, 0, 0].T)
        node.input[1] = self._pair(weight, plan.weight_scales, f"{node.name}.weight", axis=0 if is_conv else 1)
        if is_conv:  # a matrix product has no bias of its own
            self._replace_input(node, 2, self._bias(node) + plan.bias_shift)
        self.nodes.append(node)

    def finish(self) -> None:
        used = {name for node in self.nodes for name in node.input}
        for field in ("node", "initializer", "value_info"):
            self.graph.ClearField(field)
        self.graph.node.extend(self.nodes)
        self.graph.initializer.extend(
            numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in used
        )

    def _pair(self, source: str, scales: np.ndarray, name: str, **axis: int) -> str:
        self.constants[f"{name}.zero"] = np.zeros(scales.shape, np.int8)
        grid = [self._constant(f"{name}.scale", scales), f"{name}.zero"]
        quantized = self._node("QuantizeLinear", [source, *grid], f"{name}.int8", **axis)
        return self._node("DequantizeLinear", [quantized, *grid], f"{name}.float", **axis)

    def _node(self, kind: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def _constant(self, name: str, value: np.ndarray) -> str:
        self.constants[name] = np.asarray(value, np.float32)
        return name

    def _replace_input(self, node: onnx.NodeProto, index: int, value: np.ndarray) -> None:
        """Under a name of its own, since the exporter lets nodes share equal constants."""
        node.input.extend([""] * (index + 1 - len(node.input)))
        node.input[index] = self._constant(f"{node.name}.{index}", value)

    def _bias(self, conv: onnx.NodeProto) -> np.ndarray | float:
        return self.constants[conv.input[2]] if len(conv.input) > 2 else 0.0

    def _sole_producer(self, node: onnx.NodeProto) -> onnx.NodeProto | None:
        """The node that computes this one's input, if it does so for no other."""
        return self.producers.get(node.input[0]) if node.input and self.uses[node.input[0]] == 1 else None

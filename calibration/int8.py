"""Post-training quantization of one graph, leaving the layers that it would harm in FP32."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnx

from treescout.calibration.gates import Criterion
from treescout.calibration.layers import Layer, count_multiply_adds, observe_layers
from treescout.calibration.qdq import insert_qdq
from treescout.calibration.ranges import RANGES, Method, Plan, RangeMethod, plan_layer
from treescout.edge.engines.onnxruntime import open_session
from treescout.edge.engines.reference import relative_error
from treescout.edge.manifest import Gate
from treescout.edge.progress import Progress

PROBE_BATCHES = 8
MIN_INT8_SHARE = 0.55  # with less, INT8 would not be worth its name


@dataclass(frozen=True)
class _Trial:
    """Compares variants of a graph with the original, on fixed inputs."""

    model: onnx.ModelProto
    batches: Sequence[np.ndarray]

    @cached_property
    def expected(self) -> list[np.ndarray]:
        return self.outputs({})

    def outputs(self, plans: Mapping[str, Plan]) -> list[np.ndarray]:
        session = open_session(insert_qdq(self.model, plans).SerializeToString(), literal=True)
        return [session.run(None, {"images": batch})[0] for batch in self.batches]

    def error(self, plans: Mapping[str, Plan]) -> float:
        return float(np.mean(np.square(list(map(relative_error, self.outputs(plans), self.expected)))))

    def score(self, plans: Mapping[str, Plan], criterion: Criterion) -> float:
        return criterion.measure(self.outputs(plans), self.expected)


def quantize(
    graph: Path,
    calibration: Sequence[np.ndarray],
    held_out: Sequence[np.ndarray],
    criterion: Criterion,
    ranges: RangeMethod | None,
    progress: Progress,
) -> tuple[onnx.ModelProto, Gate]:
    """Every choice is made on the `calibration` batches; the gate alone is measured on `held_out`."""
    model = onnx.load(graph, load_external_data=False)
    layers = observe_layers(model, calibration)
    probe = _Trial(model, calibration[:: max(1, len(calibration) // PROBE_BATCHES)])
    method, plans = _best_method(layers, probe, ranges)

    harm = {}
    for done, layer in enumerate(layers, 1):
        harm[layer.name] = probe.error({layer.name: plans[layer.name]}) / layer.multiply_adds
        progress(f"Quantizing {graph.name}", done, len(layers))
    worst_first = sorted(layers, key=lambda layer: -harm[layer.name])

    def without(count: int) -> dict[str, Plan]:
        return {layer.name: plans[layer.name] for layer in worst_first[count:]}

    total = sum(count_multiply_adds(model, calibration[0]).values())
    shares = np.cumsum([layer.multiply_adds for layer in reversed(worst_first)])[::-1] / total
    trial, most = _Trial(model, calibration), max(int((shares >= MIN_INT8_SHARE).sum()) - 1, 0)
    spared = bisect_left(range(most), True, key=lambda count: trial.score(without(count), criterion) >= criterion.aim)
    gate = Gate(
        measure=criterion.name,
        value=round(_Trial(model, held_out).score(without(spared), criterion), 4),
        required=criterion.required,
        int8_share=round(shares[spared], 3),
        method=str(method),
        float_layers=[layer.name for layer in layers if layer.name not in without(spared)],
    )
    return insert_qdq(model, without(spared)), gate


def _best_method(layers: Sequence[Layer], probe: _Trial, ranges: RangeMethod | None) -> tuple[Method, dict[str, Plan]]:
    """The best range method, and then equalisation and bias correction only if each helps."""

    @cache
    def tried(method: Method) -> tuple[float, dict[str, Plan]]:
        plans = {layer.name: plan_layer(layer, method) for layer in layers}
        return probe.error(plans), plans

    def best(*methods: Method) -> Method:
        return min(methods, key=lambda method: tried(method)[0])

    method = best(*(Method(each) for each in ([ranges] if ranges else RANGES)))
    method = best(method, replace(method, equalise=False))
    method = best(method, replace(method, correct_bias=False))
    return method, tried(method)[1]

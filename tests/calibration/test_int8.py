import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from treescout.calibration.gates import EMBEDDING_CRITERION
from treescout.calibration.int8 import quantize
from treescout.calibration.layers import count_multiply_adds, observe_layers
from treescout.calibration.qdq import insert_qdq
from treescout.calibration.ranges import Method, plan_layer
from treescout.edge.engines.onnxruntime import open_session
from treescout.edge.engines.reference import relative_error
from treescout.edge.manifest import NETWORKS
from treescout.edge.progress import silent


def toy(activation="Relu"):
    """Pointwise, depthwise and matrix layers, with channels whose ranges differ a thousandfold."""
    rng, loudness = np.random.default_rng(0), np.geomspace(0.05, 50, 16)[:, None, None, None]
    weights = {
        "w1": rng.normal(size=(16, 3, 1, 1)) * loudness,
        "w2": rng.normal(size=(16, 1, 3, 3)) / loudness,
        "w3": rng.normal(size=(16, 64)),
    }
    nodes = [
        helper.make_node("Conv", ["images", "w1"], ["a"], "pointwise"),
        helper.make_node(activation, ["a"], ["b"], "activation"),
        helper.make_node("Conv", ["b", "w2"], ["c"], "depthwise", group=16),
        helper.make_node("Flatten", ["c"], ["d"], "flatten"),
        helper.make_node("MatMul", ["d", "w3"], ["out"], "matrix"),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("images", "out")]
    constants = [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "toy", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def batches(seed):
    return list(np.random.default_rng(seed).normal(1, 1, (4, 64, 3, 3, 3)).astype(np.float32))


def outputs(model, method):
    plans = {layer.name: plan_layer(layer, method) for layer in observe_layers(model, batches(1))}
    graphs = (insert_qdq(model, plans), model)
    return [
        open_session(each.SerializeToString(), literal=True).run(None, {"images": batches(2)[0]})[0] for each in graphs
    ]


def test_multiply_adds_are_counted():
    assert count_multiply_adds(toy(), batches(0)[0][:1]) == {
        "pointwise": 9 * 3 * 16,
        "depthwise": 9 * 16,
        "matrix": 16 * 64,
    }


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
@pytest.mark.parametrize("ranges", ["max", "percentile", "mse"])
def test_equalisation_rescues_uneven_channels(activation, ranges):
    assert relative_error(*outputs(toy(activation), Method(ranges, equalise=False))) > 0.15
    assert relative_error(*outputs(toy(activation), Method(ranges))) < 0.04


def test_bias_correction_removes_the_mean_error():
    def mean_error(correct_bias):
        return np.abs(np.subtract(*outputs(toy(), Method("max", False, correct_bias))).mean(axis=0)).mean()

    assert mean_error(True) < mean_error(False) / 2


def test_a_harmful_layer_is_left_in_float_and_the_gate_is_measured_on_other_data(tmp_path):
    model = toy()
    # Only small differences between large inputs matter to the first layer, and INT8 cannot hold them.
    first = numpy_helper.to_array(model.graph.initializer[0])
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(first - first.mean(axis=1, keepdims=True), "w1"))
    onnx.save(model, tmp_path / "toy.onnx")
    calibration, held_out = ([batch + 300 for batch in batches(seed)] for seed in (1, 2))

    _, gate = quantize(tmp_path / "toy.onnx", calibration, held_out, EMBEDDING_CRITERION, None, silent)
    assert "pointwise" in gate.float_layers
    assert gate.passed
    assert 0.55 < gate.int8_share < 0.75
    _, gate = quantize(
        tmp_path / "toy.onnx", calibration, [30 * each for each in batches(2)], EMBEDDING_CRITERION, None, silent
    )
    assert not gate.passed


@pytest.mark.parametrize("network", NETWORKS)
def test_the_shipped_graphs_are_signed_symmetric_qdq(bundle, network):
    model = onnx.load(bundle.graph(network, "int8"))
    onnx.checker.check_model(model)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    pairs = [node for node in model.graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(pairs) > 100
    for scale, zero in ((constants[node.input[1]], constants[node.input[2]]) for node in pairs):
        assert (scale.dtype, zero.dtype) == (np.float32, np.int8)
        assert (scale > 0).all()
        assert not zero.any()

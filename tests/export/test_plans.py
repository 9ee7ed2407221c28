"""Building TensorRT plans: the cache, on the pretend GPU, and every shipped graph, on NVIDIA's real builder."""

import contextlib
import logging
import re
import signal
import sys
import types

import onnx
import pytest

from tests.doubles import tensorrt
from tests.doubles.fixtures import forget_libraries
from treescout.edge.engines.base import PRECISIONS
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.plans import input_profile, load_tensorrt, plan_entry
from treescout.edge.manifest import NETWORKS
from treescout.edge.progress import silent
from treescout.export.plans import build_plan, build_plans

# Before adding one, look it up in docs/operators.md of onnx-tensorrt, as it stood at version 10.3.
OPERATORS = {
    *("Add", "Cast", "Concat", "Conv", "DequantizeLinear", "Div", "Gemm", "HardSwish", "LayerNormalization", "MatMul"),
    *("Mul", "Pad", "QuantizeLinear", "ReduceMean", "Relu", "Reshape", "Resize", "Shape", "Sigmoid", "Slice"),
    *("Softmax", "Squeeze", "Sub", "Transpose", "Unsqueeze"),
}
every_graph = pytest.mark.parametrize(("network", "precision"), [(a, b) for a in NETWORKS for b in PRECISIONS])


@every_graph
def test_graphs_keep_to_what_tensorrt_10_3_takes(bundle, network, precision):
    model = onnx.load(bundle.graph(network, precision))
    graph, constants = model.graph, {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    assert [(each.domain, 17 <= each.version <= 20) for each in model.opset_import] == [("", True)]
    assert not model.functions
    assert {node.op_type for node in graph.node} <= OPERATORS
    assert {node.op_type for node in graph.node if "images" in node.input} <= {"Cast", "Shape"}
    assert graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero = (constants[name] for name in node.input[1:])
            assert (scale.dtype, zero.dtype) == ("float32", "int8")  # FP16 scales fail to build on Orin
            assert (scale > 0).all()
            assert not zero.any()
        elif node.op_type == "Resize":
            assert attributes["mode"] in (b"nearest", b"linear")
            assert not attributes.get("antialias")
        elif node.op_type in ("ReduceMean", "Squeeze", "Unsqueeze", "LayerNormalization"):
            assert set(node.input[1:]) <= constants.keys()
        elif node.op_type == "Slice":
            assert set(node.input[3:4]) <= constants.keys()  # its axes


@pytest.fixture
def real_builder(cpu_only, monkeypatch, caplog):
    """TensorRT for RTX as `tensorrt`. It needs no GPU once it is given a target; 8.6 is the nearest to Orin's."""
    rtx = pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx, which the dev extra has on x86-64 Linux")

    class Builder(rtx.Builder):
        def create_builder_config(self):
            config = super().create_builder_config()
            config.num_compute_capabilities = 1
            config.set_compute_capability(rtx.ComputeCapability.SM86, 0)
            config.profiling_verbosity = rtx.ProfilingVerbosity.DETAILED  # so that it logs each layer's types
            return config

    stand_in = types.SimpleNamespace(**vars(rtx) | {"Builder": Builder, "__version__": "10.3"})
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in)
    caplog.set_level(logging.DEBUG, "treescout.edge.engines.plans")
    yield load_tensorrt()
    caplog.clear()


@every_graph
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_nvidias_builder_makes_each_convolution_in_the_graphs_precision(
    real_builder, caplog, bundle, network, precision
):
    path = bundle.graph(network, precision)
    with real_builder.attempt("build"):
        plan, _ = build_plan(path.read_bytes(), input_profile(bundle, network), precision, b"")
    assert len(plan) > 100_000

    kernels = re.findall(
        r"^Name: \S+, LayerType: (\w+), Inputs: .*?Datatype: (\w+).*Metadata: (.*)",
        "\n".join(caplog.messages),
        re.M,
    )
    # A convolution's bias can be in a generated kernel of another type, and a tiny one can be wholly in one.
    kernels.sort(key=lambda kernel: kernel[0] != "kgen")
    built = {name: kind for _, kind, origin in kernels for name in re.findall(r"ONNX Layer: ([^\]]+)", origin)}
    convolutions = [node.name for node in onnx.load(path).graph.node if node.op_type == "Conv"]
    expected = dict.fromkeys(convolutions, {"fp32": "Float", "fp16": "Half", "int8": "Int8"}[precision])
    if precision == "int8":
        expected |= dict.fromkeys(set(bundle.manifest.gates[path.name].float_layers) & set(convolutions), "Float")
        assert "Int8" in expected.values()
    assert {name: built.get(name) for name in convolutions} == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_real_parser_s_complaint_reaches_the_user(real_builder, bundle):
    model = onnx.load(bundle.graph("finder", "fp32"))
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Unheard"
    with pytest.raises(EngineError, match=r"cannot build it: .*[pP]lugin"), real_builder.attempt("build it"):
        build_plan(model.SerializeToString(), input_profile(bundle, "finder"), "fp32", b"")


def build(bundle, precision="fp16", retry=False, force=False):
    build_plans(bundle, precision, silent, retry=retry, force=force)


def test_plans_are_built_once_and_share_a_timing_cache(pretend_gpu, bundle):
    build(bundle), build(bundle), build(bundle, "fp32")
    assert [each.builds for each in pretend_gpu.builds] == [0, 1, 2, 3]
    assert [each.tf32 for each in pretend_gpu.builds] == [True, True, False, False]
    build(bundle, force=True)
    assert len(pretend_gpu.builds) == 6


def test_another_version_gpu_or_graph_has_another_plan(pretend_gpu, bundle, monkeypatch):
    def path(bundle=bundle):
        forget_libraries()
        return plan_entry(bundle, "finder", "fp16").path

    def with_hash(name):
        files = bundle.manifest.files | {name: "another"}
        return type(bundle)(bundle.folder, bundle.manifest.model_copy(update={"files": files}))

    paths = [path(), path(with_hash("finder.fp16.onnx"))]
    assert path(with_hash("head.npz")) == paths[0]
    for owner, name, value in [(tensorrt, "__version__", "10.16.1"), (pretend_gpu, "gpu", "Thor")]:
        monkeypatch.setattr(owner, name, value)
        paths.append(path())
    assert len(set(paths)) == 4


@pytest.mark.parametrize("damage", [lambda plan: plan[:-1], lambda plan: plan[:99] + b"?" + plan[100:], lambda _: b""])
def test_a_damaged_cache_is_built_again(pretend_gpu, bundle, cpu_only, damage):
    build(bundle)
    entry = plan_entry(bundle, "finder", "fp16")
    plan = entry.read()
    for path in (entry.path, *cpu_only.glob("tactics-*")):
        path.write_bytes(damage(path.read_bytes()))
    build(bundle)
    assert (entry.read(), len(pretend_gpu.builds)) == (plan, 3)


def test_a_timing_cache_that_tensorrt_refuses_is_replaced(pretend_gpu, bundle):
    build(bundle)
    pretend_gpu.gpu = "the same GPU, after a driver update"
    build(bundle, "fp32")
    assert [each.builds for each in pretend_gpu.builds] == [0, 1, 0, 1]


def test_a_failure_leaves_no_plan_and_is_tried_again_only_when_asked(pretend_gpu, bundle, cpu_only):
    pretend_gpu.unbuildable = {"fp16"}
    with pytest.raises(EngineError, match=r"could not find any implementation for a node$"):
        build(bundle)
    pretend_gpu.unbuildable = set()
    with pytest.raises(EngineError, match="`treescout build` tries again"):
        build(bundle)
    assert (len(pretend_gpu.builds), list(cpu_only.glob("*.plan"))) == (1, [])
    build(bundle, retry=True)
    assert (len(list(cpu_only.glob("*.plan"))), list(cpu_only.glob("*.failure"))) == (2, [])


def test_ctrl_c_stops_a_build_and_keeps_the_plan_in_hand(pretend_gpu, bundle, monkeypatch):
    def interrupted(config, pool, size):
        with contextlib.suppress(KeyboardInterrupt):  # as TensorRT does
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(tensorrt.IBuilderConfig, "set_memory_pool_limit", interrupted)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            build(bundle)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, usual)
    assert [bool(plan_entry(bundle, network, "fp16").read()) for network in NETWORKS] == [True, False]


def test_an_unwritable_cache_is_found_before_the_build(pretend_gpu, bundle, cpu_only):
    cpu_only.write_text("a file where the folder should be")
    with pytest.raises(EngineError, match="set TREESCOUT_CACHE"):
        build(bundle)
    assert not pretend_gpu.builds

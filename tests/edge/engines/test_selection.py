import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.doubles import tensorrt
from treescout.edge.engines import selection
from treescout.edge.engines.selection import open_engine
from treescout.edge.errors import InputError
from treescout.workflows.engines import ready_engine

GPU_PRECISIONS = {"int8", "fp16", "fp32"}


def choice(bundle, *arguments, **options):
    with ready_engine(bundle, *arguments, **options) as engine:
        return engine.name, engine.precision


def changed(bundle, **update):
    return replace(bundle, manifest=bundle.manifest.model_copy(update=update))


@pytest.fixture
def missed_gate(bundle):
    gates = bundle.manifest.gates
    return changed(
        bundle, gates=gates | {"finder.int8.onnx": gates["finder.int8.onnx"].model_copy(update={"value": 0})}
    )


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Replaces the timing with these seconds, and counts how often it is asked for."""
    seconds = {"int8": 1, "fp16": 2, "fp32": 3, "asked": 0}

    def frame_seconds(engines, reference):
        seconds["asked"] += 1
        return {engine.precision: seconds[engine.precision] for engine in engines}

    monkeypatch.setattr(selection, "frame_seconds", frame_seconds)
    return seconds


def test_a_cpu_is_timed_once_in_silence(cpu_only, bundle, clock, caplog):
    clock["fp32"] = 0.5
    assert choice(bundle)[1] == choice(bundle)[1] == "fp32"
    assert clock["asked"] == 1
    assert not caplog.text


@pytest.mark.parametrize("faster", ["int8", "fp16"])
def test_the_faster_of_int8_and_fp16_is_remembered(pretend_gpu, bundle, clock, faster):
    clock[faster] = 0.5
    assert choice(bundle) == choice(bundle) == ("tensorrt", faster)
    assert clock["asked"] == 1
    assert sorted(each.precision for each in pretend_gpu.builds) == ["fp16", "fp16", "int8", "int8"]


@pytest.mark.parametrize("damage", [b"", b"{}", b"\0" * 100])
def test_damaged_timings_are_taken_again(cpu_only, bundle, clock, damage):
    choice(bundle, "onnxruntime")
    (path,) = cpu_only.glob("timings-*")
    path.write_bytes(damage)
    assert choice(bundle, "onnxruntime") == choice(bundle, "onnxruntime") == ("onnxruntime", "int8")
    assert clock["asked"] == 2


def test_a_cpu_needs_no_cache(cpu_only, bundle):
    cpu_only.write_text("a file where the folder should be")
    assert choice(bundle)[1] == "int8"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("unparsable", "cannot build finder.int8.onnx: an operator is not supported"),
        ("unbuildable", "cannot build finder.int8.onnx: could not find any implementation"),
        ("unloadable", "cannot load its int8 engines: the plan cannot be deserialized"),
        ("unrunnable", "cannot run the finder at int8: an illegal memory access"),
        ("wrong", "tensorrt at int8 disagrees with the bundle's reference"),
    ],
)
def test_every_kind_of_failure_steps_down_and_says_why(pretend_gpu, bundle, caplog, fault, reason):
    setattr(pretend_gpu, fault, {"int8"})
    assert choice(bundle) == ("tensorrt", "fp16")
    assert "Using tensorrt at fp16, because" in caplog.text
    assert reason in caplog.text


def test_the_steps_end_at_fp32_and_then_the_cpu(pretend_gpu, bundle):
    pretend_gpu.wrong = {"int8", "fp16"}
    assert choice(bundle) == ("tensorrt", "fp32")
    pretend_gpu.wrong = GPU_PRECISIONS
    assert choice(bundle)[0] in ("openvino", "onnxruntime")


def test_a_remembered_winner_is_checked_again(pretend_gpu, bundle):
    assert choice(bundle) == ("tensorrt", "int8")
    pretend_gpu.wrong = {"int8"}
    assert choice(bundle) == ("tensorrt", "fp16")


def test_a_named_engine_never_becomes_another(pretend_gpu, bundle):
    pretend_gpu.unbuildable = GPU_PRECISIONS
    with pytest.raises(InputError, match=r"(?s)no engine can run.*int8.*fp16.*fp32"):
        choice(bundle, "tensorrt")


def test_a_named_precision_never_becomes_another(pretend_gpu, bundle):
    pretend_gpu.wrong = {"int8"}
    with pytest.raises(InputError, match="disagrees"):
        choice(bundle, "tensorrt", "int8")
    assert choice(bundle, "auto", "int8")[1] == "int8"


def test_auto_never_picks_a_graph_that_missed_its_gate(pretend_gpu, missed_gate):
    assert choice(missed_gate) == ("tensorrt", "fp16")
    assert choice(missed_gate, "onnxruntime") == ("onnxruntime", "fp32")
    assert {each.precision for each in pretend_gpu.builds} == {"fp16"}


def test_a_missed_gate_can_be_named_with_a_warning(cpu_only, missed_gate, caplog):
    assert choice(missed_gate, "onnxruntime", "int8") == ("onnxruntime", "int8")
    assert "missed their gate" in caplog.text


@pytest.mark.parametrize(
    ("engine", "precision", "message"),
    [
        ("tensorrt", "auto", r'TensorRT cannot be imported.*pip install ".\[tensorrt\]"'),
        ("cuda", "auto", "no engine called cuda"),
        ("auto", "int4", "no precision called int4"),
        ("auto", "int8", "no int8 graphs; `treescout calibrate`"),
    ],
)
def test_what_cannot_be_had_is_an_error_with_a_remedy(cpu_only, bundle, engine, precision, message):
    files = {name: digest for name, digest in bundle.manifest.files.items() if "int8" not in name}
    with pytest.raises(InputError, match=message):
        open_engine(changed(bundle, files=files), engine, precision)


def test_a_jetson_never_falls_back_to_its_cpu_in_silence(on_jetson, bundle, caplog):
    assert choice(bundle)[0] != "tensorrt"
    assert "--system-site-packages" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda gpu, patch: patch.setattr(gpu, "gpu", None), "CUDA finds no usable GPU"),
        (lambda gpu, patch: patch.setattr(tensorrt, "__version__", "8.6.2"), "8.6.2 is older than 10.3"),
        (lambda gpu, patch: patch.setitem(sys.modules, "pycuda", None), "pycuda cannot be imported"),
    ],
)
def test_a_broken_install_is_explained_once(pretend_gpu, bundle, monkeypatch, caplog, spoil, reason):
    spoil(pretend_gpu, monkeypatch)
    assert choice(bundle)[0] != "tensorrt"
    assert caplog.text.count(reason) == 1


def test_compiled_graphs_are_kept_and_a_damaged_one_is_made_again(cpu_only, bundle):
    pytest.importorskip("openvino")
    crops = np.random.default_rng(0).integers(
        256, size=(11, *[bundle.manifest.treespecvit.input_px] * 2, 3), dtype="u1"
    )
    embeddings = []
    for damaged in (0, 0, 1):
        for path in sorted(cpu_only.glob("*.blob"))[:damaged]:
            path.write_bytes(path.read_bytes()[:-9])
        with open_engine(bundle, "openvino", "fp32") as engine:
            embeddings.append(engine.embed(crops))
        assert len(list(cpu_only.glob("*.blob"))) == 2
    assert all(np.array_equal(each, embeddings[0]) for each in embeddings)

import pytest

from treescout.edge.engines.errors import EngineError
from treescout.export import kernel
from treescout.workflows import InputError, build, run
from treescout.workflows.engines import ready_engine


def test_a_live_run_never_builds_and_says_what_it_flies_on(pretend_gpu, bundle, caplog):
    with ready_engine(bundle, live=True) as engine:
        assert f"Using {engine.name} at {engine.precision}" in caplog.text
        assert engine.name != "tensorrt"
    assert "run `treescout build` before you fly" in caplog.text
    with pytest.raises(InputError, match="not built"):
        ready_engine(bundle, "tensorrt", live=True)
    assert not pretend_gpu.builds

    build(precision="fp16")
    with ready_engine(bundle, live=True) as engine:
        assert (engine.name, engine.precision) == ("tensorrt", "fp16")
    assert len(pretend_gpu.builds) == 2


def test_build_leaves_nothing_for_a_flight_to_do(pretend_gpu, bundle, cpu_only, caplog):
    built = build()
    assert built.target == "TensorRT 10.3.0 on Orin (sm_87)"
    assert [(check.precision, check.fault) for check in built.checks] == [("int8", None), ("fp16", None)]
    cached = {path: path.stat().st_mtime_ns for path in cpu_only.iterdir()}
    with ready_engine(bundle, live=True) as engine:
        assert (engine.name, engine.precision) == ("tensorrt", built.chosen)
    assert cached == {path: path.stat().st_mtime_ns for path in cpu_only.iterdir()}
    assert not caplog.text


def test_build_steps_down_and_reports_each_step(pretend_gpu):
    pretend_gpu.unbuildable, pretend_gpu.wrong = {"int8"}, {"fp16"}
    built = build()
    assert [bool(check.fault) for check in built.checks] == [True, True, False]
    assert built.chosen == "fp32"
    with pytest.raises(InputError, match="disagrees"):
        build(precision="fp16")


def test_build_without_a_gpu_says_that_none_is_needed(cpu_only):
    with pytest.raises(InputError, match="on a CPU, `run` works without it"):
        build()


def test_tensorrt_works_without_nvcc(pretend_gpu, bundle, monkeypatch, caplog):
    def no_compiler(architecture):
        raise EngineError("no nvcc here")

    monkeypatch.setattr(kernel, "compile_kernel", no_compiler)
    with ready_engine(bundle) as engine:
        assert engine.name == "tensorrt"
    assert caplog.text.count("no nvcc here") == 1
    assert "Crops are cut on the CPU" in caplog.text


def test_a_recorded_run_builds_and_maps_the_same_trees_as_a_cpu(pretend_gpu, flight, tmp_path):
    on_gpu = run(flight / "images", tmp_path / "gpu", precision="fp32", buffer_only=True)
    on_cpu = run(flight / "images", tmp_path / "cpu", engine="onnxruntime", precision="fp32", buffer_only=True)
    assert on_gpu.engine == "tensorrt"
    assert pretend_gpu.history.count("kernel") > 1  # one is its own check
    assert on_gpu.trees == on_cpu.trees > 0

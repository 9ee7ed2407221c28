import pytest

from treescout.edge.engines.errors import EngineError
from treescout.export import kernel

needs_nvcc = pytest.mark.skipif(kernel.find_nvcc() is None, reason="needs nvcc")


@needs_nvcc
def test_the_kernel_compiles_for_orin():
    cubin = kernel.compile_kernel("sm_87")
    assert cubin.startswith(b"\x7fELF")
    assert b"\0cut_crops\0" in cubin  # not mangled, so the driver finds it
    assert b"sm_87" in cubin


@needs_nvcc
def test_nvcc_s_complaint_reaches_the_user():
    with pytest.raises(EngineError, match="sm_1"):
        kernel.compile_kernel("sm_1")


def test_a_missing_nvcc_has_a_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    with pytest.raises(EngineError, match="install the CUDA toolkit"):
        kernel.compile_kernel("sm_87")

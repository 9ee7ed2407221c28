"""Fixtures that give a test a pretend GPU, or none. pyproject.toml loads them for every test."""

import ctypes
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

from tests.doubles import driver, machine, tensorrt
from treescout.edge.engines import jetson
from treescout.edge.engines.crop_kernel import KERNEL_SOURCE
from treescout.edge.engines.cuda import open_gpu
from treescout.edge.engines.plans import load_tensorrt
from treescout.export import kernel


def forget_libraries():
    """As if this were a new process."""
    open_gpu.cache_clear()
    load_tensorrt.cache_clear()


@pytest.fixture
def cpu_only(monkeypatch, tmp_path):
    """A computer with an empty cache and nothing of NVIDIA's, whatever this one has. Gives the cache's folder."""
    monkeypatch.setenv("TREESCOUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(jetson, "RELEASE_FILE", tmp_path / "nv_tegra_release")
    monkeypatch.setattr(jetson, "SENSORS", tmp_path / "hwmon")
    for name in ("tensorrt", "pycuda"):
        monkeypatch.setitem(sys.modules, name, None)
    forget_libraries()
    yield tmp_path / "cache"
    forget_libraries()


@pytest.fixture
def on_jetson(cpu_only):
    jetson.RELEASE_FILE.write_text("# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64\n")


@pytest.fixture(scope="session")
def host_kernel(tmp_path_factory):
    compiler = shutil.which("c++")
    if compiler is None or sys.platform == "win32":
        pytest.skip("the pretend GPU needs a Unix C++ compiler, to run the crop kernel")
    library, shim = tmp_path_factory.mktemp("kernel") / "kernel.so", Path(__file__).with_name("host_kernel.cpp")
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", f"-I{KERNEL_SOURCE.parent}"]
    subprocess.run([compiler, *flags, "-o", library, shim], check=True)
    return ctypes.CDLL(str(library)).launch


@pytest.fixture
def pretend_gpu(cpu_only, host_kernel, monkeypatch):
    """The `Machine` behind the doubles of TensorRT and pycuda. The test fails if it leaves anything on it."""
    monkeypatch.setattr(machine, "current", machine.Machine(kernel=host_kernel))
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt)
    monkeypatch.setitem(sys.modules, "pycuda", types.SimpleNamespace(driver=driver))
    monkeypatch.setattr(kernel, "compile_kernel", str.encode)
    yield machine.current
    machine.current.require_clean()

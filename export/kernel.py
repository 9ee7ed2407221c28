"""Compiling the CUDA crop kernel."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from treescout.edge.engines.crop_kernel import KERNEL_SOURCE, kernel_entry
from treescout.edge.engines.cuda import open_gpu
from treescout.edge.engines.errors import EngineError

USUAL_CUDA_HOME = "/usr/local/cuda"  # where JetPack puts it, without adding it to PATH
NVCC_REMEDY = "install the CUDA toolkit and put its bin folder on PATH"


def build_kernel(*, force: bool = False) -> None:
    """Put the kernel for this GPU in the cache, unless it is there."""
    gpu = open_gpu()
    entry = kernel_entry(gpu)
    if force or entry.read() is None:
        entry.write(compile_kernel(gpu.architecture))


def find_nvcc() -> str | None:
    home = Path(os.environ.get("CUDA_PATH", USUAL_CUDA_HOME))
    return shutil.which("nvcc") or shutil.which("nvcc", path=home / "bin")


def compile_kernel(architecture: str) -> bytes:
    nvcc = find_nvcc()
    if nvcc is None:
        raise EngineError(f"the crop kernel needs nvcc; {NVCC_REMEDY}")
    with TemporaryDirectory() as folder:
        cubin = Path(folder) / "crops.cubin"
        command = [nvcc, "--cubin", f"--gpu-architecture={architecture}", "-o", str(cubin), str(KERNEL_SOURCE)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            raise EngineError(f"nvcc cannot compile the crop kernel: {(result.stderr or result.stdout).strip()}")
        return cubin.read_bytes()

"""The GPU, through pycuda's driver interface."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.jetson import jetson_release


@dataclass(frozen=True)
class Gpu:
    driver: Any  # pycuda.driver
    context: Any
    name: str
    architecture: str  # as nvcc names it: sm_87

    @contextmanager
    def current(self) -> Iterator[None]:
        """Every CUDA and TensorRT call is made within this. pycuda aborts a process that exits without the pop."""
        try:
            self.context.push()
            try:
                yield
            finally:
                self.context.pop()
        except self.driver.Error as error:
            raise EngineError(f"CUDA failed on the {self.name}: {error}") from error


@cache
def open_gpu() -> Gpu:
    """The first visible GPU in its primary context, which is the one TensorRT uses. It is kept until exit."""
    try:
        from pycuda import driver
    except (ImportError, OSError) as error:
        raise EngineError(
            f"pycuda cannot be imported ({error}); with NVIDIA's driver installed and CUDA's bin folder on PATH, "
            'run pip install ".[tensorrt]"'
        ) from error
    try:
        driver.init()
        device = driver.Device(0)
        major, minor = device.compute_capability()
        return Gpu(driver, device.retain_primary_context(), device.name(), f"sm_{major}{minor}")
    except driver.Error as error:
        remedy = (
            "run sudo usermod -aG video,render $USER and log in again"
            if jetson_release()
            else "check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES does not hide it"
        )
        raise EngineError(f"CUDA finds no usable GPU ({error}); {remedy}") from error


class Buffer:
    """Device memory with a twin in pinned host memory, so that copies between them do not block."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self._driver, self.size = gpu.driver, size
        self._host = gpu.driver.pagelocked_empty(size, np.uint8)
        self._device = gpu.driver.mem_alloc(size)
        self.address = int(self._device)

    def upload(self, array: np.ndarray, stream: Any) -> None:
        pinned = self._pinned(array.shape, array.dtype)
        pinned[:] = array
        self._driver.memcpy_htod_async(self.address, pinned, stream)

    def download(self, shape: tuple[int, ...], dtype: DTypeLike, stream: Any) -> np.ndarray:
        """A view that holds the data once `stream` has been synchronised, and until the next copy."""
        pinned = self._pinned(shape, dtype)
        self._driver.memcpy_dtoh_async(pinned, self.address, stream)
        return pinned

    def free(self) -> None:
        self._device.free()
        del self._host  # goes with the last view of it

    def _pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return self._host[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)

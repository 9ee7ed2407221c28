"""Cutting crops on the GPU, with the kernel in crops.cu."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from treescout.edge.cache import CacheEntry
from treescout.edge.crops import cut_crops
from treescout.edge.engines.cuda import Buffer, Gpu
from treescout.edge.engines.errors import EngineError
from treescout.edge.files import sha256

KERNEL_SOURCE = Path(__file__).with_name("crops.cu")
BLOCK_PX = 16
MAX_DIFFERENCE = 3  # grey levels: the host rounds after each step, and the kernel once


def kernel_entry(gpu: Gpu) -> CacheEntry:
    return CacheEntry("crops.cubin", sha256(KERNEL_SOURCE), gpu.architecture)


class CropKernel:
    """Queues its work on `stream`, and writes the crops to `crops`."""

    def __init__(self, gpu: Gpu, side_px: int, frame: Buffer, windows: Buffer, crops: Buffer, stream: Any) -> None:
        cubin = kernel_entry(gpu).read()
        if cubin is None:
            raise EngineError("the crop kernel is not compiled; `treescout build` compiles it")
        self._function = gpu.driver.module_from_buffer(cubin).get_function("cut_crops")
        self._function.prepare("PiPPi")
        self._side_px, self._frame_width = side_px, 0
        self._frame, self._windows, self._crops, self._stream = frame, windows, crops, stream
        self._check()

    def upload(self, image: np.ndarray) -> None:
        self._frame.upload(image, self._stream)
        self._frame_width = image.shape[1]

    def cut(self, windows_px: np.ndarray) -> tuple[int, ...]:
        """Cut these windows from the uploaded image. Returns the shape of the batch."""
        self._windows.upload(windows_px.astype(np.int32), self._stream)
        blocks = math.ceil(self._side_px / BLOCK_PX)
        self._function.prepared_async_call(
            (blocks, blocks, len(windows_px)),
            (BLOCK_PX, BLOCK_PX, 1),
            self._stream,
            self._frame.address,
            self._frame_width,
            self._windows.address,
            self._crops.address,
            self._side_px,
        )
        return len(windows_px), self._side_px, self._side_px, 3

    def _check(self) -> None:
        """Against the host, on noise, for a window that is enlarged and one that is halved."""
        side = self._side_px
        image = np.random.default_rng(0).integers(256, size=(3 * side, 4 * side, 3), dtype=np.uint8)
        windows_px = np.array([[1, 2, side // 2, side], [side - 1, 3, 4 * side, 3 * side]])
        self.upload(image)
        crops = self._crops.download(self.cut(windows_px), np.uint8, self._stream)
        self._stream.synchronize()
        difference = np.abs(crops.astype(int) - cut_crops(image, windows_px, side)).max()
        if difference > MAX_DIFFERENCE:
            raise EngineError(f"the crop kernel differs from the host's result by {difference} grey levels")

"""TensorRT: the path for a Jetson or any other NVIDIA GPU. It runs the plans that `export.plans` built."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.crops import crop_windows
from treescout.edge.engines.base import MAX_BATCH, Engine, batched
from treescout.edge.engines.crop_kernel import CropKernel
from treescout.edge.engines.cuda import Buffer, open_gpu
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.plans import (
    INPUT,
    Shape,
    describe_target,
    input_profile,
    load_tensorrt,
    plan_entry,
    required,
)
from treescout.edge.manifest import NETWORKS, Network, Precision

log = logging.getLogger(__name__)

FRAME_BYTES = 64 << 20  # holds 22 megapixels
WINDOW_BYTES, FLOAT_BYTES = 16, 4


class _Plan:
    """One network, loaded on the GPU."""

    def __init__(self, runtime: Any, plan: bytes) -> None:
        self._runtime = runtime
        self._engine = required(runtime.deserialize_cuda_engine(plan))
        self._context = required(self._engine.create_execution_context())
        (self._output,) = set(map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))) - {INPUT}

    def expect(self, shape: Shape) -> Shape:
        """Set the input's shape. Returns the output's."""
        required(self._context.set_input_shape(INPUT, shape))
        return tuple(self._context.get_tensor_shape(self._output))

    def enqueue(self, images: Buffer, output: Buffer, stream: Any) -> None:
        required(self._context.set_tensor_address(INPUT, images.address))
        required(self._context.set_tensor_address(self._output, output.address))
        required(self._context.execute_async_v3(stream.handle))

    def close(self) -> None:
        del self._context, self._engine, self._runtime  # each must go before the one that made it


class TensorRtEngine(Engine):
    """All memory is allocated here, once. One stream computes while another copies."""

    name = "tensorrt"

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        super().__init__(bundle, precision)
        self._library, self._gpu = load_tensorrt(), open_gpu()
        plans = {network: plan_entry(bundle, network, precision).read() for network in NETWORKS}
        if None in plans.values():
            raise EngineError(f"TensorRT's {precision} engines are not built; run `treescout build` before you fly")
        with self._gpu.current(), self._library.attempt(f"load its {precision} engines"), ExitStack() as owned:
            self._streams = [self._gpu.driver.Stream(), self._gpu.driver.Stream()]
            owned.callback(self._streams.clear)
            self._plans: dict[Network, _Plan] = {}
            for network, plan in plans.items():
                self._plans[network] = _Plan(self._library.api.Runtime(self._library.logger), required(plan))
                owned.callback(self._plans[network].close)

            largest = {network: input_profile(bundle, network).largest for network in NETWORKS}
            outputs = [self._plans[network].expect(shape) for network, shape in largest.items()]
            self._inputs = [self._allocate(max(map(math.prod, largest.values())), owned) for _ in range(2)]
            self._output = self._allocate(max(map(math.prod, outputs)) * FLOAT_BYTES, owned)
            self._kernel = self._load_kernel(owned)
            self._owned = owned.pop_all()

    @classmethod
    def describe(cls) -> str:
        return describe_target()

    def embed_boxes(self, image: np.ndarray, boxes_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._kernel is None or not len(boxes_px):
            return super().embed_boxes(image, boxes_px)
        windows_px = crop_windows(image, boxes_px, self.card.crop_margin)
        (left, top), (right, bottom) = windows_px[:, :2].min(axis=0), windows_px[:, 2:].max(axis=0)
        span = image[top:bottom, left:right]
        if span.nbytes > FRAME_BYTES:
            return super().embed_boxes(image, boxes_px)

        compute, copies = self._streams
        crops, embeddings = [], []
        with self._gpu.current():
            self._kernel.upload(span)
            for batch in batched(windows_px - [left, top, left, top]):
                shape = self._kernel.cut(batch)
                self._follow(copies, compute)
                cut = self._inputs[0].download(shape, np.uint8, copies)  # while the network reads them
                output = self._enqueue("treespecvit", self._inputs[0], shape)
                copies.synchronize()
                crops.append(cut.copy())
                compute.synchronize()
                embeddings.append(output.copy())
        return np.concatenate(crops), np.concatenate(embeddings)

    def _infer(self, network: Network, batches: Sequence[np.ndarray]) -> list[np.ndarray]:
        compute, copies = self._streams
        outputs = []
        with self._gpu.current():
            current, spare = self._inputs
            current.upload(batches[0], copies)
            for batch, following in zip(batches, [*batches[1:], None], strict=True):
                self._follow(compute, copies)
                output = self._enqueue(network, current, batch.shape)
                if following is not None:
                    spare.upload(following, copies)  # while this batch is computed
                compute.synchronize()
                outputs.append(output.copy())
                current, spare = spare, current
        return outputs

    def close(self) -> None:
        with self._gpu.current(), self._owned:
            for stream in self._streams:
                stream.synchronize()
            self._kernel = None

    def _enqueue(self, network: Network, images: Buffer, shape: Shape) -> np.ndarray:
        """The output, which is there once the compute stream has been synchronised."""
        compute, _ = self._streams
        with self._library.attempt(f"run the {network} at {self.precision}"):
            output_shape = self._plans[network].expect(shape)
            self._plans[network].enqueue(images, self._output, compute)
        return self._output.download(output_shape, np.float32, compute)

    def _follow(self, follower: Any, leader: Any) -> None:
        """Hold one stream back until the other has done all that it has been given so far."""
        follower.wait_for_event(self._gpu.driver.Event().record(leader))

    def _allocate(self, size: int, owned: ExitStack) -> Buffer:
        buffer = Buffer(self._gpu, size)
        owned.callback(buffer.free)
        return buffer

    def _load_kernel(self, owned: ExitStack) -> CropKernel | None:
        with ExitStack() as memory:
            try:
                frame, windows = (self._allocate(size, memory) for size in (FRAME_BYTES, MAX_BATCH * WINDOW_BYTES))
                kernel = CropKernel(self._gpu, self.card.input_px, frame, windows, self._inputs[0], self._streams[0])
            except (EngineError, self._gpu.driver.Error) as error:
                log.warning("Crops are cut on the CPU: %s.", str(error))  # a kept log record must not hold the buffers
                return None
            owned.push(memory.pop_all())
            return kernel

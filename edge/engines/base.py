"""The contract that every back end keeps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, TypeVar, get_args

import numpy as np

from treescout.edge.bundle import Bundle
from treescout.edge.crops import cut_crops
from treescout.edge.manifest import Network, Precision
from treescout.edge.tiling import MAX_TILE_PX, STRIDE_PX

MAX_BATCH = 32
TYPICAL_BATCH = 8
TYPICAL_TILE_PX = (768, 1024)  # rows and columns: a still from about 70 m up, at the finder's resolution
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

EngineName = Literal["tensorrt", "openvino", "onnxruntime"]
E = TypeVar("E", bound="Engine")


class Engine(ABC):
    """Both of a bundle's networks, loaded at one precision.

    Use it as a context manager, from one thread. The arrays that it returns belong to the caller.
    """

    name: ClassVar[EngineName]

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        self.card, self.gates = bundle.manifest.treespecvit, bundle.manifest.gates
        self.precision = precision

    @classmethod
    @abstractmethod
    def describe(cls) -> str:
        """The library's version and device. Raises an `EngineError` that names the remedy if it cannot run here."""

    def crown_maps(self, images: np.ndarray) -> np.ndarray:
        """The finder's maps for a batch of one image."""
        _, height, width, _ = images.shape
        if height % STRIDE_PX or width % STRIDE_PX or max(height, width) > MAX_TILE_PX:
            raise ValueError(f"sides must be multiples of {STRIDE_PX} up to {MAX_TILE_PX}, not {width} x {height}")
        return self._infer("finder", [_checked(images, (1, height, width, 3))])[0]

    def embed(self, crops: np.ndarray) -> np.ndarray:
        """TreeSpecViT's embedding of any number of crops."""
        crops = _checked(crops, (len(crops), self.card.input_px, self.card.input_px, 3))
        parts = self._infer("treespecvit", batched(crops)) if len(crops) else []
        return np.concatenate([np.empty((0, self.card.embedding_size), np.float32), *parts])

    def embed_boxes(self, image: np.ndarray, boxes_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crop of each crown's box, and its embedding."""
        crops = cut_crops(image, boxes_px, self.card.input_px, self.card.crop_margin)
        return crops, self.embed(crops)

    @abstractmethod
    def _infer(self, network: Network, batches: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The output for each of one or more batches."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: E) -> E:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def batched(items: np.ndarray) -> list[np.ndarray]:
    return [items[at : at + MAX_BATCH] for at in range(0, len(items), MAX_BATCH)]


def _checked(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if images.dtype != np.uint8 or images.shape != shape:
        raise ValueError(f"expected uint8 images of shape {shape}, not {images.dtype} of shape {images.shape}")
    return np.ascontiguousarray(images)

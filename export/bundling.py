"""Trained weights to a bundle."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import torch

from treescout.edge.bundle import REFERENCE, Bundle, graph_name
from treescout.edge.crops import cut_crops
from treescout.edge.engines.onnxruntime import OnnxRuntimeEngine
from treescout.edge.engines.reference import Reference
from treescout.edge.manifest import Card, FinderCard, HeadCard, Manifest, Precision, TreeSpecViTCard
from treescout.edge.progress import Progress
from treescout.export.graphs import finder_graph, treespecvit_graph
from treescout.model.finder.network import FinderNetwork
from treescout.model.parts import Part, holds_part, read_part
from treescout.model.treespecvit.network import TreeSpecViT
from treescout.model.weights import load_weights

C = TypeVar("C", bound=Card)
FLOAT_PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16")


def export_bundle(
    sources: Sequence[Path], folder: Path, image: np.ndarray, boxes_px: np.ndarray, progress: Progress
) -> Bundle:
    """Fill `folder` with FP32 and FP16 graphs, and check them against PyTorch on `image` and its crowns.

    `sources` are training folders or bundles. Each part comes from the first that has it.
    """
    folder.mkdir()
    manifest = Manifest(
        finder=_take(sources, "finder", FinderCard, folder),
        treespecvit=_take(sources, "treespecvit", TreeSpecViTCard, folder),
        head=_take(sources, "head", HeadCard, folder),
    )
    card = manifest.treespecvit
    finder, treespecvit = FinderNetwork(), TreeSpecViT(card.architecture)
    load_weights(finder, folder / "finder.safetensors")
    load_weights(treespecvit, folder / "treespecvit.safetensors")

    for done, precision in enumerate(FLOAT_PRECISIONS):
        progress("Exporting", done, len(FLOAT_PRECISIONS))
        half = precision == "fp16"
        onnx.save(finder_graph(finder, half), folder / graph_name("finder", precision))
        onnx.save(treespecvit_graph(treespecvit, card.input_px, half), folder / graph_name("treespecvit", precision))

    crops = cut_crops(image, boxes_px, card.input_px, card.crop_margin)
    with torch.no_grad():
        maps, embeddings = finder(torch.from_numpy(image[None])), treespecvit(torch.from_numpy(crops))
    reference = Reference(image[None], maps.contiguous().numpy(), crops, embeddings.numpy())
    reference.save(folder / REFERENCE)
    bundle = Bundle.seal(folder, manifest)
    for precision in FLOAT_PRECISIONS:
        with OnnxRuntimeEngine(bundle, precision) as engine:
            reference.check(engine)
    return bundle


def _take(sources: Sequence[Path], part: Part, schema: type[C], folder: Path) -> C:
    """Copy one part's weights into `folder`, and return its card."""
    card, weights = read_part(next((each for each in sources if holds_part(each, part)), sources[-1]), part, schema)
    shutil.copyfile(weights, folder / weights.name)
    return card

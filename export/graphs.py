"""PyTorch to ONNX."""

import logging
import warnings
from copy import deepcopy
from itertools import pairwise

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from treescout.edge.engines.base import MAX_BATCH
from treescout.edge.tiling import MAX_TILE_PX, STRIDE_PX

OPSET = 18


class _FloatOutput(nn.Module):
    """Whatever precision a graph computes in, engines get FP32 from it."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).float()


def finder_graph(network: nn.Module, half: bool = False) -> onnx.ModelProto:
    sides = {axis: STRIDE_PX * Dim(name, max=MAX_TILE_PX // STRIDE_PX) for axis, name in ((1, "rows"), (2, "columns"))}
    return _export(network, half, (1, 256, 320, 3), sides, "maps")


def treespecvit_graph(network: nn.Module, input_px: int, half: bool = False) -> onnx.ModelProto:
    return _export(network, half, (2, input_px, input_px, 3), {0: Dim("batch", max=MAX_BATCH)}, "embeddings")


def _export(
    network: nn.Module, half: bool, shape: tuple[int, ...], free: dict[int, Dim], output: str
) -> onnx.ModelProto:
    network = _FloatOutput(_fold_norms(deepcopy(network).eval())).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # from within the exporter
        program = torch.onnx.export(
            network.half() if half else network,
            (torch.zeros(shape, dtype=torch.uint8),),
            input_names=["images"],
            output_names=[output],
            dynamic_shapes=(free,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes a stack trace on every node, with the paths of the machine that it ran on.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model


def _fold_norms(network: nn.Module) -> nn.Module:
    """Fold each batch norm into the convolution before it, in FP32: tiny variances vanish in FP16."""
    for parent in list(network.modules()):
        children = [(name, child) for name, child in parent.named_children() if not isinstance(child, nn.Identity)]
        for (conv_name, conv), (norm_name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))  # timm's norms hold theirs
    return network

"""The models of the paper's Table 5, with random weights, in a form that our engines can time."""

import shutil
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from torch import nn

from treescout.calibration.layers import observe_layers
from treescout.calibration.qdq import insert_qdq
from treescout.calibration.ranges import Method, plan_layer
from treescout.edge.bundle import Bundle, graph_name
from treescout.edge.manifest import Architecture, Precision
from treescout.export.graphs import treespecvit_graph
from treescout.model.treespecvit.network import TreeSpecViT
from treescout.model.trunk import Normalise

INPUT_PX = 224


def _from_timm(name: str, classes: int = 1000) -> nn.Module:
    return nn.Sequential(Normalise(), timm.create_model(name, pretrained=False, num_classes=classes))


COMPARISONS: dict[str, Callable[[], nn.Module]] = {
    "TreeSpecViT xs": lambda: TreeSpecViT(Architecture(variant="xs")),
    "MobileNetV3-small": partial(_from_timm, "mobilenetv3_small_100"),
    "EfficientNet-B0": partial(_from_timm, "efficientnet_b0"),
    "MobileViT-XS": partial(_from_timm, "mobilevit_xs"),
    "Swin-T": partial(_from_timm, "swin_tiny_patch4_window7_224"),
    # timm has the backbones of BCNN and TransFG, and not their heads.
    "ResNet-50": partial(_from_timm, "resnet50", 0),
    "ViT-S/16": partial(_from_timm, "vit_small_patch16_224", 0),
}


def comparison_bundle(
    name: str, bundle: Bundle, precisions: Collection[Precision], folder: Path, input_px: int = INPUT_PX
) -> tuple[Bundle, int]:
    """`bundle`'s graphs in `folder`, with this model in TreeSpecViT's place; and its number of parameters."""
    crops = np.random.default_rng(0).integers(256, size=(2, input_px, input_px, 3), dtype=np.uint8)
    network = _lifelike(name, crops)
    graphs: dict[Precision, onnx.ModelProto] = {"fp32": treespecvit_graph(network, input_px)}
    if "fp16" in precisions:
        graphs["fp16"] = treespecvit_graph(network, input_px, half=True)
    if "int8" in precisions:
        plain = Method("max", equalise=False, correct_bias=False)
        layers = observe_layers(graphs["fp32"], [crops])
        graphs["int8"] = insert_qdq(graphs["fp32"], {layer.name: plan_layer(layer, plain) for layer in layers})
    for precision, graph in graphs.items():
        onnx.save(graph, folder / graph_name("treespecvit", precision))
        shutil.copyfile(bundle.graph("finder", precision), folder / graph_name("finder", precision))

    outputs = graphs["fp32"].graph.output[0].type.tensor_type.shape.dim[1].dim_value
    card = bundle.manifest.treespecvit.model_copy(update={"input_px": input_px, "embedding_size": outputs})
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return Bundle.seal(folder, bundle.manifest.model_copy(update={"treespecvit": card})), parameters


@torch.no_grad()
def _lifelike(name: str, crops: np.ndarray) -> nn.Module:
    """With no zero weights for an optimiser to drop, and no activations so small that a CPU slows down."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # the same graph each time, so that its TensorRT plan is found again
        network = COMPARISONS[name]()
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        torch.optim.swa_utils.update_bn([torch.from_numpy(crops)], network)
    return network.eval()

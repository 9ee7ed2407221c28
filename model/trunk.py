"""The pretrained convolutional trunk that the finder and TreeSpecViT `lite` are built on."""

from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from treescout.edge.manifest import Credit
from treescout.model.pretrained import Pretrained, timm_model

TRUNK = "mobilenetv3_small_100.lamb_in1k"
TRUNK_CREDIT = Credit(name=f"timm/{TRUNK}", licence="Apache-2.0", credit="Ross Wightman; trained on ImageNet-1k")
TRUNK_CHANNELS = (16, 24, 48, 96)

Rgb = tuple[float, float, float]


class Normalise(nn.Module):
    """uint8 N x H x W x BGR images to the N x C x H x W floats that ImageNet weights expect."""

    mean: Tensor
    gain: Tensor

    def __init__(self, mean_rgb: Rgb = IMAGENET_DEFAULT_MEAN, std_rgb: Rgb = IMAGENET_DEFAULT_STD) -> None:
        super().__init__()
        mean, std = (torch.tensor(rgb[::-1]) * 255.0 for rgb in (mean_rgb, std_rgb))
        self.register_buffer("mean", mean.view(3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / std.view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        # TensorRT accepts uint8 only as the direct input of a cast.
        return (images.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) * self.gain


def trunk_stages(pretrained: Pretrained) -> list[nn.Sequential]:
    """MobileNetV3-small on BGR input, as four stages that end at strides 4, 8, 16 and 32.

    Squeeze-and-excitation is left out. It averages over the whole image, so that a crown's outline would
    depend on where a window happens to be cut, and it is slow for what it computes.
    """
    network = timm_model(TRUNK, pretrained)
    network.conv_stem.weight.data = network.conv_stem.weight.data.flip(1)
    first, second, third, fourth, fifth, _ = network.blocks
    for block in (*first, *second, *third, *fourth, *fifth):
        _freeze_excitation(block)
    return [
        nn.Sequential(network.conv_stem, network.bn1, *first),
        nn.Sequential(*second),
        nn.Sequential(*third, *fourth),
        nn.Sequential(*fifth),
    ]


def typical_outputs(norm: Any) -> Tensor:
    """Samples x channels: what a batch norm and its activation give, if their input is normal."""
    return norm.act(norm.bias + norm.weight * torch.special.ndtri(torch.linspace(0.005, 0.995, 100))[:, None])


@torch.no_grad()
def _freeze_excitation(block: Any) -> None:
    """Replace a block's channel gates with their values on an average image, folded into its projection."""
    if isinstance(block.se, nn.Identity):
        return
    norm, projection = (block.bn2, block.conv_pwl) if hasattr(block, "conv_pwl") else (block.bn1, block.conv_pw)
    average = typical_outputs(norm).mean(dim=0).view(1, -1, 1, 1)
    projection.weight *= block.se.gate(block.se.conv_expand(block.se.act1(block.se.conv_reduce(average))))
    block.se = nn.Identity()

"""The crown finder: a fully convolutional network whose maps `edge.outlines` turns into outlines."""

from typing import Any

import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.edge.outlines import CENTRE, MAP_CHANNELS
from treescout.model.trunk import TRUNK_CHANNELS, Normalise, trunk_stages, typical_outputs

KEPT_CHANNELS = 2 / 3  # of those inside each of the trunk's blocks


class FinderNetwork(nn.Module):
    """N x H x W x 3 uint8 images, sides multiples of 32, to N x 9 x H/8 x W/8 maps."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        _, channels8, channels16, channels32 = TRUNK_CHANNELS
        self.normalise = Normalise()
        self.stem, self.stage8, self.stage16, stage32 = trunk_stages(pretrained)
        self.stage32 = stage32[:-1]
        for block in (*self.stage8, *self.stage16, *self.stage32):
            _narrow(block)
        self.context = ConvNormAct(channels32, 48, 3)
        self.merge16 = nn.Sequential(ConvNormAct(48 + channels16, 48, 1), ConvNormAct(48, 48, 3))
        self.merge8 = nn.Sequential(ConvNormAct(48 + channels8, 32, 1), ConvNormAct(32, 32, 3))
        self.head = nn.Conv2d(32, MAP_CHANNELS, 1)
        with torch.no_grad():
            assert self.head.bias is not None
            self.head.weight.mul_(0.1)
            self.head.bias.zero_()[CENTRE] = -2.0

    def freeze_stem(self) -> None:
        """Its pretrained filters suit any picture, and its large maps are the dearest to train."""
        self.stem.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        stride8 = self.stage8(self.stem(self.normalise(images)))
        stride16 = self.stage16(stride8)
        features = self.context(self.stage32(stride16))
        features = self.merge16(torch.cat([F.interpolate(features, scale_factor=2.0), stride16], dim=1))
        features = self.merge8(torch.cat([F.interpolate(features, scale_factor=2.0), stride8], dim=1))
        return self.head(features)


@torch.no_grad()
def _narrow(block: Any) -> None:
    """Keep the inner channels of an inverted residual that bear most on its output."""
    spread = typical_outputs(block.bn2).std(dim=0)
    gains = block.bn3.weight / (block.bn3.running_var + block.bn3.eps).sqrt()
    bearing = spread * (block.conv_pwl.weight.flatten(1) * gains[:, None]).norm(dim=0)
    count = 16 * round(KEPT_CHANNELS * len(bearing) / 16)
    kept = bearing.topk(count).indices.sort().values
    for layer in (block.conv_pw, block.bn1, block.conv_dw, block.bn2):
        for tensor in (*layer.parameters(), *layer.buffers()):
            if tensor.ndim:
                tensor.data = tensor.data[kept]
    block.conv_pwl.weight.data = block.conv_pwl.weight.data[:, kept]
    block.conv_pw.out_channels = block.conv_pwl.in_channels = block.bn1.num_features = block.bn2.num_features = count
    block.conv_dw.in_channels = block.conv_dw.out_channels = block.conv_dw.groups = count

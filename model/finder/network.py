"""The crown finder: a fully convolutional network whose maps `edge.outlines` turns into outlines."""

import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.edge.outlines import CENTRE, MAP_CHANNELS
from treescout.model.trunk import TRUNK_CHANNELS, Normalise, trunk_stages


class FinderNetwork(nn.Module):
    """N x H x W x 3 uint8 images, sides multiples of 32, to N x 9 x H/8 x W/8 maps."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        _, channels8, channels16, channels32 = TRUNK_CHANNELS
        self.normalise = Normalise()
        self.trunk = nn.ModuleList(trunk_stages(pretrained))
        self.context = ConvNormAct(channels32, 48, 3)
        self.merge16 = nn.Sequential(ConvNormAct(48 + channels16, 64, 1), ConvNormAct(64, 48, 3))
        self.merge8 = nn.Sequential(ConvNormAct(48 + channels8, 32, 1), ConvNormAct(32, 32, 3), ConvNormAct(32, 32, 3))
        self.head = nn.Conv2d(32, MAP_CHANNELS, 1)
        with torch.no_grad():
            assert self.head.bias is not None
            self.head.weight.mul_(0.1)
            self.head.bias.zero_()[CENTRE] = -2.0

    def freeze_stem(self) -> None:
        """Its pretrained filters suit any picture, and its large maps are the dearest to train."""
        self.trunk[0].requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        stride8 = self.trunk[1](self.trunk[0](self.normalise(images)))
        stride16 = self.trunk[2](stride8)
        features = self.context(self.trunk[3](stride16))
        features = self.merge16(torch.cat([F.interpolate(features, scale_factor=2.0), stride16], dim=1))
        features = self.merge8(torch.cat([F.interpolate(features, scale_factor=2.0), stride8], dim=1))
        return self.head(features)

"""The paper's three modules. Feature maps are N x C x H x W."""

from itertools import pairwise, product

import torch
from torch import Tensor, nn

OPEN_BIAS = 4.0  # sigmoid(4) = 0.98: a fresh BSM passes the image through, as pretrained weights need


class BackgroundSuppression(nn.Module):
    """BSM: a soft mask over the input image (equation 2)."""

    def __init__(self) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(3, 3, 3, padding=1, groups=3, bias=False)
        self.norm = nn.BatchNorm2d(3)
        self.pointwise = nn.Conv2d(3, 1, 1)
        assert self.pointwise.bias is not None
        nn.init.constant_(self.pointwise.bias, OPEN_BIAS)

    def mask(self, image: Tensor) -> Tensor:
        return self.pointwise(self.norm(self.depthwise(image))).sigmoid()

    def forward(self, image: Tensor) -> Tensor:
        return image * self.mask(image)


class FineGrainedGuidance(nn.Module):
    """FGF: reweights features by place and by channel before they become tokens (equations 3 to 6)."""

    def __init__(self, channels: int, kernel: int = 3, reduction: int = 4) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, kernel, padding=kernel // 2, groups=channels)
        self.squeeze = nn.Linear(channels, channels // reduction)
        self.excite = nn.Linear(channels // reduction, channels)
        # Flat masks, which equation 5 turns into the identity.
        for layer in (self.depthwise, self.excite):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def mask(self, features: Tensor) -> Tensor:
        spatial = self.depthwise(features).mean(dim=1, keepdim=True).sigmoid()  # (3): N x 1 x H x W
        channel = self.excite(self.squeeze(features.mean(dim=(2, 3))).relu()).sigmoid()  # (4): N x C
        # (5): the mean of an outer product is the product of the means.
        spatial = spatial / spatial.mean(dim=(2, 3), keepdim=True)
        return spatial * (channel / channel.mean(dim=1, keepdim=True))[:, :, None, None]

    def forward(self, features: Tensor) -> Tensor:
        return features * self.mask(features)  # (6)


class GlobalLocalFusion(nn.Module):
    """GLF, up to the embedding h (equations 11 to 15)."""

    def __init__(self, channels: int, local_channels: int, grid: int = 2) -> None:
        super().__init__()
        self.grid = grid
        self.project = nn.Linear(grid * grid * channels, local_channels)
        self.norm = nn.LayerNorm(channels + local_channels)

    def forward(self, features: Tensor) -> Tensor:
        # The regions never overlap: of an odd side, the later one gets the extra row or column.
        rows, columns = (pairwise(side * k // self.grid for k in range(self.grid + 1)) for side in features.shape[2:])
        regions = [
            features[:, :, top:bottom, left:right].mean(dim=(2, 3))  # (12)
            for (top, bottom), (left, right) in product(rows, columns)
        ]
        local = self.project(torch.cat(regions, dim=1))  # (13), (14)
        return self.norm(torch.cat([features.mean(dim=(2, 3)), local], dim=1))  # (11), (15)


class GlobalPooling(nn.Module):
    """What is left of GLF when it is switched off: its global branch."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features.mean(dim=(2, 3)))

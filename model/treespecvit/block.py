"""The transformer block of stages 3 to 5: MobileViT's, with FGF before tokenization."""

from dataclasses import dataclass

from timm.layers import ConvNormAct
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.model.treespecvit.modules import FineGrainedGuidance

HEADS = 4
MLP_RATIO = 2


@dataclass(frozen=True)
class BlockShape:
    width: int  # of a token
    depth: int
    patch: int = 2
    local_conv: bool = True  # MobileViT's dense 3 x 3 convolution before the tokens


def tokenize(features: Tensor, patch: int) -> Tensor:
    """N x C x H x W to (N p p) x (H/p W/p) x C: one sequence for each position within a patch."""
    _, channels, height, width = features.shape
    patches = features.reshape(-1, channels, height // patch, patch, width // patch, patch)
    return patches.permute(0, 3, 5, 2, 4, 1).reshape(-1, height * width // patch**2, channels)


def detokenize(tokens: Tensor, patch: int, height: int, width: int) -> Tensor:
    channels = tokens.shape[-1]
    patches = tokens.reshape(-1, patch, patch, height // patch, width // patch, channels)
    return patches.permute(0, 5, 3, 1, 4, 2).reshape(-1, channels, height, width)


class GuidedTransformerBlock(nn.Module):
    """Equations 6 to 8."""

    def __init__(self, channels: int, shape: BlockShape, fgf: bool) -> None:
        super().__init__()
        self.patch = shape.patch
        self.guide = FineGrainedGuidance(channels) if fgf else nn.Identity()
        self.local = ConvNormAct(channels, channels, 3, act_layer=nn.SiLU) if shape.local_conv else nn.Identity()
        self.widen = nn.Conv2d(channels, shape.width, 1, bias=False)
        self.transformer = nn.Sequential(
            *(Block(shape.width, HEADS, MLP_RATIO, qkv_bias=True, act_layer=nn.SiLU) for _ in range(shape.depth)),
            nn.LayerNorm(shape.width),
        )
        self.project = nn.Conv2d(shape.width, channels, 1)
        # A fresh block is the identity, so it can be grafted onto pretrained stages.
        for parameter in self.project.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        guided = self.guide(features)  # (6)
        height, width = guided.shape[2:]
        wide = self.widen(self.local(guided))
        if height % self.patch or width % self.patch:
            wide = F.pad(wide, (0, -width % self.patch, 0, -height % self.patch))
        mixed = detokenize(self.transformer(tokenize(wide, self.patch)), self.patch, *wide.shape[2:])  # (7)
        return guided + self.project(mixed[:, :, :height, :width])  # (8)

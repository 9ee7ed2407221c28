"""TreeSpecViT from the image to the embedding. Equation 16 is `edge.species.SpeciesHead`."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

import timm
from timm.layers import ConvNormAct
from torch import Tensor, nn

from treescout.edge.manifest import Architecture
from treescout.model.treespecvit.block import BlockShape, GuidedTransformerBlock
from treescout.model.treespecvit.modules import BackgroundSuppression, GlobalLocalFusion, GlobalPooling
from treescout.model.trunk import TRUNK_CHANNELS, Normalise, trunk_stages


def _mobilevit_stages(pretrained: bool) -> list[nn.Sequential]:
    """MobileViT-XS's convolutional parts, on BGR input, as four stages that end at strides 4, 8, 16 and 32."""
    network = timm.create_model("mobilevit_xs.cvnets_in1k", pretrained=pretrained)
    network.stem.conv.weight.data = network.stem.conv.weight.data.flip(1)
    first, second, *later = network.stages
    return [nn.Sequential(network.stem, *first, *second), *(nn.Sequential(stage[0]) for stage in later)]


@dataclass(frozen=True)
class Variant:
    stages: Callable[[bool], list[nn.Sequential]]
    channels: tuple[int, ...]  # after stages 3, 4 and 5
    blocks: tuple[BlockShape, ...]
    neck_channels: int
    local_channels: int


VARIANTS = {
    "xs": Variant(
        _mobilevit_stages, (64, 80, 96), (BlockShape(96, 2), BlockShape(120, 4), BlockShape(144, 3)), 384, 384
    ),
    "lite": Variant(
        trunk_stages,
        TRUNK_CHANNELS[1:],
        (
            BlockShape(48, 1, local_conv=False),
            BlockShape(96, 1, local_conv=False),
            BlockShape(144, 2, patch=1, local_conv=False),
        ),
        neck_channels=320,
        local_channels=64,
    ),
}


class TreeSpecViT(nn.Module):
    """N x S x S x 3 uint8 crops to N x `embedding_size` embeddings."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        variant = VARIANTS[architecture.variant]
        early, *later = variant.stages(pretrained)
        stages: OrderedDict[str, nn.Module] = OrderedDict(early=early)
        for number, stage, channels, shape in zip((3, 4, 5), later, variant.channels, variant.blocks, strict=True):
            stages[f"stage{number}"] = stage
            stages[f"block{number}"] = GuidedTransformerBlock(channels, shape, architecture.fgf)

        self.normalise = Normalise()
        self.bsm = BackgroundSuppression() if architecture.bsm else nn.Identity()
        self.backbone = nn.Sequential(stages)
        self.neck = ConvNormAct(variant.channels[-1], variant.neck_channels, 1, act_layer=nn.SiLU)  # (9), (10)
        self.glf = (
            GlobalLocalFusion(variant.neck_channels, variant.local_channels)
            if architecture.glf
            else GlobalPooling(variant.neck_channels)
        )
        self.embedding_size = variant.neck_channels + variant.local_channels * architecture.glf

    def forward(self, crops: Tensor) -> Tensor:
        return self.glf(self.neck(self.backbone(self.bsm(self.normalise(crops)))))  # (1)

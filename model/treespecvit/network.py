"""TreeSpecViT from the image to the embedding. Equation 16 is `edge.species.SpeciesHead`."""

from collections import OrderedDict
from dataclasses import dataclass

from timm.layers import ConvNormAct
from torch import Tensor, nn

from treescout.edge.manifest import Architecture, Credit
from treescout.model.pretrained import Pretrained, timm_model
from treescout.model.treespecvit import mobilevit
from treescout.model.treespecvit.block import BlockShape, GuidedTransformerBlock
from treescout.model.treespecvit.modules import BackgroundSuppression, GlobalLocalFusion, GlobalPooling
from treescout.model.trunk import TRUNK_CHANNELS, TRUNK_CREDIT, Normalise, trunk_stages


@dataclass(frozen=True)
class Variant:
    credit: Credit  # of its ImageNet weights
    channels: tuple[int, ...]  # after stages 3, 4 and 5
    blocks: tuple[BlockShape, ...]
    neck_channels: int
    local_channels: int


VARIANTS = {
    "xs": Variant(
        mobilevit.CREDIT, (64, 80, 96), (BlockShape(96, 2), BlockShape(120, 4), BlockShape(144, 3)), 384, 384
    ),
    "lite": Variant(
        TRUNK_CREDIT,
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

    def __init__(self, architecture: Architecture, pretrained: Pretrained = False) -> None:
        super().__init__()
        variant = VARIANTS[architecture.variant]
        original = timm_model(mobilevit.NAME, pretrained) if architecture.variant == "xs" else None
        early, *later = mobilevit.stages(original) if original else trunk_stages(pretrained)
        stages: OrderedDict[str, nn.Module] = OrderedDict(early=early)
        for number, stage, channels, shape in zip((3, 4, 5), later, variant.channels, variant.blocks, strict=True):
            stages[f"stage{number}"] = stage
            stages[f"block{number}"] = GuidedTransformerBlock(channels, shape, architecture.fgf)

        self.normalise = Normalise(*mobilevit.MEAN_AND_STD) if original else Normalise()
        self.bsm = BackgroundSuppression() if architecture.bsm else nn.Identity()
        self.backbone = nn.Sequential(stages)
        self.neck = ConvNormAct(variant.channels[-1], variant.neck_channels, 1, act_layer=nn.SiLU)  # (9), (10)
        self.glf = (
            GlobalLocalFusion(variant.neck_channels, variant.local_channels)
            if architecture.glf
            else GlobalPooling(variant.neck_channels)
        )
        self.neck_channels = variant.neck_channels
        self.embedding_size = variant.neck_channels + variant.local_channels * architecture.glf
        if original:
            blocks = [each for each in self.backbone if isinstance(each, GuidedTransformerBlock)]
            mobilevit.copy_weights(original, blocks, self.neck)

    def features(self, crops: Tensor) -> Tensor:
        return self.neck(self.backbone(self.bsm(self.normalise(crops))))

    def forward(self, crops: Tensor) -> Tensor:
        return self.glf(self.features(crops))  # (1)

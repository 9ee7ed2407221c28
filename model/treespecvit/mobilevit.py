"""What `xs` takes from timm's MobileViT-XS: all but its blocks' projection and fusion, which equation 8 replaces."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from treescout.edge.manifest import Credit
from treescout.model.treespecvit.block import GuidedTransformerBlock

NAME = "mobilevit_xs.cvnets_in1k"
CREDIT = Credit(name=f"timm/{NAME}", licence="Apple's ml-cvnets licence", credit="Apple; trained on ImageNet-1k")
MEAN_AND_STD = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


def stages(original: Any) -> list[nn.Sequential]:
    """Its convolutional parts, on BGR input, as four stages that end at strides 4, 8, 16 and 32."""
    original.stem.conv.weight.data = original.stem.conv.weight.data.flip(1)
    first, second, *later = original.stages
    return [nn.Sequential(original.stem, *first, *second), *(nn.Sequential(stage[0]) for stage in later)]


def copy_weights(original: Any, blocks: Sequence[GuidedTransformerBlock], neck: nn.Module) -> None:
    for block, (_, theirs) in zip(blocks, original.stages[2:], strict=True):
        block.local.load_state_dict(theirs.conv_kxk.state_dict())
        block.widen.load_state_dict(theirs.conv_1x1.state_dict())
        for ours, layer in zip(block.transformer, (*theirs.transformer, theirs.norm), strict=True):
            ours.load_state_dict(layer.state_dict())
    neck.load_state_dict(original.final_conv.state_dict())

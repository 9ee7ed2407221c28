"""The finder's training loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.edge.outlines import CANOPY, CENTRE, SIDE_UNIT_PX, SIDES


class FinderLoss(nn.Module):
    def __init__(self, network: nn.Module, inputs: tuple[str, ...] = ("image",)) -> None:
        super().__init__()
        self.network, self.inputs = network, inputs

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        maps = self.network(*(batch[name] for name in self.inputs))
        centre = F.binary_cross_entropy_with_logits(maps[:, CENTRE], batch["centre"], batch["centre_weight"])
        canopy = F.binary_cross_entropy_with_logits(
            F.pixel_shuffle(maps[:, CANOPY], 2)[:, 0], batch["canopy"], batch["canopy_weight"]
        )
        misfit = 1 - _iou(SIDE_UNIT_PX * maps[:, SIDES].clamp(max=4).exp(), batch["sides"])
        sides = (misfit * batch["sides_weight"]).sum() / batch["sides_weight"].sum().clamp(min=1)
        return 6 * centre + 2 * sides + canopy


def _iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of two boxes around one point, each given as distances to its sides."""

    def area(sides: Tensor) -> Tensor:
        return (sides[:, 0] + sides[:, 2]) * (sides[:, 1] + sides[:, 3])

    shared = area(torch.minimum(first, second))
    return shared / (area(first) + area(second) - shared)

"""Muon (Jordan et al. 2024): momentum whose steps are orthogonalised, which a small network learns from faster.

PyTorch's and timm's compute in bfloat16, which most processors have to emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_RMS = 0.2  # steps are scaled to this, so that one learning rate serves both optimisers
MIN_CHANNELS = 12


def suits_muon(weight: Tensor) -> bool:
    """Matrices that mix many channels into many. The others, and so a network's last layer, are left to Adam."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= MIN_CHANNELS


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(weights)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * ADAM_RMS * max(update.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration, which drives every singular value towards one."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = QUINTIC[0] * matrix + (QUINTIC[1] * gram + QUINTIC[2] * gram @ gram) @ matrix
    return matrix

"""Deep SVDD (equations 8 and 9). Many small networks are trained side by side, as one batch."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from treescout.calibration.one_class import LEAK, OneClassModels, as_inputs

HIDDEN, OUTPUTS = 32, 16
STEPS, LEARNING_RATE, DECAY = 100, 0.003, 1e-3
MAX_TREES = 500


def fit_svdd(features: np.ndarray, spread: np.ndarray, taught: np.ndarray, subsets: np.ndarray) -> OneClassModels:
    """One model for each row of the masks `taught`, over one species' trees, and `subsets`, over their features.

    They have no names yet, and a limit of 1.
    """
    features, taught = features[:: (step := -(-len(features) // MAX_TREES))], taught[:, ::step]
    middle, gain = np.array([np.median(features[each], axis=0) for each in taught]), subsets / spread
    inputs = torch.tensor(as_inputs(features, middle[:, None], gain[:, None]), dtype=torch.float32)
    shares = torch.tensor(taught / taught.sum(axis=1, keepdims=True), dtype=torch.float32)[..., None]

    # No biases, no bounded activation and a fixed centre, or a network could send every tree to one point.
    generator = torch.Generator().manual_seed(0)
    hidden = torch.randn(features.shape[1], HIDDEN, generator=generator) * torch.tensor(subsets)[..., None]
    hidden = (hidden / torch.tensor(subsets.sum(axis=1) ** 0.5, dtype=torch.float32)[:, None, None]).requires_grad_()
    output = (
        (torch.randn(HIDDEN, OUTPUTS, generator=generator) / HIDDEN**0.5).repeat(len(taught), 1, 1).requires_grad_()
    )

    def mapped() -> Tensor:
        return F.leaky_relu(inputs @ hidden, LEAK) @ output

    centre = (mapped().detach() * shares).sum(dim=1, keepdim=True)
    optimiser = torch.optim.Adam([hidden, output], LEARNING_RATE, weight_decay=DECAY)
    for _ in range(STEPS):
        optimiser.zero_grad()
        ((mapped() - centre).square() * shares).sum().backward()  # (8)
        optimiser.step()
    first, second, centres = (each.detach().numpy() for each in (hidden, output, centre[:, 0]))
    ones = np.ones(len(taught), int)
    return OneClassModels(np.full(len(taught), ""), middle, gain, first, second, centres, ones, ones > 0, 0 * ones)


def chosen(models: OneClassModels, index: int, limit: float, trusted: bool) -> OneClassModels:
    model = OneClassModels(*(each[[index]] for each in vars(models).values()))
    return replace(model, limit=np.array([limit]), trusted=np.array([trusted]))


def joined(models: list[OneClassModels], species: list[str]) -> OneClassModels:
    arrays = (np.concatenate(parts) for parts in zip(*(vars(each).values() for each in models), strict=True))
    return replace(OneClassModels(*arrays), species=np.array(species))

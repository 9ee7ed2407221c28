"""Training a whole network to tell species apart, with every species drawn equally often."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.edge.progress import Progress
from treescout.model.augment import another_heading, another_view
from treescout.model.fitting import fit, training_device
from treescout.model.recipes import Schedule
from treescout.model.species.labels import TRAINING, VALIDATION, LabelledCrops

SMOOTHING = 0.1
BATCH = 64


@dataclass(frozen=True)
class BalancedSamples:
    crops: np.ndarray
    truth: np.ndarray

    @cached_property
    def _members(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.truth == each) for each in np.unique(self.truth)]

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        index = rng.choice(self._members[rng.integers(len(self._members))])
        image = another_view(self.crops[index], another_heading(rng), self.crops.shape[1], rng)
        return {"image": image, "truth": self.truth[index]}


class Classifier(nn.Module):
    """Equation 16 on any network that gives embeddings."""

    def __init__(self, network: nn.Module, embedding_size: int, species: int) -> None:
        super().__init__()
        self.logits = nn.Sequential(network, nn.Linear(embedding_size, species))

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return F.cross_entropy(self.logits(batch["image"]), batch["truth"], label_smoothing=SMOOTHING)


def fine_tune(
    network: nn.Module,
    labelled: LabelledCrops,
    parts: np.ndarray,
    schedule: Schedule,
    folder: Path,
    progress: Progress,
) -> nn.Module:
    """Train `network` in place, and return it with its last layer."""
    crops, truth = labelled.views(parts == VALIDATION)

    def validate(trained: nn.Module) -> float:
        assert isinstance(trained, Classifier)
        logits = torch.from_numpy(outputs(trained.logits, crops))
        return F.cross_entropy(logits, torch.from_numpy(truth), label_smoothing=SMOOTHING).item()

    classifier = Classifier(network, outputs(network, crops[:1]).shape[1], len(labelled.examples.classes()[0]))
    fit(classifier, BalancedSamples(*labelled.views(parts == TRAINING)), schedule, folder, progress, validate)
    return classifier.logits


@torch.no_grad()
def outputs(network: nn.Module, crops: np.ndarray) -> np.ndarray:
    """This leaves the network in evaluation mode, on the device that it was on."""
    home = next(network.parameters()).device
    network.eval().to(training_device())
    found = torch.cat([network(batch.to(training_device())).cpu() for batch in torch.from_numpy(crops).split(BATCH)])
    network.to(home)
    return found.numpy()

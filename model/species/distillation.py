"""Teaching TreeSpecViT to describe a crop as a large self-supervised model does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel

from treescout.edge.crops import cut_crops
from treescout.edge.errors import InputError
from treescout.edge.images import resize
from treescout.edge.progress import Progress
from treescout.model.augment import vary_appearance
from treescout.model.fitting import training_device
from treescout.model.treespecvit.network import TreeSpecViT
from treescout.model.trunk import Normalise

TEACHER_BATCH = 20
MAX_TRIM = 0.12  # of each side of a crop


@torch.no_grad()
def teacher_features(name: str, side_px: int, crops: Sequence[np.ndarray], progress: Progress) -> np.ndarray:
    """The teacher's class token and mean patch token for each crop, standardised over the crops."""
    try:
        teacher = AutoModel.from_pretrained(name, use_safetensors=True).to(training_device()).eval()
    except OSError as error:
        raise InputError(f"cannot load the teacher {name}: {error}") from error
    features = []
    for start in range(0, len(crops), TEACHER_BATCH):
        batch = np.stack([resize(crop, side_px, side_px) for crop in crops[start : start + TEACHER_BATCH]])
        rgb = Normalise()(torch.from_numpy(batch)).flip(1)
        tokens = teacher(pixel_values=rgb.to(training_device())).last_hidden_state
        features.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).cpu().numpy())
        progress("Asking the teacher", start + len(batch), len(crops))
    stacked = np.concatenate(features)
    return (stacked - stacked.mean(axis=0)) / (stacked.std(axis=0) + 1e-6)


@dataclass(frozen=True)
class DistillationSamples:
    """Draws a turned, trimmed and relit crop, with the teacher's features for the original."""

    crops: Sequence[np.ndarray]
    features: np.ndarray
    side_px: int

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        index = int(rng.integers(len(self.crops)))
        crop = np.ascontiguousarray(np.rot90(self.crops[index], int(rng.integers(4)))[:: rng.choice([-1, 1])])
        box = np.abs([0, 0, 1, 1] - rng.uniform(0, MAX_TRIM, 4)) * np.tile(crop.shape[1::-1], 2)
        image = vary_appearance(cut_crops(crop, box[None], self.side_px)[0], rng, strength=0.3)
        return {"image": image, "features": self.features[index]}


class DistillationLoss(nn.Module):
    def __init__(self, network: TreeSpecViT, teacher_size: int) -> None:
        super().__init__()
        self.network = network
        self.translate = nn.Linear(network.embedding_size, teacher_size)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return 1 - F.cosine_similarity(self.translate(self.network(batch["image"])), batch["features"]).mean()

"""What a large self-supervised model sees in each crop, kept on disk because it is slow to ask."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from treescout.edge.files import staged
from treescout.edge.images import resize
from treescout.edge.progress import Progress
from treescout.model.fitting import training_device
from treescout.model.pretrained import hub_transformer
from treescout.model.trunk import Normalise

BATCH, CHUNK = 16, 256
GRID = 4
WHITENING = 0.3
COLOUR_SHARE = 0.12  # its variance, against that of the teacher's features
SAMPLED = 4000  # crops, from which the mean and spread of the features are taken


@dataclass(frozen=True)
class Descriptions:
    """Standardised over the crops."""

    whole: np.ndarray  # for each crop: the class token, the mean of the others, and its colour
    parts: np.ndarray  # crops x GRID x GRID x channels


def describe(name: str, side_px: int, crops: np.ndarray, folder: Path, progress: Progress) -> Descriptions:
    teacher, chunks = cache(lambda: hub_transformer(name).to(training_device())), []
    for start in range(0, len(crops), CHUNK):
        chunk = np.stack([resize(crop, side_px, side_px) for crop in crops[start : start + CHUNK]])
        path = folder / f"{hashlib.sha256(name.encode() + chunk.tobytes()).hexdigest()[:24]}.npy"
        if not path.exists():
            with staged(path) as draft:
                np.save(draft, tokens(teacher(), chunk))
        chunks.append(np.load(path))
        progress("Asking the teacher", start + len(chunk), len(crops))
    found = np.concatenate(chunks)
    parts = found[:, 1:].reshape(len(found), GRID, GRID, -1)
    whole = _standardised(np.hstack([found[:, 0], parts.mean(axis=(1, 2))]))
    return Descriptions(with_colour(evened(whole), crops), _standardised(parts))


def evened(features: np.ndarray) -> np.ndarray:
    """Partly whitened, since the strongest components say more of the camera and the place than of the tree."""
    wide = features.astype(np.float32)
    variances, axes = np.linalg.eigh(wide.T @ wide / len(wide))
    wide = wide @ (axes / (variances + variances.mean()) ** WHITENING)
    return (wide / wide.std()).astype(np.float16)


def with_colour(features: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """Such teachers learn to disregard colour, which says much of a species. Lightness counts for less than hue."""
    middles = np.concatenate([resize(crop, 32, 32)[4:-4, 4:-4] for crop in crops])
    lab = cv2.cvtColor(middles, cv2.COLOR_BGR2Lab).reshape(len(crops), -1, 3)
    colour = _standardised(np.percentile(lab, (15, 50, 85), axis=1).swapaxes(0, 1)) * (0.5, 1, 1)
    weight = np.sqrt(COLOUR_SHARE * features.shape[1] / np.square(colour).sum(axis=(1, 2)).mean().clip(min=1e-6))
    return np.hstack([features, (weight * colour).reshape(len(crops), -1).astype(np.float16)])


@torch.no_grad()
def tokens(model: nn.Module, crops: np.ndarray) -> np.ndarray:
    """Crops x (1 + GRID x GRID) x channels: the class token, and the patch tokens pooled to a grid."""
    found, side = [], crops.shape[1] // model.config.patch_size  # type: ignore[union-attr]
    for batch in torch.from_numpy(crops).split(BATCH):
        states = model(pixel_values=Normalise()(batch).flip(1).to(training_device())).last_hidden_state
        grid = F.adaptive_avg_pool2d(states[:, -side * side :].mT.unflatten(2, (side, side)), GRID)
        found.append(torch.cat([states[:, :1], grid.flatten(2).mT], dim=1).half().cpu().numpy())
    return np.concatenate(found)


def _standardised(features: np.ndarray) -> np.ndarray:
    sample = features[:: 1 + len(features) // SAMPLED].reshape(-1, features.shape[-1]).astype(np.float32)
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    parts = np.array_split(features, 1 + len(features) // SAMPLED)
    return np.concatenate([((part - mean) / spread).astype(np.float16) for part in parts])

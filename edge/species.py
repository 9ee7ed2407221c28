"""Naming species from embeddings: TreeSpecViT's last layer, applied on the host."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import Geod

from treescout.edge.manifest import HeadCard

UNKNOWN = "unknown"


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class SpeciesHead:
    card: HeadCard
    weights: np.ndarray  # species x embedding size
    bias: np.ndarray

    @classmethod
    def load(cls, card: HeadCard, path: Path) -> "SpeciesHead":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(card, arrays["weights"], arrays["bias"])

    def save(self, path: Path) -> None:
        np.savez(path, weights=self.weights.astype(np.float32), bias=self.bias.astype(np.float32))

    def probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        return softmax((embeddings @ self.weights.T + self.bias) / self.card.temperature)  # (16)

    def holds_at(self, lonlat: np.ndarray) -> np.ndarray:
        """Which of these places lie in a region that the head was taught for."""
        holds = np.full(len(lonlat), not self.card.regions)
        for region in self.card.regions:
            centre = np.broadcast_to((region.lon, region.lat), lonlat.shape)
            holds |= Geod(ellps="WGS84").inv(*centre.T, *lonlat.T)[2] <= 1000 * region.radius_km
        return holds

    def name(self, probabilities: np.ndarray, lonlat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tree's species and the confidence in it, which is NaN where the species is unknown."""
        confidence, guess = probabilities.max(axis=1), probabilities.argmax(axis=1)
        best = np.array(self.card.species, object)[guess]
        known = (confidence > np.array(self.card.min_confidence)[guess]) & (best != UNKNOWN) & self.holds_at(lonlat)
        return np.where(known, best, UNKNOWN), np.where(known, confidence, np.nan)

"""Naming species from embeddings: TreeSpecViT's last layer, applied on the host."""

import io
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pyproj import Geod

from treescout.edge.arrays import read_arrays
from treescout.edge.manifest import HeadCard

UNKNOWN = "unknown"
LIKENESS_FALL = 0.05  # each such step below `min_likeness` divides the confidence by e
ARRAYS = {"weights": np.float32, "bias": np.float32, "exemplars": np.float16}


def one_spelling(names: Iterable[str]) -> list[str]:
    """Names that differ only in case or spacing all take their commonest spelling."""
    plain = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    keys = {name: name.casefold().replace(" ", "").replace("_", "") for name in plain}
    spellings = {keys[name]: name for name, _ in Counter(plain).most_common()[::-1]} | {UNKNOWN: UNKNOWN}
    return [spellings[keys[name]] for name in plain]


def spelt_as(name: str, in_use: Iterable[str]) -> str:
    """The spelling that a species has already, if it has one."""
    return one_spelling([*[*in_use] * 2, name])[-1]  # twice, so that theirs is the commonest


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def likeness(embeddings: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    """The cosine to the most alike of the trees that were taught."""
    return (unit(embeddings) @ exemplars.T).max(axis=1)


def familiarity(likenesses: np.ndarray, min_likeness: float) -> np.ndarray:
    """The factor on a confidence: 1 for a crown like those taught, and soon 0 for one that is not."""
    return np.exp(np.minimum(likenesses - min_likeness, 0) / LIKENESS_FALL)


@dataclass(frozen=True)
class Names:
    """One value a tree in each field."""

    species: np.ndarray
    best_guess: np.ndarray  # None where the head does not hold
    confidence: np.ndarray  # in the best guess

    def answers(self, truth: np.ndarray) -> np.ndarray:
        """What is scored: the best guess, unless the right answer is to give no name."""
        return np.where(truth == UNKNOWN, self.species, self.best_guess)

    def columns(self) -> dict[str, np.ndarray]:
        """As the archive keeps them, with a confidence only beside a name."""
        confidence = np.where(self.species == UNKNOWN, np.nan, self.confidence.astype(float).round(3))
        return {"species": self.species, "confidence": confidence, "best_guess": self.best_guess}


@dataclass(frozen=True)
class SpeciesHead:
    card: HeadCard
    weights: np.ndarray  # species x embedding size
    bias: np.ndarray
    exemplars: np.ndarray  # unit embeddings of trees that were taught

    @classmethod
    def from_bytes(cls, card: HeadCard, stored: bytes) -> "SpeciesHead":
        arrays = read_arrays(stored, "the species head")
        return cls(card, *(arrays[name].astype(np.float32) for name in ARRAYS))

    def to_bytes(self) -> bytes:
        stored = io.BytesIO()
        np.savez(stored, **{name: getattr(self, name).astype(kind) for name, kind in ARRAYS.items()})
        return stored.getvalue()

    def probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        return softmax((embeddings @ self.weights.T + self.bias) / self.card.temperature)  # (16)

    def holds_at(self, lonlat: np.ndarray) -> np.ndarray:
        """Which of these places lie in a region that the head was taught for."""
        holds = np.full(len(lonlat), not self.card.regions)
        for region in self.card.regions:
            centre = np.broadcast_to((region.lon, region.lat), lonlat.shape)
            holds |= Geod(ellps="WGS84").inv(*centre.T, *lonlat.T)[2] <= 1000 * region.radius_km
        return holds

    def name(self, embeddings: np.ndarray, lonlat: np.ndarray | None = None) -> Names:
        """Trees without a place are taken to be where the head holds."""
        species = np.array(self.card.species, object)
        probabilities = self.probabilities(embeddings) * (species != UNKNOWN)
        guess = probabilities.argmax(axis=1)
        familiar = familiarity(likeness(embeddings, self.exemplars), self.card.min_likeness)
        holds = embeddings.any(axis=1) & (True if lonlat is None else self.holds_at(lonlat))
        confidence = probabilities.max(axis=1) * familiar * holds
        named = confidence > np.array(self.card.min_confidence)[guess]
        best_guess = species[guess]
        best_guess[~holds] = None
        return Names(np.where(named, best_guess, UNKNOWN), best_guess, confidence)

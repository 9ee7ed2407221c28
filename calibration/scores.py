"""How well species were told apart: equations 25 to 29 of the TreeSpecViT paper."""

from dataclasses import dataclass

import numpy as np

CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class Confusion:
    counts: np.ndarray  # true species x guessed species

    @classmethod
    def of(cls, truth: np.ndarray, guess: np.ndarray, species: int = 0) -> "Confusion":
        species = max(species, truth.max() + 1, guess.max() + 1)
        return cls(np.bincount(truth * species + guess, minlength=species**2).reshape(species, species))

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())  # (25)

    @property
    def precision(self) -> np.ndarray:
        return self.counts.diagonal() / self.counts.sum(axis=0).clip(min=1)  # (26)

    @property
    def recall(self) -> np.ndarray:
        return self.counts.diagonal() / self.counts.sum(axis=1).clip(min=1)  # (27)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.precision * self.recall / (self.precision + self.recall).clip(min=1e-9)  # (28)

    @property
    def macro_f1(self) -> float:
        return self._macro(self.f1)  # (29)

    def figures(self) -> dict[str, float]:
        """The columns of the paper's Tables 4 and 6."""
        macro = {"precision": self._macro(self.precision), "recall": self._macro(self.recall), "f1": self.macro_f1}
        return {name: round(value, 3) for name, value in {"accuracy": self.accuracy, **macro}.items()}

    def _macro(self, values: np.ndarray) -> float:
        """The mean over the species that there are trees of."""
        return float(values[self.counts.any(axis=1)].mean())


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between the confidence and the share that is right, in bands of confidence."""
    bands = (confidence * CONFIDENCE_BINS).astype(int).clip(max=CONFIDENCE_BINS - 1)
    return float(np.abs(np.bincount(bands, confidence - correct)).sum() / len(bands))

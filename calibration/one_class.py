"""Each species' Deep SVDD model, applied without PyTorch."""

import io
from dataclasses import dataclass, fields

import numpy as np

from treescout.edge.arrays import read_arrays

ONE_CLASS = "one_class.npz"
LEAK = 0.1
REACH = 6.0  # standard deviations, beyond which a feature says no more
OFFSET = 2.0  # a network without biases cannot gather points from all around the origin


def as_inputs(features: np.ndarray, middle: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """A feature with no gain is left out."""
    return ((features - middle) * gain).clip(-REACH, REACH) + OFFSET * (gain > 0)


@dataclass(frozen=True)
class OneClassModels:
    """The first axis of each field is the species."""

    species: np.ndarray
    middle: np.ndarray  # of each feature
    gain: np.ndarray
    hidden: np.ndarray  # features x hidden units
    output: np.ndarray  # hidden units x outputs
    centre: np.ndarray
    limit: np.ndarray  # of the squared distance
    trusted: np.ndarray  # whether it is good enough to give an opinion
    side_px: np.ndarray  # to which the pictures were stretched; 0 if they had their own sizes

    @classmethod
    def from_bytes(cls, stored: bytes) -> "OneClassModels":
        arrays = read_arrays(stored, ONE_CLASS)
        return cls(*(arrays[each.name] for each in fields(cls)))

    def to_bytes(self) -> bytes:
        np.savez_compressed(stored := io.BytesIO(), **vars(self))
        return stored.getvalue()

    def strangeness(self, features: np.ndarray) -> np.ndarray:
        """Trees x species: equation 9 over each model's limit, so that a model accepts what is at 1 or below."""
        hidden = as_inputs(features, self.middle[:, None], self.gain[:, None]) @ self.hidden
        outputs = np.maximum(hidden, LEAK * hidden) @ self.output
        return np.square(outputs - self.centre[:, None]).sum(axis=2).T / self.limit

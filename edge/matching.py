"""Scoring one set of crowns against another."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching


@dataclass(frozen=True)
class Tally:
    """Counts that add up over images, to give pooled scores."""

    matched: int = 0
    found: int = 0
    expected: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.matched + other.matched, self.found + other.found, self.expected + other.expected)

    @property
    def precision(self) -> float:
        return self.matched / max(self.found, 1)

    @property
    def recall(self) -> float:
        return self.matched / max(self.expected, 1)

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.found + self.expected, 1)


def match_crowns(found: np.ndarray, expected: np.ndarray, min_iou: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices into two arrays of polygons, matched one to one where intersection over union is above `min_iou`."""
    if not len(found) or not len(expected):
        return np.empty(0, int), np.empty(0, int)
    first, second = shapely.STRtree(expected).query(found)
    shared = shapely.area(shapely.intersection(found[first], expected[second]))
    close = shared > min_iou * (shapely.area(found[first]) + shapely.area(expected[second]) - shared)
    pairs = csr_matrix((np.ones(close.sum()), (first[close], second[close])), (len(found), len(expected)))
    partner = maximum_bipartite_matching(pairs)
    return partner[partner >= 0], np.flatnonzero(partner >= 0)


def tally_matches(found: np.ndarray, expected: np.ndarray, min_iou: float) -> Tally:
    return Tally(len(match_crowns(found, expected, min_iou)[0]), len(found), len(expected))

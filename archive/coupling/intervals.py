"""Intervals that allow for neighbouring cells being alike.

The site is cut into a few compact districts, and a fit is repeated without each in turn. Cells may be as alike as they
please within a district: only whole districts are taken to be independent.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from treescout.edge.documents import Record

HALVINGS = 3
DISTRICTS = 2**HALVINGS
LEVEL = 0.95
FREEDOM = DISTRICTS // 2  # districts touch, and weigh unevenly: with the usual one less than their number, 92% hold


class Estimate(Record):
    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """0 unless the whole interval lies on one side of zero."""
        return (self.low > 0) - (self.high < 0)

    def mapped(self, monotonic: Callable[[float], float]) -> "Estimate":
        low, high = sorted((monotonic(self.low), monotonic(self.high)))
        return Estimate(value=monotonic(self.value), low=low, high=high)


def cut_districts(xy_m: np.ndarray) -> np.ndarray:
    """Each cell's district. Each halving is across the longer side."""
    groups = [np.arange(len(xy_m))]
    for _ in range(HALVINGS):
        ordered = (group[np.lexsort(xy_m[group].T[xy_m[group].std(axis=0).argsort()])] for group in groups)
        groups = [half for group in ordered for half in np.array_split(group, 2)]
    districts = np.empty(len(xy_m), int)
    for number, group in enumerate(groups):
        districts[group] = number
    return districts


def jackknife(fit: Callable[[np.ndarray], np.ndarray], districts: np.ndarray) -> list[Estimate]:
    """Each of the numbers that `fit` makes of a mask of cells, with its interval."""
    whole = fit(districts >= 0)
    misses = np.array([fit(districts != each) for each in range(DISTRICTS)]) - whole
    margins = stdtrit(FREEDOM, (1 + LEVEL) / 2) * np.sqrt((DISTRICTS - 1) * (misses**2).mean(axis=0))
    if not np.isfinite(margins).all():
        raise FloatingPointError("an estimate is not finite")
    return [
        Estimate(value=value, low=value - margin, high=value + margin)
        for value, margin in zip(whole.tolist(), margins.tolist(), strict=True)
    ]

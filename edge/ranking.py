"""Order statistics within groups, where `owner` gives each value's group."""

import numpy as np


def best_of_each(owner: np.ndarray, quality: np.ndarray, count: int) -> np.ndarray:
    """The indices of each owner's `count` best entries, in order of owner."""
    order = np.lexsort((-quality, owner))
    return order[np.arange(len(order)) - np.searchsorted(owner[order], owner[order]) < count]


def quantile_of_each(owner: np.ndarray, values: np.ndarray, quantile: float, owners: int) -> np.ndarray:
    """A quantile of each owner's values, leaving out NaN; NaN for an owner with none."""
    owner, values = owner[~np.isnan(values)], values[~np.isnan(values)]
    counts = np.bincount(owner, minlength=owners)
    if not len(values):
        return np.full(owners, np.nan)
    order = np.argsort(values)  # a stable sort of these, as `lexsort` makes, is several times slower
    order = order[np.argsort(owner[order].astype(np.min_scalar_type(owners)), kind="stable")]
    places = np.cumsum(counts) - counts + quantile * (counts - 1)
    return np.where(counts > 0, np.interp(places, np.arange(len(values)), values[order]), np.nan)

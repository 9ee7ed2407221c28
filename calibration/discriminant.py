"""TreeSpecViT's last layer as a linear discriminant, which has a closed form and needs few examples."""

from collections.abc import Sequence

import numpy as np

ABSENT = -1e4  # the bias of a species without examples

Layer = tuple[np.ndarray, np.ndarray]  # weights, and bias


def fit_layers(
    embeddings: np.ndarray, truth: np.ndarray, weight: np.ndarray, species: int, shrinkages: Sequence[float]
) -> list[Layer]:
    """One for each shrinkage of the scatter within species towards a sphere. All species count alike."""
    totals = np.bincount(truth, weight, species)
    means = (np.eye(species)[truth] * (weight / totals[truth])[:, None]).T @ embeddings
    residuals = (embeddings - means[truth]) * np.sqrt(weight / weight.sum())[:, None]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    centre = means[totals > 0].mean(axis=0)
    along, sphere = (means - centre) @ axes, variances.mean() + 1e-4 * embeddings.var(axis=0).mean() + 1e-12
    layers = []
    for shrinkage in shrinkages:
        weights = along / ((1 - shrinkage) * variances + shrinkage * sphere) @ axes.T * (totals > 0)[:, None]
        bias = -(weights * (means + centre)).sum(axis=1) / 2
        layers.append((weights, np.where(totals > 0, bias, ABSENT)))
    return layers

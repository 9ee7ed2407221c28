"""Ranking features by what they say of the species (sections 3.1 and 3.2), however those are numbered."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr
from scipy.stats import rankdata

MAX_CORRELATION = 0.8
BINS = 8
NEIGHBOURS = 5
MAX_RELIEF_TREES = 2000  # that are updated on; all are candidate neighbours


def uncorrelated(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The features that remain when, of any two that correlate above 0.8, the less telling is dropped."""
    ranks, kept = _unit(rankdata(features, axis=0)), list[int]()
    for each in np.argsort(-spearman(features, truth), kind="stable"):
        if ranks[:, each].any() and (np.abs(ranks[:, each] @ ranks[:, kept]) <= MAX_CORRELATION).all():
            kept.append(each)
    return np.sort(np.array(kept, int))


def spearman(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Equation 6, of each species against the rest: its mean size."""
    return np.abs(_unit(truth[:, None] == np.unique(truth)).T @ _unit(rankdata(features, axis=0))).mean(axis=0)


def mrmr(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each feature's place, from 1, when the next is always the most relevant less its redundancy."""
    bins = _binned(features)
    relevance, redundancy, places = information(bins, truth), np.zeros(bins.shape[1]), np.zeros(bins.shape[1], int)
    for place in range(1, len(places) + 1):
        chosen = np.where(places, -np.inf, relevance - redundancy / max(place - 1, 1)).argmax()
        places[chosen] = place
        redundancy += information(bins, bins[:, chosen])
    return places


def relieff(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Equation 7."""
    scaled = (features - features.min(axis=0)) / np.maximum(np.ptp(features, axis=0), 1e-300)
    updated = np.arange(len(truth))[:: -(-len(truth) // MAX_RELIEF_TREES)]
    distances, shares = cdist(scaled[updated], scaled, "cityblock"), np.bincount(truth) / len(truth)
    distances[np.arange(len(updated)), updated] = np.inf
    weights = np.zeros(features.shape[1])
    for species in np.unique(truth):
        members = np.flatnonzero(truth == species)
        nearest = members[
            np.argsort(distances[:, members], kind="stable")[:, : np.clip(len(members) - 1, 1, NEIGHBOURS)]
        ]
        differences = np.abs(scaled[updated, None] - scaled[nearest]).mean(axis=1)
        own = truth[updated]
        weights += np.where(own == species, -1, shares[species] / (1 - shares[own])) @ differences
    return weights / len(updated)


def information_score(features: np.ndarray, own: np.ndarray) -> np.ndarray:
    """By how much each feature lowers the entropy of one species against the rest."""
    return information(_binned(features), own.astype(int))


def intra_class_distance(features: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The mean distance of one species' trees from their middle, over that of all trees from it."""
    distances = np.abs(features - np.median(features[own], axis=0))
    return distances[own].mean(axis=0) / np.maximum(distances.mean(axis=0), 1e-300)


def information(bins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mutual information of each column with the labels, in nats."""
    columns, kinds = bins.shape[1], labels.max() + 1
    cells = (np.arange(columns) * BINS + bins) * kinds + labels[:, None]
    joint = np.bincount(cells.ravel(), minlength=columns * BINS * kinds).reshape(columns, BINS, kinds) / len(labels)
    return entr(joint.sum(axis=1)).sum(axis=1) + entr(joint.sum(axis=2)).sum(axis=1) - entr(joint).sum(axis=(1, 2))


def places(scores: np.ndarray) -> np.ndarray:
    """From 1 for the highest. Ties share the better place."""
    return rankdata(-scores, "min").astype(int)


def combined(*rankings: np.ndarray) -> np.ndarray:
    return places(-np.mean(rankings, axis=0))


def _binned(features: np.ndarray) -> np.ndarray:
    return ((rankdata(features, "min", axis=0) - 1) * BINS // len(features)).astype(int)


def _unit(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)

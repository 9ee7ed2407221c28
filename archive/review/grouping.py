"""Putting look-alike crowns together, so that they can be named at once."""

import math

import numpy as np
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

from treescout.edge.species import unit

COMPONENTS = 24
MAX_GROUP = 24  # a person has to see every tree that they name
USUAL_GROUP = 16
GROUPS_A_ROOT = 1.2  # a small site gets smaller groups, or it would have fewer of them than species


def looks(embeddings: np.ndarray) -> np.ndarray:
    """Unit vectors of the main ways in which these crowns differ from one another."""
    centred = unit(embeddings) - unit(embeddings).mean(axis=0)
    return unit(centred @ np.linalg.svd(centred, full_matrices=False)[2][:COMPONENTS].T)


def group_alike(vectors: np.ndarray, kinds: list[object]) -> list[np.ndarray]:
    """The indices of each group, with like beside like. No group mixes two `kinds`."""
    if len(vectors) < 2:
        return [np.arange(1)] * len(vectors)
    tree = linkage(vectors, "ward")
    clusters = fcluster(tree, max(GROUPS_A_ROOT * math.sqrt(len(vectors)), len(vectors) / USUAL_GROUP) // 1, "maxclust")
    groups: dict[object, list[int]] = {}
    for index in leaves_list(tree):
        groups.setdefault((clusters[index], kinds[index]), []).append(index)
    return [part for each in groups.values() for part in np.array_split(each, math.ceil(len(each) / MAX_GROUP))]

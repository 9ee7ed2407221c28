"""Putting look-alike crowns together, so that they can be named at once."""

import math

import cv2
import numpy as np
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

from treescout.archive.inventory import best_crops
from treescout.archive.naming import stored_views
from treescout.archive.stores.base import Store
from treescout.edge.embedder import Embedder
from treescout.edge.images import decode_image
from treescout.edge.species import unit

COMPONENTS = 24
SHRINKAGE = 3.0
COLOUR_WEIGHT = 0.4  # of each of its three axes, against 1 for the whole embedding
MAX_GROUP = 24  # a person has to see every tree that they name
USUAL_GROUP = 16
GROUPS_A_ROOT = 1.3  # a small site gets smaller groups, or it would have fewer of them than species


def read_looks(store: Store, embedder: Embedder, tree_ids: list[int]) -> dict[int, np.ndarray]:
    """A unit vector for each tree that has a picture: how its embedding and its colour differ from the others'."""
    colours = {tree_id: _colour(jpeg) for tree_id, jpeg in best_crops(store, tree_ids)}
    if not colours:
        return {}
    pictured, views = np.array(sorted(colours)), stored_views(store, embedder, colours)
    embeddings = views.of_trees(pictured)
    # What differs between the views of one tree says nothing of its species, so it is turned down.
    within = views.embeddings - embeddings[np.searchsorted(pictured, views.tree_id)]
    variances, axes = np.linalg.eigh(np.cov(within.T, bias=True))
    evened = (embeddings - embeddings.mean(axis=0)) @ axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-9)
    main = unit(evened @ np.linalg.svd(evened, full_matrices=False)[2][:COMPONENTS].T)
    lab = np.array([colours[tree_id] for tree_id in pictured.tolist()])
    tint = COLOUR_WEIGHT * (lab - lab.mean(axis=0)) / lab.std(axis=0).clip(min=1)
    return dict(zip(pictured.tolist(), unit(np.hstack([main, tint])), strict=True))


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


def _colour(jpeg: bytes) -> np.ndarray:
    """Of the crop's middle, in Lab."""
    lab = cv2.cvtColor(decode_image(jpeg, 4), cv2.COLOR_BGR2LAB)
    rim = len(lab) // 5
    return lab[rim:-rim, rim:-rim].mean(axis=(0, 1))

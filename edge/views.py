"""Choosing the few views of each tree that TreeSpecViT looks at, and counting their votes."""

from collections import defaultdict

import numpy as np

from treescout.edge.ranking import best_of_each

VOTERS = 3
MAX_VIEWS = 5
FIT_TO_VOTE = 0.5
CLEARLY_BETTER, AS_GOOD = 1.8, 0.9


class BestViews:
    def __init__(self) -> None:
        self._kept: dict[int, list[float]] = defaultdict(list)

    def choose(self, tracks: np.ndarray, quality: np.ndarray) -> np.ndarray:
        """The indices of the crowns to embed. A tree's first view always is one, in case no other comes."""
        chosen = []
        for index, (track, value) in enumerate(zip(tracks.tolist(), quality.tolist(), strict=True)):
            kept = self._kept[track]
            voters = sum(each > FIT_TO_VOTE for each in kept)
            # Poor views never use up the room that good ones will need.
            room = voters < VOTERS if value > FIT_TO_VOTE else len(kept) < MAX_VIEWS - VOTERS
            if room and value > (CLEARLY_BETTER if value <= FIT_TO_VOTE else AS_GOOD) * max(kept, default=0):
                kept.append(value)
                chosen.append(index)
        return np.array(chosen, int)


def mean_of_views(embeddings: np.ndarray, owner: np.ndarray, quality: np.ndarray, trees: int) -> np.ndarray:
    """Each tree's embedding from its best views, or zeros without any. The last layer is linear, so they vote."""
    best, means = best_of_each(owner, quality, VOTERS), np.zeros((trees, embeddings.shape[1]), np.float32)
    shares = quality[best] / np.bincount(owner[best], quality[best])[owner[best]]
    np.add.at(means, owner[best], embeddings[best] * shares.astype(np.float32)[:, None])
    return means

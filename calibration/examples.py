"""Labelled trees to learn species from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from treescout.edge.errors import InputError
from treescout.edge.species import UNKNOWN, one_spelling

MIN_TREES = 3
MAX_SPECIES = 1000


@dataclass(frozen=True)
class Examples:
    """Trees, each seen in one view or more. The pictures or embeddings of the views are kept beside it."""

    species: np.ndarray  # of each tree
    group: np.ndarray  # of each tree; a group never straddles a split
    owner: np.ndarray  # of each view: its tree
    quality: np.ndarray  # of each view
    view: np.ndarray  # of each view: its place among those that were read
    lonlat: np.ndarray | None = None  # of each tree
    left_out: dict[str, int] = field(default_factory=dict)  # species with too few trees

    @classmethod
    def of_views(
        cls,
        species: Sequence[str],
        trees: Sequence[object],
        groups: Sequence[object] | None = None,
        quality: np.ndarray | None = None,
        lonlat: np.ndarray | None = None,
    ) -> "Examples":
        """From one value a view. Without `groups`, each tree is one."""
        owner, names = _numbered(trees), np.array(one_spelling(species), object)
        first = np.unique(owner, return_index=True)[1]
        if (mixed := np.flatnonzero(names != names[first][owner])).size:
            at = mixed[0]
            raise InputError(f"{trees[at]} is labelled both as {names[first][owner[at]]} and as {names[at]}")
        return cls(
            names[first],
            _numbered(trees if groups is None else groups)[first],
            owner,
            np.ones(len(owner)) if quality is None else quality,
            np.arange(len(owner)),
            None if lonlat is None else lonlat[first],
        )

    def __len__(self) -> int:
        return len(self.species)

    def __getitem__(self, which: np.ndarray) -> "Examples":
        """The trees that a mask selects."""
        kept, lonlat = which[self.owner], None if self.lonlat is None else self.lonlat[which]
        owner = (np.cumsum(which) - 1)[self.owner[kept]]
        views = {"owner": owner, "quality": self.quality[kept], "view": self.view[kept]}
        return replace(self, species=self.species[which], group=self.group[which], lonlat=lonlat, **views)

    def teachable(self, min_trees: int = MIN_TREES) -> "Examples":
        """Without the species that have too few trees."""
        counts = Counter(self.species.tolist())
        rare = {name: count for name, count in sorted(counts.items()) if count < min_trees}
        if len(counts.keys() - rare.keys() - {UNKNOWN}) < 2:
            found = ", ".join(f"{name}: {count}" for name, count in counts.most_common(6)) or "none"
            raise InputError(f"two species with at least {min_trees} trees each are needed; the trees are {found}")
        if len(counts) - len(rare) > MAX_SPECIES:
            raise InputError(f"there are more species than the limit of {MAX_SPECIES}")
        return replace(self[np.array([name not in rare for name in self.species])], left_out=rare)

    def classes(self) -> tuple[list[str], np.ndarray]:
        """The species in order, and each tree's number among them."""
        names, truth = np.unique(self.species, return_inverse=True)
        return names.tolist(), truth

    def split(self, shares: Sequence[float], seed: int = 0) -> np.ndarray:
        """Each tree's part. Groups stay whole, and each part gets about its share of every species."""
        names, truth = self.classes()
        group = _numbered(self.group.tolist())
        members = np.zeros((group.max() + 1, len(names)))
        np.add.at(members, (group, truth), 1 / np.bincount(truth)[truth])
        room, part = np.outer(shares, np.ones(len(names))), np.empty(len(members), int)
        shuffled = np.random.default_rng(seed).permutation(len(members))
        for each in shuffled[np.argsort(-members[shuffled].max(axis=1).round(1), kind="stable")]:
            # To the part that lacks most of what this group holds, or failing that, most of all.
            lack = (room - members[each] / 2) / np.array(shares)[:, None] ** 0.5
            part[each] = np.lexsort((room.sum(axis=1), (lack @ members[each]).round(12)))[-1]
            room[part[each]] -= members[each]
        return part[group]


def _numbered(keys: Sequence[object]) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)

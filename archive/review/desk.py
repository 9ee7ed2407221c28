"""The state of a review: the trees that wait to be named, in their groups, and what can be undone."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from treescout.archive.inventory import best_crops, current_trees
from treescout.archive.ledger import Ledger
from treescout.archive.pages.rendering import jpeg_url
from treescout.archive.review.changes import Change, name_trees, reject_trees
from treescout.archive.review.grouping import MAX_GROUP, group_alike, read_looks
from treescout.archive.stores.base import Row, Store
from treescout.edge.embedder import Embedder
from treescout.edge.errors import InputError
from treescout.edge.species import UNKNOWN, spelt_as, unit

MAX_TREES = 200_000
BATCH = 2000  # of the most doubtful trees, and likewise of the verified ones
MIN_LIKENESS = 0.5  # to the trees of a species, for it to be offered before the model has a guess
SHOWN = ("tree_id", "diameter_m", "height_m")
COLUMNS = (*SHOWN, "species", "confidence", "best_guess", "verified", "views", "lat", "lon")

State = dict[str, Any]


class Desk:
    """Not for use from two threads at once. `teach` relabels the archive, and gives the figures to show."""

    def __init__(
        self, open_store: Callable[[], AbstractContextManager[Store]], embedder: Embedder, teach: Callable[[], State]
    ) -> None:
        self._open, self._embedder, self._teach = open_store, embedder, teach
        self._trees: dict[int, Row] = {}
        self._verified: dict[int, Row] = {}
        self._modelled: set[int] = set()  # named by the model alone
        self._looks: dict[int, np.ndarray] = {}
        self._groups: list[list[int]] = []
        self._species: list[str] = []  # in the order in which they came, so that each keeps its key
        self._changes: list[Change] = []
        self._taught: State | None = None
        self.changed = False

    def load(self, message: str = "") -> State:
        """Read the archive again, and group the trees that are not yet verified, the most doubtful first."""
        with self._open() as store, store.reading():
            if (count := store.number("SELECT count(*) FROM trees")) > MAX_TREES:
                raise InputError(f"{store.name} has {count:,} trees, and the limit for a review is {MAX_TREES:,}")
            rows = [row for row in current_trees(store, COLUMNS) if row["tree_id"] is not None]
            self._replace(list(self._trees), rows)
            seen = [row for row in self._trees.values() if row["views"]]
            shuffled = [seen[index] for index in np.random.default_rng(0).permutation(len(seen))]
            waiting = sorted((row for row in shuffled if not row["verified"]), key=_sureness)[:BATCH]
            chosen = waiting + [row for row in shuffled if row["verified"]][:BATCH]
            self._looks = read_looks(store, self._embedder, [row["tree_id"] for row in chosen])
        waiting = [row for row in waiting if row["tree_id"] in self._looks]
        kinds: list[object] = [(row["species"], row["best_guess"]) for row in waiting]
        groups = [[waiting[index] for index in each] for each in group_alike(self._looks_of(waiting), kinds)]
        groups.sort(key=lambda rows: (np.mean([_sureness(row) for row in rows]), -len(rows)))
        self._groups = [[row["tree_id"] for row in rows] for rows in groups]
        return self._state(message)

    def name(self, tree_ids: list[int], species: str) -> State:
        if (species := spelt_as(species, self._species)) in ("", UNKNOWN):
            raise InputError("Give the name of a species. If you cannot tell, go on to the next group.")
        return self._change(tree_ids, lambda store: name_trees(store, tree_ids, species))

    def reject(self, tree_ids: list[int]) -> State:
        return self._change(tree_ids, lambda store: reject_trees(store, tree_ids))

    def undo(self) -> State:
        if not self._changes:
            raise InputError("There is nothing to undo.")
        change = self._changes[-1]
        with self._open() as store, store.transaction():
            change.take_back(store)
            self._read_again(store, change.tree_ids)
        self._changes.pop()
        if not set(change.tree_ids) <= {tree_id for group in self._groups for tree_id in group}:
            self.load()
        return self._state(f"Undone: {change.description}") | {"restored": change.tree_ids[0]}

    def teach(self) -> State:
        self._taught, self.changed = self._teach(), True
        return self.load("The archive is relabelled.")

    def pictures(self, tree_ids: list[int]) -> list[tuple[int, str]]:
        with self._open() as store:
            return [(tree_id, jpeg_url(jpeg)) for tree_id, jpeg in best_crops(store, tree_ids)]

    def _change(self, tree_ids: list[int], make: Callable[[Store], Change]) -> State:
        with self._open() as store, store.transaction():
            now = _read(store, tree_ids)
            # Someone else's name must not be overwritten unseen, and a sync may give a provisional ID to another tree.
            if stale := [n for n in tree_ids if n not in now or _essence(now[n]) != _essence(self._trees.get(n, {}))]:
                raise InputError(f"Tree {stale[0]} has been changed in the meantime. Load this page again.")
            change = make(store)
            self._read_again(store, tree_ids)
        self._changes.append(change)
        self.changed = True
        state = self._state(change.description)
        return state if state["unnamed"] else self.load(change.description)

    def _read_again(self, store: Store, tree_ids: list[int]) -> None:
        self._replace(tree_ids, _read(store, tree_ids).values())

    def _replace(self, tree_ids: list[int], rows: Iterable[Row]) -> None:
        """The totals are kept up to date here, so that an action need not go through all the trees."""
        for tree_id in tree_ids:
            self._trees.pop(tree_id, None)
            self._verified.pop(tree_id, None)
            self._modelled.discard(tree_id)
        for row in rows:
            self._trees[row["tree_id"]] = row
            if row["verified"]:
                self._verified[row["tree_id"]] = row
            elif row["species"] != UNKNOWN:
                self._modelled.add(row["tree_id"])

    def _looks_of(self, rows: list[Row]) -> np.ndarray:
        return np.array([self._looks[row["tree_id"]] for row in rows if row["tree_id"] in self._looks])

    def _state(self, message: str) -> State:
        verified = defaultdict(list)
        for row in self._verified.values():
            verified[row["species"]].append(row)
        self._species = [name for name in dict.fromkeys([*self._species, *sorted(verified)]) if name in verified]
        seen = {name: [row for row in verified[name] if row["tree_id"] in self._looks] for name in self._species}
        typical = {name: unit(self._looks_of(rows).mean(axis=0)) for name, rows in seen.items() if rows}

        left = (
            [self._trees[tree_id] for tree_id in group if tree_id in self._trees and tree_id not in self._verified]
            for group in self._groups
        )
        named = [rows[start : start + MAX_GROUP] for rows in seen.values() for start in range(0, len(rows), MAX_GROUP)]
        return {
            "message": message,
            "totals": {"trees": len(self._trees), "verified": len(self._verified), "modelled": len(self._modelled)},
            "species": [
                {"species": name, "trees": len(verified[name]), "tree_id": max(verified[name], key=_size)["tree_id"]}
                for name in self._species
            ],
            "unnamed": [_group(rows, self._guess(rows, typical)) for rows in left if rows],
            "named": [_group(rows, None) for rows in named],
            "undo": self._changes[-1].description if self._changes else None,
            "taught": self._taught,
        }

    def _guess(self, rows: list[Row], typical: dict[str, np.ndarray]) -> str | None:
        """The model's, or until it has one, the species whose verified trees these resemble."""
        if guess := rows[0]["species"] if rows[0]["species"] != UNKNOWN else rows[0]["best_guess"]:
            return str(guess)
        own = unit(self._looks_of(rows).mean(axis=0))
        likeness, name = max(((float(own @ each), name) for name, each in typical.items()), default=(0, None))
        return name if likeness > MIN_LIKENESS else None


def _read(store: Store, tree_ids: list[int]) -> dict[int, Row]:
    ledger = Ledger(store)
    return {entry.tree_id: ledger.as_edited(entry) for entry in ledger.entries(tree_ids) if entry.row}


def _essence(row: Row) -> tuple[object, ...]:
    return row.get("lat"), row.get("lon"), bool(row.get("verified")) and row["species"]


def _sureness(row: Row) -> float:
    return row["confidence"] or 0.0


def _size(row: Row) -> tuple[bool, float]:
    """A large crown makes the clearest picture."""
    return bool(row["views"]), row["diameter_m"] or 0


def _group(rows: list[Row], guess: str | None) -> State:
    return {"species": rows[0]["species"], "guess": guess, "trees": [{key: row[key] for key in SHOWN} for row in rows]}

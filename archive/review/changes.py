"""What a reviewer can do to trees, and taking it back. They are ordinary edits, as if made in QGIS."""

from collections.abc import Callable
from dataclasses import dataclass

from treescout.archive.ledger import Ledger
from treescout.archive.stores.base import Store, among


@dataclass(frozen=True)
class Change:
    description: str
    tree_ids: list[int]
    take_back: Callable[[Store], None]


def name_trees(store: Store, tree_ids: list[int], species: str) -> Change:
    """Inside a transaction."""
    entries = Ledger(store).entries(tree_ids)
    before = {each.tree_id: each.row["species"] if each.row and "species" in each.kept() else None for each in entries}
    Ledger(store).edit({tree_id: {"species": species, "verified": True} for tree_id in tree_ids})

    def take_back(store: Store) -> None:
        """An empty species is filled in again, by the register or the model. A later name is someone else's."""
        ledger = Ledger(store)
        still = (each.tree_id for each in ledger.entries(tree_ids) if each.row and each.row["species"] == species)
        ledger.edit({tree_id: {"species": before[tree_id]} for tree_id in still})

    return Change(f"Named {_trees(tree_ids)} “{species}”.", tree_ids, take_back)


def reject_trees(store: Store, tree_ids: list[int]) -> Change:
    """Inside a transaction. The rows are kept as they are stored, with any columns that people have added."""
    rows = [
        row
        for where, ids in among("tree_id", tree_ids)
        for row in store.query(f"SELECT * FROM trees WHERE {where}", ids)
    ]
    store.delete("trees", "tree_id", tree_ids)

    def take_back(store: Store) -> None:
        width = max(map(len, [*rows, *store.query("SELECT * FROM trees LIMIT 1")]), default=0)  # with any new column
        for row in rows:
            store.query(f"INSERT INTO trees VALUES ({', '.join('?' * width)})", [*row, *[None] * (width - len(row))])
        Ledger(store).refresh(tree_ids)

    return Change(f"Marked {_trees(tree_ids)} as not a tree.", tree_ids, take_back)


def _trees(tree_ids: list[int]) -> str:
    return f"{len(tree_ids)} tree{'s' * (len(tree_ids) != 1)}"

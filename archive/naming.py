"""Species from an archive's stored views: its verified trees as examples, and a new head's names for all."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np

from treescout.archive.ledger import Ledger
from treescout.archive.states import FOUND
from treescout.archive.stores.base import Row, Store, among, as_rows
from treescout.edge.embedder import Embedder
from treescout.edge.images import decode_image
from treescout.edge.progress import Progress
from treescout.edge.species import UNKNOWN, SpeciesHead
from treescout.edge.views import mean_of_views

MIN_QUALITY = 1e-3  # a stored one may have been rounded to nothing
CHUNK = 2048


@dataclass(frozen=True)
class View:
    tree_id: int
    quality: float
    frame: str
    backbone: str
    embedding: bytes
    crop: bytes  # empty if it was not asked for


@dataclass(frozen=True)
class StoredViews:
    """One value a view in each field."""

    tree_id: np.ndarray
    quality: np.ndarray
    embeddings: np.ndarray

    def of_trees(self, tree_ids: np.ndarray) -> np.ndarray:
        """The embedding of each of these trees, given in rising order, from its best views. Zeros if it has none."""
        own = np.isin(self.tree_id, tree_ids)
        owner = np.searchsorted(tree_ids, self.tree_id[own])
        return mean_of_views(self.embeddings[own], owner, self.quality[own], len(tree_ids))


@dataclass(frozen=True)
class Relabelled:
    trees: int  # within the head's regions
    named: int  # by the head, in one flight or more; a person's or a register's name still counts first
    outside: int  # of the regions that the head holds for, and so left as they were


def read_views(
    store: Store, tree_ids: Collection[int], flight_id: int | None = None, embedded_by: str | None = None
) -> Iterator[View]:
    """The stored views of these trees, from one flight or all. Those `embedded_by` a backbone come without crops."""
    backbones = dict(store.query("SELECT flight_id, backbone FROM flights"))
    wanted = "CASE WHEN flight_id NOT IN (SELECT flight_id FROM flights WHERE backbone = ?) THEN crop END"
    for where, values in among("tree_id", tree_ids):
        if flight_id is not None:
            where, values = f"{where} AND flight_id + 0 = ?", [*values, flight_id]  # the trees' index is the better one
        rows = store.query(
            f"SELECT tree_id, quality, frame, flight_id, embedding, {wanted} "
            f"FROM observations JOIN fact_views USING (flight_id, frame_id, crown) WHERE {where} "
            "ORDER BY tree_id, flight_id, frame_id, crown",
            [embedded_by, *values],
        )
        for tree_id, quality, frame, own, embedding, crop in rows:
            yield View(tree_id, max(quality, MIN_QUALITY), frame, backbones[own], embedding, crop or b"")


def embed_views(views: Sequence[View], embedder: Embedder) -> np.ndarray:
    """As the embedder's backbone sees them: the crops of a flight that flew another are embedded again."""
    alike = np.array([view.backbone == embedder.card.backbone_id for view in views], bool)
    embeddings = np.empty((len(views), embedder.card.embedding_size), np.float16)
    stored = b"".join(view.embedding for view in compress(views, alike))
    embeddings[alike] = np.frombuffer(stored, "<f2").reshape(-1, embeddings.shape[1])
    embeddings[~alike] = embedder([view.crop for view in compress(views, ~alike)], decode_image)
    return embeddings


def stored_views(
    store: Store, embedder: Embedder, tree_ids: Collection[int], flight_id: int | None = None
) -> StoredViews:
    """Without their crops, of which only a few are ever in memory."""
    views = read_views(store, tree_ids, flight_id, embedder.card.backbone_id)
    keys, embeddings = [], [embed_views([], embedder)]
    while some := list(islice(views, CHUNK)):
        keys += [(view.tree_id, view.quality) for view in some]
        embeddings.append(embed_views(some, embedder))
    tree_id, quality = np.reshape(keys, (-1, 2)).T
    return StoredViews(tree_id.astype(int), quality, np.concatenate(embeddings))


def verified_trees(store: Store) -> list[Row]:
    """With those that have been named in a GIS since the last sync."""
    ledger = Ledger(store)
    touched = store.query(
        "SELECT tree_id FROM trees t JOIN baselines b USING (tree_id) "
        "WHERE trim(t.species) <> '' AND (t.verified OR t.species <> b.species)"
    )
    rows = (ledger.as_edited(entry) for entry in ledger.entries(tree_id for (tree_id,) in touched))
    return [row for row in rows if row["verified"]]


def relabel_archive(store: Store, head: SpeciesHead, embedder: Embedder, progress: Progress) -> Relabelled:
    """Name each flight's trees again, in one transaction a flight. People's and the register's names stay."""
    trees, named, outside = set[int](), set[int](), set[int]()
    flights = store.query("SELECT flight_id FROM flights WHERE merged_frames > 0 ORDER BY flight_id")
    for done, (flight_id,) in enumerate(flights, 1):
        with store.transaction():
            found = store.query(
                "SELECT tree_id, lon, lat, fid, species, confidence, best_guess FROM history "
                "WHERE flight_id = ? AND finding = ? ORDER BY tree_id",
                [flight_id, FOUND],
            )
            holds = head.holds_at(np.reshape([row[1:3] for row in found], (-1, 2)))
            outside |= {row[0] for row, held in zip(found, holds, strict=True) if not held}
            found = [row for row, held in zip(found, holds, strict=True) if held]
            tree_ids = np.array([row[0] for row in found], int)
            names = head.name(stored_views(store, embedder, tree_ids.tolist(), flight_id).of_trees(tree_ids))
            pairs = zip(found, as_rows(names.columns()), strict=True)
            changed = {old[0]: {"fid": old[3], **new} for old, new in pairs if old[4:] != tuple(new.values())}
            store.update("history", list(changed.values()))
            Ledger(store).refresh(changed)
        trees |= set(tree_ids.tolist())
        named |= set(tree_ids[names.species != UNKNOWN].tolist())
        progress("Relabelling", done, len(flights))
    return Relabelled(len(trees), len(named), len(outside - trees))

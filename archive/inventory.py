"""Reading the archive: its trees as they stand, what they add up to, and where each one came from."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely

from treescout.archive.ledger import Ledger
from treescout.archive.states import GONE, in_order
from treescout.archive.stores.base import Box, Row, Store, among, shapes_of
from treescout.edge.errors import InputError

SIZE_CLASSES_M = (3, 6, 10, 15)  # of crown diameter
MIN_SCREENED_M = 3.0  # a smaller crown is too few pixels wide for its shape to mean anything
BEST_CROPS = 5
TOTALS: dict[str, type] = {"trees": int, "crown_area_m2": float, "median_diameter_m": float, "median_height_m": float}


@dataclass(frozen=True)
class Crop:
    flight_id: int
    frame: str
    backbone: str
    jpeg: bytes
    embedding: np.ndarray


@dataclass(frozen=True)
class Trace:
    tree: Row | None  # None if it has been deleted
    history: list[Row]  # each with its flight's `flown` and `model`, and the `frames` that show it
    crops: list[Crop]  # the best first


def current_trees(store: Store, *, with_gone: bool = False) -> list[Row]:
    """With what follows from the edits since the last sync, but without writing anything."""
    ledger, baselines = Ledger(store), {row["tree_id"]: row for row in store.select("baselines")}
    trees = [
        ledger.as_edited(ledger.entry(row["tree_id"], row, baselines.get(row["tree_id"])))
        for row in store.select("trees")
    ]
    trees.sort(key=lambda row: (row["tree_id"] is None, row["tree_id"] or row["fid"]))
    return [row for row in trees if with_gone or row["status"] != GONE]


class StandingCrowns:
    """The outlines that `current_trees` would give, a box at a time, for an archive of any size."""

    def __init__(self, store: Store) -> None:
        ledger, blank = Ledger(store), store.select("trees", "geom IS NULL OR coalesce(status, '') = ''")
        stored = store.select_in("baselines", "tree_id", {row["tree_id"] for row in blank} - {None})
        baselines = {row["tree_id"]: row for row in stored}
        filled = (ledger.as_edited(ledger.entry(row["tree_id"], row, baselines.get(row["tree_id"]))) for row in blank)
        self._store, self._filled = store, shapely.STRtree(shapes_of(row for row in filled if row["status"] != GONE))

    def near(self, box_m: Box) -> np.ndarray:
        status, outlines_m = self._store.shapes_near("trees", box_m, "status")
        filled_m = self._filled.geometries[self._filled.query(shapely.box(*box_m))]
        return np.append(outlines_m[status.astype(bool) & (status != GONE)], filled_m)


def surveys_newest_first(store: Store) -> list[Row]:
    order = {flight["flight_id"]: in_order(flight) for flight in store.select("flights", "merged_frames > 0")}
    if not (surveys := store.select("survey")):
        raise InputError(f"{store.name} has no flight yet; `treescout sync` adds one")
    return sorted(surveys, key=lambda row: order[row["flight_id"]], reverse=True)


def best_crops(store: Store, tree_ids: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    """Each tree's ID and the JPEG of its best view, if it has one."""
    view = "flight_id, frame_id, crown"
    for where, values in among("tree_id", tree_ids):
        yield from store.query(
            f"SELECT tree_id, crop FROM (SELECT tree_id, {view}, row_number() OVER "
            f"(PARTITION BY tree_id ORDER BY quality DESC, {view}) AS place "
            f"FROM observations JOIN fact_views USING ({view}) WHERE {where}) AS ranked "
            f"JOIN fact_views USING ({view}) WHERE place = 1 ORDER BY tree_id",
            values,
        )


def by_species(trees: Sequence[Row]) -> list[Row]:
    groups = defaultdict(list)
    for row in trees:
        groups[row["species"]].append(row)
    totals = [{"species": species, **_totals(rows)} for species, rows in groups.items()]
    return sorted(totals, key=lambda row: (-row["trees"], row["species"]))


def by_size(trees: Sequence[Row]) -> list[Row]:
    names = [f"{low} to {high} m" for low, high in pairwise((0, *SIZE_CLASSES_M))] + [f"over {SIZE_CLASSES_M[-1]} m"]
    groups: dict[str, list[Row]] = {name: [] for name in names}
    for row in trees:
        groups[names[bisect(SIZE_CLASSES_M, row["diameter_m"] or 0)]].append(row)
    return [{"diameter": name, **_totals(rows)} for name, rows in groups.items()]


def asymmetric(store: Store, min_ratio: float) -> list[Row]:
    """Section 4.6: crowns that are long for their width, the most so first. Only well measured ones count."""
    measured = {tree_id for (tree_id,) in store.query("SELECT DISTINCT tree_id FROM history WHERE measured")}
    rows = [
        row | {"ratio": round(row["major_m"] / row["minor_m"], 2)}
        for row in current_trees(store)
        if (row["tree_id"] in measured or not row["views"])
        and (row["diameter_m"] or 0) >= MIN_SCREENED_M
        and row["minor_m"]
    ]
    return sorted((row for row in rows if row["ratio"] >= min_ratio), key=lambda row: -row["ratio"])


def trace(store: Store, tree_id: int) -> Trace:
    ledger = Ledger(store)
    (entry,) = ledger.entries([tree_id])
    if not entry.row and not entry.baseline:
        raise InputError(f"{store.name} has no tree {tree_id}")
    flights = {row["flight_id"]: row for row in store.select("flights")}
    seen = sorted(store.select("observations", "tree_id = ?", tree_id), key=lambda row: (-row["quality"], row["fid"]))
    history = sorted(
        store.select("history", "tree_id = ?", tree_id), key=lambda row: in_order(flights[row["flight_id"]])
    )
    for row in history:
        row |= {column: flights[row["flight_id"]][column] for column in ("flown", "model")}
        row["frames"] = [each["frame"] for each in seen if each["flight_id"] == row["flight_id"]]

    views = store.query(
        "SELECT flight_id, frame, crop, embedding FROM observations JOIN fact_views USING (flight_id, frame_id, crown) "
        "WHERE tree_id = ? ORDER BY quality DESC, flight_id, frame_id LIMIT ?",
        [tree_id, BEST_CROPS],
    )
    crops = [
        Crop(flight_id, frame, flights[flight_id]["backbone"], jpeg, np.frombuffer(embedding, "<f2"))
        for flight_id, frame, jpeg, embedding in views
    ]
    return Trace(ledger.as_edited(entry) if entry.row else None, history, crops)


def _totals(trees: Sequence[Row]) -> Row:
    def median(column: str) -> float | None:
        values = [row[column] for row in trees if row[column] is not None]
        return round(float(np.median(values)), 1) if values else None

    area_m2 = round(sum((row["area_m2"] or 0 for row in trees), 0.0), 1)
    return dict(zip(TOTALS, (len(trees), area_m2, median("diameter_m"), median("height_m")), strict=True))

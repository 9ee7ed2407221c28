"""Reading the archive: its trees as they stand, what they add up to, and where each one came from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from operator import itemgetter

import numpy as np
import shapely

from treescout.archive.ledger import Ledger
from treescout.archive.states import GONE, in_order
from treescout.archive.stores.base import Box, Row, Store, among, shapes_of
from treescout.archive.stores.schema import TABLES
from treescout.edge.errors import InputError

SIZE_CLASSES_M = (3, 6, 10, 15)  # of crown diameter
MIN_SCREENED_M = 3.0  # a smaller crown is too few pixels wide for its shape to mean anything
BEST_CROPS = 5
COLUMNS = TABLES["trees"].all_columns
MEASURES: dict[str, type] = {"species": object, "area_m2": float, "diameter_m": float, "height_m": float}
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


def current_batches(store: Store, columns: Sequence[str] = COLUMNS, *, with_gone: bool = False) -> Iterator[list[Row]]:
    """With what follows from the edits since the last sync, but without writing anything. Each has its `status` too."""
    for rows in Ledger(store).all_as_edited(list(dict.fromkeys([*columns, "status"]))):
        yield [row for row in rows if with_gone or row["status"] != GONE]


def current_trees(store: Store, columns: Sequence[str] = COLUMNS) -> Iterator[Row]:
    """The standing ones."""
    return chain.from_iterable(current_batches(store, columns))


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


def measures_of(trees: Iterable[Row]) -> np.ndarray:
    """What the totals need of each tree, with NaN for null."""
    return np.fromiter(map(itemgetter(*MEASURES), trees), list(MEASURES.items()))


def by_species(measures: np.ndarray) -> list[Row]:
    groups = defaultdict(list)
    for index, species in enumerate(measures["species"]):
        groups[species].append(index)
    totals = [{"species": species, **_totals(measures[indices])} for species, indices in groups.items()]
    return sorted(totals, key=lambda row: (-row["trees"], row["species"]))


def by_size(measures: np.ndarray) -> list[Row]:
    names = [f"{low} to {high} m" for low, high in pairwise((0, *SIZE_CLASSES_M))] + [f"over {SIZE_CLASSES_M[-1]} m"]
    classes = np.digitize(np.nan_to_num(measures["diameter_m"]), SIZE_CLASSES_M)
    return [{"diameter": name, **_totals(measures[classes == number])} for number, name in enumerate(names)]


def asymmetric(store: Store, min_ratio: float, columns: Collection[str]) -> list[Row]:
    """Section 4.6: crowns that are long for their width, the most so first. Only well measured ones count.

    `columns` may name the `ratio`.
    """
    needed, rows = {*columns, "tree_id", "views", "diameter_m", "major_m", "minor_m"} - {"ratio"}, []
    for batch in current_batches(store, list(needed)):
        long = [
            row | {"ratio": ratio}
            for row in batch
            if (row["diameter_m"] or 0) >= MIN_SCREENED_M
            and row["minor_m"]
            and (ratio := round(row["major_m"] / row["minor_m"], 2)) >= min_ratio
        ]
        measured = {
            tree_id
            for where, values in among("tree_id", {row["tree_id"] for row in long} - {None})
            for (tree_id,) in store.query(f"SELECT tree_id FROM history WHERE {where} AND measured", values)
        }
        counted = (row for row in long if row["tree_id"] in measured or not row["views"])
        rows += [(-row["ratio"], {column: row[column] for column in columns}) for row in counted]
    return [row for _, row in sorted(rows, key=itemgetter(0))]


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


def _totals(measures: np.ndarray) -> Row:
    def known(column: str) -> np.ndarray:
        return measures[column][~np.isnan(measures[column])]

    def median(column: str) -> float | None:
        return round(float(np.median(values)), 1) if len(values := known(column)) else None

    area_m2 = round(sum(known("area_m2").tolist(), 0.0), 1)
    return dict(zip(TOTALS, (len(measures), area_m2, median("diameter_m"), median("height_m")), strict=True))

"""Keeping `trees` up to date without ever overwriting what people have done to it.

Edits need no trigger or plug-in to be noticed: each row is compared with its baseline, the row as a sync last left it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import shapely

from treescout.archive.states import FOUND, NOT_FLOWN, derive_state, measure_outline
from treescout.archive.stores.base import Box, Row, Store, among, as_rows, shapes_of
from treescout.archive.stores.schema import DERIVED
from treescout.edge.species import UNKNOWN

IN_BOX = "x_m >= ? AND y_m >= ? AND x_m <= ? AND y_m <= ?"
ORIGIN_M = 20.0
BATCH = 5000
EDITABLE = [column for column in DERIVED if column not in ("verified", "provisional")]
BLANK = dict.fromkeys(DERIVED) | {"species": UNKNOWN, "views": 0, "verified": False, "provisional": False}


@dataclass(frozen=True)
class Entry:
    tree_id: int
    row: Row | None  # None if a person has deleted it
    baseline: Row | None  # None if a person has drawn it
    origin: Row | None = None  # if so, the baseline of the tree that it was split or pasted from, values and all

    @property
    def outline_m(self) -> shapely.Geometry | None:
        if self.row and self.row["geom"]:  # which an empty geometry is not
            return self.row["geom"]
        return shapely.from_wkb(self.baseline["outline"]) if self.baseline else None

    def kept(self) -> set[str]:
        """The columns whose values are a person's. Emptying one hands it back, as does unticking `verified`."""
        row, baseline = self.row or {}, self.baseline or self.origin or {}
        kept = set(baseline.get("kept", "").split())
        if bool(row.get("verified")) != bool(baseline.get("verified")):
            kept = kept | {"species"} if row.get("verified") else kept - {"species"}
        kept |= {column for column in EDITABLE if row.get(column) != baseline.get(column)}
        if row.get("geom") and (self.origin or _wkb(row["geom"]) != baseline.get("outline")):
            kept.add("geom")
        return {column for column in kept if row.get(column) or row.get(column) == 0}


class Ledger:
    """For use inside one transaction."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def next_id(self) -> int:
        return 1 + max(self._store.number(f"SELECT max(tree_id) FROM {table}") for table in ("trees", "baselines"))

    def adopt(self) -> None:
        """Give IDs to the trees that people have drawn."""
        drawn = sorted(row["fid"] for row in self._store.select("trees", "tree_id IS NULL"))
        rows = [{"fid": fid, "tree_id": tree_id} for tree_id, fid in enumerate(drawn, self.next_id())]
        self._store.update("trees", rows)
        self.refresh(row["tree_id"] for row in rows)

    def entries(self, tree_ids: Iterable[int]) -> list[Entry]:
        tree_ids = sorted(set(tree_ids))
        rows, baselines = (
            {row["tree_id"]: row for row in self._store.select_in(table, "tree_id", tree_ids)}
            for table in ("trees", "baselines")
        )
        return [self.entry(tree_id, rows.get(tree_id), baselines.get(tree_id)) for tree_id in tree_ids]

    def entry(self, tree_id: int, row: Row | None, baseline: Row | None) -> Entry:
        if baseline or not row or row["lat"] is None or row["lon"] is None:
            return Entry(tree_id, row, baseline)
        xy_m = self._store.grid.to_map(np.array([row["lon"], row["lat"]]))
        box_m = np.append(xy_m - ORIGIN_M, xy_m + ORIGIN_M).tolist()
        origins = self._store.select("baselines", f"{IN_BOX} AND lat = ? AND lon = ?", *box_m, row["lat"], row["lon"])
        return Entry(tree_id, row, None, next(iter(origins), None))

    def near(self, box_m: Box) -> list[Entry]:
        """With the deleted ones, so that finding them again does not bring them back."""
        inside = f"SELECT tree_id FROM baselines WHERE {IN_BOX}"
        tree_ids = [tree_id for (tree_id,) in self._store.query(inside, [*map(float, box_m)])]
        tree_ids += [row["tree_id"] for row in self._store.select_near("trees", box_m) if row["tree_id"] is not None]
        return [entry for entry in self.entries(tree_ids) if entry.outline_m]

    def discard_unfounded(self, tree_ids: Iterable[int]) -> list[Row]:
        """Remove those of these trees that no flight has found after all, unless a person has touched them."""
        tree_ids = set(tree_ids)
        history = self._store.select_in("history", "tree_id", tree_ids)
        unfounded = self.entries(tree_ids - {row["tree_id"] for row in history if row["finding"] == FOUND})
        annotated = self._annotated(unfounded)
        untouched = [each.tree_id for each in unfounded if each.row and not (each.kept() or each.tree_id in annotated)]
        for table in ("trees", "baselines", "history"):
            self._store.delete(table, "tree_id", untouched)
        assets = self._store.select_in("register", "tree_id", untouched)
        self._store.update("register", [{"fid": row["fid"], "tree_id": None, "sure": None} for row in assets])
        removed = set(untouched)
        return [entry.row for entry in unfounded if entry.row and entry.tree_id in removed]

    def refresh(self, tree_ids: Iterable[int], fids: Mapping[int, int] | None = None) -> None:
        """Bring these trees into line with their history, the register and their edits. `fids` are for new rows."""
        store, entries = self._store, self.entries(tree_ids)
        flights = {row["flight_id"]: row for row in store.select("flights", "merged_frames > 0")}
        assets, histories = self._assets(entries), self.histories(entry.tree_id for entry in entries)
        rows, before, kept_columns = [], [], []
        for entry in entries:
            state = derive_state(histories[entry.tree_id], flights)
            if entry.row or (not entry.baseline and "geom" in state):
                values, kept = self._merged(entry, state, assets.get(entry.tree_id))
                fid = {"fid": fids[entry.tree_id]} if fids and entry.tree_id in fids and not entry.row else {}
                rows.append((entry.row, {**fid, "tree_id": entry.tree_id, **values}))
                before.append(entry.baseline)
                kept_columns.append(kept)
        baselines = _baselines([new for _, new in rows], kept_columns)
        self._write("trees", rows)
        self._write("baselines", list(zip(before, baselines, strict=True)))
        store.show_species({new["species"] for _, new in rows})

    def edit(self, changes: Mapping[int, Row]) -> None:
        """Change some columns of each of these trees, as a person would."""
        rows = self._store.select_in("trees", "tree_id", changes)
        self._store.update("trees", [{"fid": row["fid"], **changes[row["tree_id"]]} for row in rows])
        self.refresh(changes)

    def histories(self, tree_ids: Iterable[int]) -> dict[int, list[Row]]:
        histories = defaultdict(list)
        for row in self._store.select_in("history", "tree_id", tree_ids):
            histories[row["tree_id"]].append(row)
        return histories

    def _write(self, table: str, pairs: list[tuple[Row | None, Row]]) -> None:
        """Each row as it is, if it is there, and as it is to be."""
        for numbered in (True, False):
            self._store.insert(table, [new for old, new in pairs if old is None and ("fid" in new) == numbered])
        changes = [{"fid": old["fid"]} | {c: new[c] for c in new if new[c] != old[c]} for old, new in pairs if old]
        self._store.update(table, changes)

    def _assets(self, entries: list[Entry]) -> dict[int, Row]:
        """Each tree's entry in the register. A person may name another, or withdraw its species."""
        linked = self._store.select_in("register", "tree_id", (entry.tree_id for entry in entries))
        assets = {row["tree_id"]: row for row in linked}
        for entry in entries:
            row, baseline = entry.row or {}, entry.baseline or {}
            unticked = row and baseline.get("verified") and not row["verified"]
            if row.get("asset_id") and "asset_id" in entry.kept():
                named = self._store.select("register", "asset_id = ?", row["asset_id"])
                assets[entry.tree_id] = (named[0] | {"sure": True}) if named else {}
            elif unticked and (asset := assets.get(entry.tree_id)) and "species" not in baseline["kept"].split():
                asset["sure"] = False
                self._store.update("register", [{"fid": asset["fid"], "sure": False}])
        return assets

    def as_edited(self, entry: Entry) -> Row:
        """A row, with what a refresh would make of its edits alone."""
        assert entry.row is not None
        state = {column: value for column, value in (entry.baseline or {}).items() if column in DERIVED}
        state |= {"geom": entry.outline_m} if entry.baseline else {"status": NOT_FLOWN}
        return entry.row | self._merged(entry, state, None)[0]

    def all_as_edited(self, columns: Sequence[str]) -> Iterator[list[Row]]:
        """These columns of every tree, a batch at a time, by ID and then those that have none.

        The database picks out the rows that are just as a sync left them, which nearly all are.
        """
        store, last_id = self._store, -1 << 63
        same = [f"(t.{column} = b.{column} OR t.{column} IS NULL AND b.{column} IS NULL)" for column in DERIVED]
        untouched = " AND ".join(["b.kept = ''", f"{store.as_wkb('t.geom')} = b.outline", *same])
        query = (
            f"SELECT {', '.join(f't.{column}' for column in columns)}, t.tree_id, {untouched} "
            "FROM trees t LEFT JOIN baselines b ON b.tree_id = t.tree_id WHERE t.tree_id > ? ORDER BY t.tree_id LIMIT ?"
        )

        def narrowed(entry: Entry) -> Row:
            row = self.as_edited(entry)
            return {column: row[column] for column in columns}

        while found := store.query(query, [last_id, BATCH]):
            rows, last_id = store.rows("trees", columns, found), found[-1][-2]
            touched = {values[-2]: at for at, values in enumerate(found) if not values[-1]}
            for entry in self.entries(touched):
                rows[touched[entry.tree_id]] = narrowed(entry)
            yield rows
        drawn = store.select("trees", "tree_id IS NULL ORDER BY fid")
        yield [narrowed(self.entry(row["tree_id"], row, None)) for row in drawn]

    def _merged(self, entry: Entry, state: Row, asset: Row | None) -> tuple[Row, set[str]]:
        """A person's word counts most, then the register's, and then the flights'."""
        row, kept = entry.row or {}, entry.kept()
        values = BLANK | {"geom": entry.outline_m} | state
        if entry.outline_m and ("geom" in kept or "geom" not in state):
            values |= measure_outline(entry.outline_m, self._store.grid)
        if asset:
            values["asset_id"] = asset["asset_id"]
            if asset["sure"] and asset["species"]:
                values |= {"species": asset["species"], "confidence": None, "verified": True}
        if "species" in kept:
            values |= {"confidence": None, "verified": row["species"] != UNKNOWN}
        return values | {column: row[column] for column in kept}, kept

    def _annotated(self, entries: list[Entry]) -> set[int]:
        """Those with a note, or with a value in a column that people have added."""
        rows = {entry.tree_id: entry.row | {"note": None} for entry in entries if entry.row}
        whole = (
            self._store.query(f"SELECT tree_id, t.* FROM trees t WHERE {where}", ids)
            for where, ids in among("tree_id", rows)
        )
        return {tree_id for tree_id, *values in chain(*whole) if _filled(values) > _filled(rows[tree_id].values())}


def _filled(values: Iterable[object]) -> int:
    return sum(value is not None for value in values)


def _baselines(rows: list[Row], kept: list[set[str]]) -> list[Row]:
    outlines_m = shapes_of(rows)
    centres_m = shapely.centroid(np.where(shapely.is_empty(outlines_m), np.array(None), outlines_m))
    places = as_rows({"outline": _wkb(outlines_m), "x_m": shapely.get_x(centres_m), "y_m": shapely.get_y(centres_m)})
    return [
        {column: row[column] for column in ("tree_id", *DERIVED)} | place | {"kept": " ".join(sorted(columns))}
        for row, place, columns in zip(rows, places, kept, strict=True)
    ]


def _wkb(outlines_m: Any) -> Any:
    """Of one, or of an array of them."""
    return shapely.to_wkb(outlines_m, output_dimension=2, byte_order=1)

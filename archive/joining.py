"""Joining a flight's trees to the archive's. Written once, for either store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from treescout.archive.alignment import REACH_M, Spots, align
from treescout.archive.canopy import Canopy
from treescout.archive.identity import BARE, MISSED, look_at_places, match_trees, too_many_gone
from treescout.archive.layers import OF_A_FLIGHT, Layers
from treescout.archive.ledger import Ledger
from treescout.archive.register import link_register
from treescout.archive.states import GONE, best_sighting, in_order, size_scatter
from treescout.archive.stores.base import Box, Row, Store, as_rows, shapes_of
from treescout.archive.trees import RADIUS_95, FlightMap


@dataclass(frozen=True)
class Joined:
    new: int
    seen_again: int
    not_seen: int
    gone: int
    doubted: int  # of those not seen: their places look bare, but the flight is not believed


@dataclass(frozen=True)
class Known:
    """The archive's trees around a flight. The last five fields are of each one's best sighting, if it has one."""

    tree_id: np.ndarray
    outline_m: np.ndarray
    gone: np.ndarray
    deleted: np.ndarray
    sighted: np.ndarray
    measured: np.ndarray
    diameter_m: np.ndarray
    scatter_m: np.ndarray
    error_m: np.ndarray

    @classmethod
    def around(cls, store: Store, box_m: Box) -> "Known":
        entries, histories = Ledger(store).near(box_m), defaultdict(list)
        flights = {row["flight_id"]: row for row in store.select("flights", "merged_frames > 0")}
        for row in store.select_in("history", "tree_id", (entry.tree_id for entry in entries)):
            histories[row["tree_id"]].append(row)
        best = [best_sighting(histories[entry.tree_id], flights) or {} for entry in entries]
        return cls(
            np.array([entry.tree_id for entry in entries], int),
            np.array([entry.outline_m for entry in entries], object),
            np.array([(entry.row or {}).get("status") == GONE for entry in entries], bool),
            np.array([entry.row is None for entry in entries], bool),
            np.array([bool(row) for row in best], bool),
            np.array([row.get("measured", True) for row in best], bool),  # as one that a person drew is
            *(
                np.array([row.get(c, 0) for row in best], float)
                for c in ("diameter_m", "scatter_m", "position_error_m")
            ),
        )


def join_flight(store: Store, flight: Row, found: FlightMap, names: Sequence[str]) -> Joined:
    """Inside a transaction. Whatever an earlier sync made of this flight is taken back first."""
    ledger, flight_id, trees, layers = Ledger(store), flight["flight_id"], found.trees, Layers(found, store.grid)
    ledger.adopt()
    merged = store.select("flights", "merged_frames > 0")
    outdated = trees_of(store, max(merged, key=in_order)) if merged else set()  # their status is the newest flight's
    earlier = _take_back(store, ledger, flight)

    # Lay the flight on the archive, and match it tree by tree.
    box_m = shapely.total_bounds(layers.footprints_m()) + 2 * REACH_M * np.array([-1, -1, 1, 1])
    known = Known.around(store, box_m)
    anchors = known.sighted & ~known.gone
    alignment = align(Spots.of(layers.outlines_m()), Spots.of(known.outline_m[anchors]))
    layers = layers.aligned(alignment)
    places = look_at_places(known.outline_m, layers.canopy())
    own_m = trees.position_error_m / RADIUS_95 if anchors.any() and not alignment.found else trees.scatter_m
    matches = match_trees(layers.outlines_m(), known.outline_m, (own_m, known.scatter_m), known.gone | (places == BARE))
    fresh, again = matches < 0, matches[matches >= 0]
    tree_ids = ledger.next_id() + np.cumsum(fresh) - 1
    tree_ids[~fresh] = known.tree_id[again]

    # A bare place proves nothing of a tree whose place was never certain.
    flown = ~known.gone & ~known.deleted & np.not_equal(places, None)
    absent = flown & ~np.isin(known.tree_id, tree_ids)
    bare = absent & known.measured & (places == BARE)
    believed = alignment.found and not too_many_gone(bare.sum(), (flown & known.measured).sum())
    gone = bare & believed

    error_m = np.median(known.error_m[again]) if alignment.found and len(again) else 0
    for table, rows in layers.rows(flight_id, tree_ids, names, error_m).items():
        store.insert(table, rows)
    _record(store, flight_id, known.tree_id[absent], gone[absent])
    comparable = trees.measured[~fresh] & (known.sighted & known.measured)[again]
    outcome = {
        "merged_frames": len(names),
        "aligned": alignment.found,
        "shift_east_m": round(alignment.shift_m.real, 2),
        "shift_north_m": round(alignment.shift_m.imag, 2),
        "size_scatter": size_scatter(
            trees.geometry.diameter_m[~fresh][comparable] / known.diameter_m[again][comparable]
        ),
    }
    store.update("flights", [flight | outcome])
    for later in (each for each in merged if in_order(each) > in_order(flight) and each["flight_id"] != flight_id):
        _ask_later_flight(store, later, tree_ids[fresh], layers.outlines_m()[fresh], trees.measured[fresh] & believed)

    ledger.discard_unfounded(earlier)
    ledger.refresh(outdated | earlier | trees_of(store, flight))
    link_register(store, box_m)
    return Joined(*(int(each.sum()) for each in (fresh, ~fresh, absent & ~gone, gone, bare & ~gone)))


def trees_of(store: Store, flight: Row) -> set[int]:
    """Those on which a flight has a finding."""
    rows = store.query("SELECT tree_id FROM history WHERE flight_id = ?", [flight["flight_id"]])
    return {tree_id for (tree_id,) in rows}


def _take_back(store: Store, ledger: Ledger, flight: Row) -> set[int]:
    """The trees that it had a finding on. Those whose IDs were final stay, to be matched again."""
    earlier = trees_of(store, flight)
    final = store.select("flights", "fid = ?", flight["fid"])[0]["ended"]
    for table in OF_A_FLIGHT:
        store.delete(table, "flight_id", [flight["flight_id"]])
    if not final:
        ledger.discard_unfounded(earlier)
    ledger.refresh(earlier)
    return earlier


def _ask_later_flight(store: Store, later: Row, tree_ids: np.ndarray, outlines_m: np.ndarray, sure: np.ndarray) -> None:
    """A flight that is synced out of order may bring trees that have been felled since."""
    for survey in store.select("survey", "flight_id = ?", later["flight_id"]):
        if len(outlines_m) and survey["geom"].intersects(shapely.box(*shapely.total_bounds(outlines_m))):
            patches_m = shapes_of(store.select("canopy", "flight_id = ?", later["flight_id"]))
            places = look_at_places(outlines_m, Canopy(patches_m, survey["geom"]))
            flown = np.not_equal(places, None)
            _record(store, later["flight_id"], tree_ids[flown], (sure & (places == BARE))[flown])


def _record(store: Store, flight_id: int, tree_ids: np.ndarray, gone: np.ndarray) -> None:
    """Findings on trees that a flight flew over and did not find."""
    columns = {"tree_id": tree_ids, "flight_id": flight_id, "finding": np.where(gone, BARE, MISSED)}
    store.insert("history", as_rows(columns))

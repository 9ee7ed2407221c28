"""Joining a flight's trees to the archive's. Written once, for either store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from treescout.archive.alignment import REACH_M, Spots, align
from treescout.archive.canopy import Canopy
from treescout.archive.identity import BARE, MISSED, look_at_places, match_trees, too_many_gone
from treescout.archive.layers import OF_A_FLIGHT, Layers
from treescout.archive.ledger import Entry, Ledger
from treescout.archive.register import link_register
from treescout.archive.states import GONE, in_order
from treescout.archive.stores.base import Row, Store, as_rows, shapes_of
from treescout.archive.trees import FlightMap

MAX_SLACK_M = 4.0


@dataclass(frozen=True)
class Joined:
    new: int
    seen_again: int
    not_seen: int
    gone: int
    doubted: int  # trees whose places look bare, but which are not taken to be gone


def join_flight(store: Store, flight: Row, found: FlightMap, names: Sequence[str]) -> Joined:
    """Inside a transaction. Whatever an earlier sync made of this flight is taken back first."""
    ledger, flight_id, layers = Ledger(store), flight["flight_id"], Layers(found, store.grid)
    ledger.adopt()
    merged = store.select("flights", "merged_frames > 0")
    outdated = trees_of(store, max(merged, key=in_order)) if merged else set()  # their status is the newest flight's
    earlier = _take_back(store, ledger, flight)

    box_m = shapely.total_bounds(layers.footprints_m()) + 2 * REACH_M * np.array([-1, -1, 1, 1])
    known = ledger.near(box_m)
    known_m = np.array([entry.outline_m for entry in known], object)
    gone = np.array([_column(entry, "status") == GONE for entry in known], bool)
    # What a flight is aligned to must come from other flights.
    anchors = ~gone & [bool(entry.baseline and entry.baseline["views"]) for entry in known] if known else gone
    alignment = align(Spots.of(layers.outlines_m()), Spots.of(known_m[anchors]))
    layers = layers.aligned(alignment)

    places = look_at_places(known_m, layers.canopy())
    slack_m = (
        0 if alignment.found or not len(found.trees) else min(np.median(found.trees.position_error_m), MAX_SLACK_M)
    )
    matches = match_trees(layers.outlines_m(), known_m, gone | (places == BARE), slack_m * anchors.any())
    fresh = matches < 0
    known_ids = np.array([entry.tree_id for entry in known] + [0])
    tree_ids = np.where(fresh, ledger.next_id() + np.cumsum(fresh) - 1, known_ids[matches])

    standing = ~gone & np.array([entry.row is not None for entry in known], bool)
    flown = standing & np.not_equal(places, None)
    absent = flown & ~np.isin(np.arange(len(known)), matches)
    bare = absent & (places == BARE)
    believed = alignment.found and not too_many_gone(bare.sum(), flown.sum())
    findings = np.where(bare & believed, BARE, MISSED)

    errors_m = [error_m for index in matches[~fresh] if (error_m := _column(known[index], "position_error_m"))]
    for table, rows in layers.rows(
        flight_id, tree_ids, names, np.median(errors_m) if errors_m and alignment.found else 0
    ).items():
        store.insert(table, rows)
    _record(store, flight_id, known_ids[:-1][absent], findings[absent])
    shift = {"shift_east_m": round(alignment.shift_m.real, 2), "shift_north_m": round(alignment.shift_m.imag, 2)}
    store.update("flights", [flight | shift | {"merged_frames": len(names), "aligned": alignment.found}])
    for later in (each for each in merged if in_order(each) > in_order(flight) and each["flight_id"] != flight_id):
        _ask_later_flight(store, later, tree_ids[fresh], layers.outlines_m()[fresh], believed)

    ledger.discard_unfounded(earlier)
    ledger.refresh(outdated | earlier | trees_of(store, flight))
    link_register(store, box_m)
    bare_count = int(bare.sum())
    return Joined(
        new=int(fresh.sum()),
        seen_again=int((~fresh).sum()),
        not_seen=int(absent.sum()) - bare_count * believed,
        gone=bare_count * believed,
        doubted=bare_count * (not believed),
    )


def trees_of(store: Store, flight: Row) -> set[int]:
    """Those on which a flight has a finding."""
    return {
        tree_id for (tree_id,) in store.query("SELECT tree_id FROM history WHERE flight_id = ?", [flight["flight_id"]])
    }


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


def _ask_later_flight(store: Store, later: Row, tree_ids: np.ndarray, outlines_m: np.ndarray, believed: bool) -> None:
    """A flight that is synced out of order may bring trees that have been felled since."""
    for survey in store.select("survey", "flight_id = ?", later["flight_id"]):
        if len(outlines_m) and survey["geom"].intersects(shapely.box(*shapely.total_bounds(outlines_m))):
            patches_m = shapes_of(store.select("canopy", "flight_id = ?", later["flight_id"]))
            places = look_at_places(outlines_m, Canopy(patches_m, survey["geom"]))
            flown = np.not_equal(places, None)
            _record(store, later["flight_id"], tree_ids[flown], np.where(believed, places, MISSED)[flown])


def _record(store: Store, flight_id: int, tree_ids: np.ndarray, findings: np.ndarray) -> None:
    store.insert("history", as_rows({"tree_id": tree_ids, "flight_id": flight_id, "finding": findings}))


def _column(entry: Entry, column: str) -> Any:
    return (entry.row or entry.baseline or {})[column]

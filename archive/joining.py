"""Joining a flight's trees to the archive's. Written once, for either store."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from treescout.archive.alignment import REACH_M, Spots, align
from treescout.archive.canopy import Canopy
from treescout.archive.identity import (
    STANDING,
    look_at_places,
    mask_overlooks_trees,
    match_trees,
    outvoted,
    too_many_gone,
)
from treescout.archive.known import Known
from treescout.archive.layers import OF_A_FLIGHT, Layers
from treescout.archive.ledger import Ledger
from treescout.archive.register import link_register
from treescout.archive.rounds import mark_latest, trees_of
from treescout.archive.states import BARE, MISSED, in_order, size_scatter
from treescout.archive.stores.base import Row, Store, as_rows, shapes_of
from treescout.archive.trees import RADIUS_95, FlightMap


@dataclass(frozen=True)
class Joined:
    new: int
    seen_again: int
    not_seen: int
    gone: int
    doubted: int  # of those not seen: their places look bare, but the flight is not believed


def join_flight(store: Store, flight: Row, found: FlightMap, names: Sequence[str]) -> Joined:
    """Inside a transaction. Whatever an earlier sync made of this flight is taken back first."""
    ledger, flight_id, trees, layers = Ledger(store), flight["flight_id"], found.trees, Layers(found, store.grid)
    ledger.adopt()
    merged = store.select("flights", "merged_frames > 0")
    earlier, discarded = _take_back(store, ledger, flight)

    # Lay the flight on the archive, and match it tree by tree.
    box_m = shapely.total_bounds(layers.footprints_m()) + 2 * REACH_M * np.array([-1, -1, 1, 1])
    known = Known.around(store, box_m)
    anchors = known.sighted & (known.times_bare == 0)
    alignment = align(Spots.of(layers.outlines_m()), Spots.of(known.outline_m[anchors]))
    layers = layers.aligned(alignment)
    places = look_at_places(known.outline_m, layers.canopy())
    adrift_m = trees.position_error_m / RADIUS_95 * (anchors.any() and not alignment.found)
    covariances_m2 = trees.covariance_m2 + np.eye(2) * adrift_m[:, None, None] ** 2, known.covariance_m2
    matches = match_trees(
        layers.outlines_m(), known.outline_m, covariances_m2, known.standing(places, flight["order_s"]), known.deleted
    )
    fresh, seen, again = matches < 0, matches >= 0, matches[matches >= 0]
    lone = fresh & (trees.views == 1) & ~trees.measured
    fresh[lone] = ~outvoted(layers.outlines_m()[lone], shapes_of(store.select_near("frames", box_m)))
    tree_ids = (ledger.next_id() + np.cumsum(fresh) - 1) * fresh
    tree_ids[seen] = known.tree_id[again]

    # A bare place proves nothing of a tree whose place was never certain.
    flown, live = places.astype(bool), (known.times_bare == 0) & ~known.deleted
    absent = flown & ~np.isin(known.tree_id, tree_ids)
    bare = absent & known.measured & (places == BARE)
    sure = live & known.measured
    believed = (
        alignment.found
        and not mask_overlooks_trees(places[sure & ~absent])
        and not too_many_gone(*((each & sure).sum() for each in (bare, absent, flown)))
    )
    gone = bare & believed

    error_m = np.median(known.error_m[again]) if alignment.found and len(again) else 0
    for table, rows in layers.rows(flight_id, tree_ids, names, error_m).items():
        store.insert(table, [row for row in rows if row.get("tree_id") != 0])
    _record(store, flight_id, known.tree_id[absent], gone[absent])
    comparable = trees.measured[seen] & (known.sighted & known.measured)[again]
    outcome = {
        "merged_frames": len(names),
        "aligned": alignment.found,
        "shift_east_m": round(alignment.shift_m.real, 2),
        "shift_north_m": round(alignment.shift_m.imag, 2),
        "size_scatter": size_scatter(trees.geometry.diameter_m[seen][comparable] / known.diameter_m[again][comparable]),
    }
    store.update("flights", [{column: flight[column] for column in ("fid", "flown", "order_s", "ended")} | outcome])
    for later in (each for each in merged if in_order(each) > in_order(flight) and each["flight_id"] != flight_id):
        _ask_later_flight(store, later, tree_ids[fresh], layers.outlines_m()[fresh], trees.measured[fresh] & believed)

    ledger.discard_unfounded(earlier)
    fids = _same_rows(discarded, tree_ids[fresh], layers.outlines_m()[fresh])
    ledger.refresh(mark_latest(store) | earlier | trees_of(store, flight), fids)
    link_register(store, box_m)
    counted = fresh, ~known.deleted[again], live & absent & ~gone, live & gone, live & bare & ~gone
    return Joined(*(int(each.sum()) for each in counted))


def _same_rows(discarded: list[Row], tree_ids: np.ndarray, outlines_m: np.ndarray) -> dict[int, int]:
    """A provisional tree that is derived again keeps its `fid`, by which an unsaved edit in QGIS will look for it."""
    exact = np.zeros((len(outlines_m), 2, 2)), np.zeros((len(discarded), 2, 2))
    standing = np.full(len(discarded), STANDING)
    matches = match_trees(outlines_m, shapes_of(discarded), exact, standing, standing != STANDING)
    return {tree_id: discarded[at]["fid"] for tree_id, at in zip(tree_ids.tolist(), matches, strict=True) if at >= 0}


def _take_back(store: Store, ledger: Ledger, flight: Row) -> tuple[set[int], list[Row]]:
    """The trees that it had a finding on, and the rows that went. Those whose IDs were final stay."""
    earlier = trees_of(store, flight)
    final = store.select("flights", "fid = ?", flight["fid"])[0]["ended"]
    for table in OF_A_FLIGHT:
        store.delete(table, "flight_id", [flight["flight_id"]])
    discarded = [] if final else ledger.discard_unfounded(earlier)
    ledger.refresh(earlier)
    return earlier, discarded


def _ask_later_flight(store: Store, later: Row, tree_ids: np.ndarray, outlines_m: np.ndarray, sure: np.ndarray) -> None:
    """A flight that is synced out of order may bring trees that have been felled since."""
    for survey in store.select("survey", "flight_id = ?", later["flight_id"]):
        if len(outlines_m) and survey["geom"].intersects(shapely.box(*shapely.total_bounds(outlines_m))):
            patches_m = shapes_of(store.select("canopy", "flight_id = ?", later["flight_id"]))
            places = look_at_places(outlines_m, Canopy(patches_m, survey["geom"]))
            flown = places.astype(bool)
            _record(store, later["flight_id"], tree_ids[flown], (sure & (places == BARE))[flown])


def _record(store: Store, flight_id: int, tree_ids: np.ndarray, gone: np.ndarray) -> None:
    """Findings on trees that a flight flew over and did not find."""
    columns = {"tree_id": tree_ids, "flight_id": flight_id, "finding": np.where(gone, BARE, MISSED)}
    store.insert("history", as_rows(columns))

"""A tree register that people keep: its entries, and the trees that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import shapely

from treescout.archive.alignment import REACH_M, Spots, align, near_pairs, one_to_one
from treescout.archive.ledger import Ledger
from treescout.archive.states import GONE
from treescout.archive.stores.base import Box, Row, Store, shapes_of

MATCHED, NEW, MISSING, NOT_FLOWN = "matched", "new", "missing", "not flown"
BEYOND_CROWN_M, SURE_BEYOND_M = 2.5, 0.5  # how far outside a crown its stem may have been plotted
MAX_RADIUS_M = 20.0


def import_register(store: Store, assets: Sequence[Row], *, replace: bool) -> None:
    """Add these entries, in place of any with the same `asset_id`, or with `replace` in place of all."""
    with store.transaction():
        ledger, given = Ledger(store), {asset["asset_id"]: asset for asset in assets}
        ledger.adopt()
        outdated = []
        for old in store.select("register"):
            new = given.get(old["asset_id"])
            if new and (new["species"], new["geom"]) == (old["species"], old["geom"]):
                del given[old["asset_id"]]
            elif new or replace:
                outdated.append(old)
        store.delete("register", "fid", (old["fid"] for old in outdated))
        store.insert("register", list(given.values()))
        ledger.refresh(old["tree_id"] for old in outdated if old["tree_id"] is not None)
        for survey in sorted(store.select("survey"), key=lambda row: row["flight_id"]):
            link_register(store, survey["geom"].bounds)


def link_register(store: Store, box_m: Box) -> None:
    """Find the trees of the entries in a box that have none. A register has its own offset, as a flight has."""
    assets = sorted((row for row in store.select_near("register", box_m) if row["geom"]), key=lambda row: row["fid"])
    if all(row["tree_id"] is not None for row in assets):
        return
    ledger = Ledger(store)
    trees = [each.row for each in ledger.near(np.add(box_m, REACH_M * np.array([-1, -1, 1, 1]))) if each.row]
    trees = [row for row in trees if row["geom"]]
    stems, crowns = Spots.of(shapes_of(assets)), Spots.of(shapes_of(trees))
    xy_m = align(stems, crowns).moved(stems.xy_m)
    asset, tree = near_pairs(xy_m, crowns.xy_m, MAX_RADIUS_M)
    apart_m, radius_m = np.abs(xy_m[asset] - crowns.xy_m[tree]), np.nan_to_num(crowns.radius_m[tree])

    # A crown takes a name only if a stem stands in it, and every stem that does has that name. A stem that also
    # stands where a tree has gone may be of either.
    gone, inside = np.array([row["status"] == GONE for row in trees], bool)[tree], apart_m < radius_m + SURE_BEYOND_M
    names, torn = defaultdict(set), set(asset[inside & gone].tolist())
    for pair in np.flatnonzero(inside):
        names[trees[tree[pair]]["tree_id"]].add(None if asset[pair] in torn else assets[asset[pair]]["species"])
    linked = store.select_in("register", "tree_id", (row["tree_id"] for row in trees))
    taken = {row["tree_id"] for row in linked}
    free = ~gone & np.array([row["tree_id"] not in taken for row in trees], bool)[tree]
    free &= np.array([row["tree_id"] is None for row in assets], bool)[asset] & (apart_m < radius_m + BEYOND_CROWN_M)
    pairs = np.flatnonzero(free)[one_to_one(asset[free], tree[free], (apart_m / (radius_m + BEYOND_CROWN_M))[free])]
    links = [(assets[asset[pair]], trees[tree[pair]]["tree_id"]) for pair in pairs]
    links += [(row, row["tree_id"]) for row in linked if row["sure"] and len(names[row["tree_id"]]) > 1]
    store.update(
        "register", [{"fid": row["fid"], "tree_id": n, "sure": names[n] == {row["species"]}} for row, n in links]
    )
    ledger.refresh(tree_id for _, tree_id in links)


def compare_register(store: Store) -> list[Row]:
    """Each entry, and each standing tree without one, with its `result`."""
    assets = sorted((row for row in store.select("register") if row["geom"]), key=lambda row: row["fid"])
    standing = store.query(
        "SELECT asset_id, tree_id, species, lat, lon FROM trees WHERE coalesce(status, '') <> ? ORDER BY fid", [GONE]
    )
    # By the trees' own column, which a person may have corrected.
    tree_ids, registered = {row[0]: row[1] for row in standing}, {row["asset_id"] for row in assets}
    stems_m = shapes_of(assets)
    flown = set(shapely.STRtree(stems_m).query(shapes_of(store.select("survey")), "contains")[1].tolist())
    lonlats = store.grid.to_lonlat(shapely.get_coordinates(stems_m)).round(8).tolist()

    rows: list[tuple[Any, ...]] = []
    for index, (asset, (lon, lat)) in enumerate(zip(assets, lonlats, strict=True)):
        tree_id = tree_ids.get(asset["asset_id"])
        result = MATCHED if tree_id else MISSING if index in flown or asset["tree_id"] else NOT_FLOWN
        rows.append((result, asset["asset_id"], tree_id or asset["tree_id"], asset["species"], lat, lon))
    new = sorted((row for row in standing if row[0] not in registered), key=lambda row: row[1] or 0)
    columns = ("result", "asset_id", "tree_id", "species", "lat", "lon")
    return [dict(zip(columns, row, strict=True)) for row in chain(rows, ((NEW, *row) for row in new))]

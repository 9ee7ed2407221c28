"""A tree register that people keep: its entries, and the trees that they belong to."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from treescout.archive.alignment import REACH_M, Spots, align, near_pairs, one_to_one
from treescout.archive.ledger import Ledger
from treescout.archive.states import GONE
from treescout.archive.stores.base import Box, Row, Store, shapes_of

MATCHED, NEW, MISSING, NOT_FLOWN = "matched", "new", "missing", "not flown"
BEYOND_CROWN_M, SURE_BEYOND_M = 2.5, 0.5  # how far outside a crown its stem may have been plotted
MAX_RADIUS_M = 20.0


def import_register(store: Store, assets: Sequence[Row]) -> None:
    """Add these entries, in place of any with the same `asset_id`."""
    with store.transaction():
        ledger, known = Ledger(store), {row["asset_id"]: row for row in store.select("register")}
        ledger.adopt()
        again = [(known[asset["asset_id"]], asset) for asset in assets if asset["asset_id"] in known]
        moved = {"tree_id": None, "sure": None}
        store.update(
            "register",
            [{"fid": old["fid"], **new, **(moved if old["geom"] != new["geom"] else {})} for old, new in again],
        )
        store.insert("register", [asset for asset in assets if asset["asset_id"] not in known])
        ledger.refresh(old["tree_id"] for old, _ in again if old["tree_id"] is not None)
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

    # A crown takes a name only if a stem stands in it, and every stem that does has that name.
    names = defaultdict(set)
    for pair in np.flatnonzero(apart_m < radius_m + SURE_BEYOND_M):
        names[tree[pair]].add(assets[asset[pair]]["species"])
    taken = {row["tree_id"] for row in store.select_in("register", "tree_id", (row["tree_id"] for row in trees))}
    free = np.array([row["tree_id"] not in taken for row in trees], bool)[tree]
    free &= np.array([row["tree_id"] is None for row in assets], bool)[asset] & (apart_m < radius_m + BEYOND_CROWN_M)
    pairs = np.flatnonzero(free)[one_to_one(asset[free], tree[free], (apart_m / (radius_m + BEYOND_CROWN_M))[free])]
    links = [
        {"fid": assets[a]["fid"], "tree_id": trees[t]["tree_id"], "sure": names[t] == {assets[a]["species"]}}
        for a, t in zip(asset[pairs].tolist(), tree[pairs].tolist(), strict=True)
    ]
    store.update("register", links)
    ledger.refresh(link["tree_id"] for link in links)


def compare_register(store: Store) -> list[Row]:
    """Each entry, and each standing tree without one, with its `result`."""
    assets = sorted((row for row in store.select("register") if row["geom"]), key=lambda row: row["fid"])
    listed = store.query("SELECT tree_id, species, lat, lon, status FROM trees WHERE tree_id IS NOT NULL ORDER BY 1")
    standing = {tree_id: tuple(rest) for tree_id, *rest, status in listed if status != GONE}
    stems_m = shapes_of(assets)
    flown = set(shapely.STRtree(stems_m).query(shapes_of(store.select("survey")), "contains")[1].tolist())
    lonlats = store.grid.to_lonlat(shapely.get_coordinates(stems_m)).round(8).tolist()

    rows = []
    for index, (asset, (lon, lat)) in enumerate(zip(assets, lonlats, strict=True)):
        matched = standing.pop(asset["tree_id"], None)
        result = MATCHED if matched else MISSING if index in flown or asset["tree_id"] else NOT_FLOWN
        rows.append((result, asset["asset_id"], asset["tree_id"], asset["species"], lat, lon))
    rows += [(NEW, None, tree_id, *rest) for tree_id, rest in standing.items()]
    return [dict(zip(("result", "asset_id", "tree_id", "species", "lat", "lon"), row, strict=True)) for row in rows]

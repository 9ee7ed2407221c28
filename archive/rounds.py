"""Which flights make up the latest survey, of which `status` speaks."""

from treescout.archive.states import in_order
from treescout.archive.stores.base import Row, Store

ROUND_S = 12 * 3600
REFLOWN_SHARE = 0.5


def mark_latest(store: Store) -> set[int]:
    """Mark the newest flight, and those of its day that cover other ground. Returns the trees that this affects."""
    flights = sorted(store.select("flights", "merged_frames > 0"), key=in_order, reverse=True)
    newest = flights[0]
    day = [
        each for each in flights if each["flown"] and newest["flown"] and newest["order_s"] - each["order_s"] < ROUND_S
    ]
    surveys = {
        row["flight_id"]: row["geom"] for row in store.select_in("survey", "flight_id", (e["flight_id"] for e in day))
    }
    latest = [newest["flight_id"]]
    for flight_id in (each["flight_id"] for each in day[1:]):
        own, later = surveys.get(flight_id), [surveys[each] for each in latest if each in surveys]
        if own and not any(own.intersection(each).area > REFLOWN_SHARE * each.area for each in later):
            latest.append(flight_id)
    changed = [each for each in flights if bool(each["latest"]) != (each["flight_id"] in latest)]
    store.update("flights", [{"fid": each["fid"], "latest": not each["latest"]} for each in changed])
    return {tree_id for each in changed for tree_id in trees_of(store, each)}


def trees_of(store: Store, flight: Row) -> set[int]:
    """Those on which a flight has a finding."""
    rows = store.query("SELECT tree_id FROM history WHERE flight_id = ?", [flight["flight_id"]])
    return {tree_id for (tree_id,) in rows}

"""One buffer into one archive: first its facts, piece by piece, and then its trees, all at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from treescout.archive.facts import copy_facts, find_flight, holds_all_facts
from treescout.archive.joining import Joined, join_flight
from treescout.archive.ledger import Ledger
from treescout.archive.rounds import mark_latest, trees_of
from treescout.archive.stores.base import Row, Store
from treescout.archive.trees import FlightMap, derive_map
from treescout.edge.buffer import Buffer
from treescout.edge.camera import footprint
from treescout.edge.errors import InputError
from treescout.edge.geodesy import MapGrid
from treescout.edge.progress import Progress, silent


@dataclass(frozen=True)
class Synced:
    flight_id: int
    frames: int
    ended: bool
    shift_m: tuple[float, float] | None  # by which it was moved onto the archive
    joined: Joined | None = None  # None if the archive had its trees already


def is_confirmed(store: Store, buffer: Buffer) -> bool:
    """Whether the archive has all of a buffer's facts, and the trees that follow from them."""
    flight = find_flight(store, buffer) if store.exists() else None
    return bool(flight and holds_all_facts(store, buffer) and flight["merged_frames"] >= len(buffer.seals()))


def sync_flight(
    store: Store,
    buffer: Buffer,
    *,
    ended: bool = False,
    flown: datetime | None = None,
    derive: Callable[[], FlightMap] | None = None,
    progress: Progress = silent,
) -> Synced:
    """`buffer` has a frame, and does not change meanwhile. `derive` gives its map, if that is being made already."""
    ended, joined = ended or buffer.facts().get("ended") == "yes", None
    if not is_confirmed(store, buffer):
        grid = buffer.grid()
        assert grid is not None  # it is stored before the first frame is
        _prepare(store, buffer, grid)
        copy_facts(store, buffer, progress)
        if not is_confirmed(store, buffer):
            found, names = derive() if derive else derive_map(buffer, grid, buffer.head()), buffer.frame_names()
            with store.transaction():
                flight = _flight(store, buffer)
                if flight["merged_frames"] < len(names):  # or another process has got there first
                    dated = _dated(store, flight, buffer, flown)
                    joined = join_flight(
                        store, flight | dated | {"ended": bool(ended or flight["ended"])}, found, names
                    )
    if flown and not joined:
        with store.transaction():
            flight = _flight(store, buffer)
            store.update("flights", [{"fid": flight["fid"], **_dated(store, flight, buffer, flown)}])
            Ledger(store).refresh(mark_latest(store) | trees_of(store, flight))
    if ended:
        end_flight(store, buffer)
    return replace(_describe(_flight(store, buffer)), joined=joined)


def end_flight(store: Store, buffer: Buffer) -> None:
    """Make its trees final, unless the archive knows of frames after this buffer's."""
    if (flight := _flight(store, buffer))["ended"] or flight["frames"] > len(buffer.seals()):
        return
    with store.transaction():
        store.update("flights", [{"fid": flight["fid"], "ended": True}])
        Ledger(store).refresh(trees_of(store, flight))


def _prepare(store: Store, buffer: Buffer, grid: MapGrid) -> None:
    lon, lat = grid.to_lonlat(footprint(next(buffer.sightings()).placement).mean(axis=0)).tolist()
    if not store.exists():
        store.create(grid, (lon, lat))
    if not store.grid.holds(lon, lat):
        raise InputError(
            f"{buffer.path} was flown too far away for the map of {store.name}, {store.grid.crs.name}; "
            "keep an archive for each region"
        )


def _dated(store: Store, flight: Row, buffer: Buffer, flown: datetime | None) -> Row:
    """A flight without a date is taken to be the newest so far."""
    if not flown and not flight["flown"] and (started_s := buffer.started_s()):
        flown = datetime.fromtimestamp(started_s, timezone.utc)
    if flown:
        return {"flown": f"{flown:%Y-%m-%dT%H:%M:%S}", "order_s": flown.replace(tzinfo=timezone.utc).timestamp()}
    if flight["order_s"] is None:
        return {"order_s": store.query("SELECT max(order_s) FROM flights")[0][0] or 0.0}
    return {}


def _flight(store: Store, buffer: Buffer) -> Row:
    flight = find_flight(store, buffer)
    assert flight is not None
    return flight


def _describe(flight: Row) -> Synced:
    shift_m = (flight["shift_east_m"], flight["shift_north_m"]) if flight["aligned"] else None
    return Synced(flight["flight_id"], flight["frames"], bool(flight["ended"]), shift_m)

"""Copying a buffer's facts into the archive: only the new ones, and in pieces that a poor link can carry."""

import json
from collections import defaultdict

from treescout.archive.stores.base import Row, Store
from treescout.edge.buffer import Buffer
from treescout.edge.errors import InputError
from treescout.edge.progress import Progress

PIECE_BYTES = 2 << 20
CHANGING = ("frames", "frames_read", "ended")  # of the buffer's notes on its flight


def find_flight(store: Store, buffer: Buffer) -> Row | None:
    return next(iter(store.select("flights", "uuid = ?", buffer.facts()["id"])), None)


def holds_all_facts(store: Store, buffer: Buffer) -> bool:
    flight, seals = find_flight(store, buffer), buffer.seals()
    if flight is None:
        return False
    stored = _stored_seals(store, flight)
    if stored[: len(seals)] != seals[: len(stored)]:
        raise InputError(f"{buffer.path} and {store.name} hold different frames of one flight; was a copy resumed?")
    return len(stored) >= len(seals) and not _new_skipped(store, buffer, flight)


def copy_facts(store: Store, buffer: Buffer, progress: Progress) -> None:
    """Each piece is committed by itself. No tree changes until all of them are there."""
    total, copied = len(buffer.seals()), -1
    while copied < total:
        with store.transaction():
            flight = find_flight(store, buffer) or _add_flight(store, buffer)
            copied, size, tables = flight["frames"], 0, defaultdict(list)
            while copied < total and size < PIECE_BYTES:
                copied += 1
                for table, row in buffer.rows(copied):
                    tables[table].append(row | {"flight_id": flight["flight_id"], "frame_id": copied})
                    size += sum(len(value) for value in row.values() if isinstance(value, bytes))
            for table, rows in tables.items():
                store.insert(f"fact_{table}", rows)
            store.update("flights", [{"fid": flight["fid"], "frames": copied}])
            if copied >= total:
                store.insert("fact_skipped", _new_skipped(store, buffer, flight))
        progress("Copying", copied, total)


def _add_flight(store: Store, buffer: Buffer) -> Row:
    facts = {key: value for key, value in buffer.facts().items() if key not in CHANGING}
    flight = {
        "flight_id": store.number("SELECT max(flight_id) FROM flights") + 1,
        "uuid": facts["id"],
        "ended": False,
        "model": facts.get("model"),
        "backbone": facts.get("backbone"),
        "frames": 0,
        "merged_frames": 0,
        "facts": json.dumps(facts, sort_keys=True),
    }
    store.insert("flights", [flight | {"latest": False}])
    store.insert("fact_head", [buffer.head_row() | {"flight_id": flight["flight_id"]}])
    return store.select("flights", "uuid = ?", facts["id"])[0]


def _stored_seals(store: Store, flight: Row) -> list[int]:
    rows = store.query("SELECT crc FROM fact_seals WHERE flight_id = ? ORDER BY frame_id", [flight["flight_id"]])
    return [crc for (crc,) in rows]


def _new_skipped(store: Store, buffer: Buffer, flight: Row) -> list[Row]:
    stored = store.number("SELECT count(*) FROM fact_skipped WHERE flight_id = ?", flight["flight_id"])
    return [
        {"flight_id": flight["flight_id"], "name": each.frame, "reason": each.reason, "count": each.count}
        for each in buffer.skipped()[stored:]
    ]

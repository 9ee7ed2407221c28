"""A ground station's telemetry log: MAVLink packets, each after its time of arrival."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.ndimage import median_filter

from treescout.edge.config import Config
from treescout.edge.errors import InputError
from treescout.edge.files import read_bytes
from treescout.edge.telemetry.autopilot import Autopilot, Message
from treescout.edge.telemetry.track import Track

MAX_LOG_BYTES = 1 << 30
TIME_BYTES = 8  # microseconds of Unix time, big-endian
V1_BYTES, V2_BYTES, SIGNATURE_BYTES = 8, 12, 13  # of a packet, beside its payload


def read_tlog(path: Path, config: Config) -> tuple[Track, float]:
    """The track, in the log's Unix time, and the time at which the log begins."""
    autopilot = Autopilot(config)
    records = list(read_records(read_bytes(path, MAX_LOG_BYTES), autopilot.handlers))
    # No checksum covers the times, and one that is too early would drag all the others with it.
    arrivals_s = median_filter(np.array([time_s for time_s, _ in records], float), 5, mode="nearest").tolist()
    for arrival_s, (_, message) in zip(arrivals_s, records, strict=True):
        autopilot.hear(message, arrival_s)
    track = autopilot.track
    if track.fault:
        raise InputError(f"{path} has {track.fault}")
    if not track.positions:
        raise InputError(f"{path} is not a MAVLink log with the aircraft's GLOBAL_POSITION_INT in it")
    track.utc_offset_s = track.utc_offset_s or 0.0
    return track, arrivals_s[0]


def read_records(data: bytes, kinds: Collection[str]) -> Iterator[tuple[float, Message]]:
    """Packets are found by their headers and proved by their checksums, so damage costs only what it touches."""
    ids = [getattr(mavlink, f"MAVLINK_MSG_ID_{kind}") for kind in kinds]
    v1 = b"|".join(re.escape(bytes([each])) for each in ids if each < 256)
    v2 = b"|".join(re.escape(each.to_bytes(3, "little")) for each in ids)
    header = re.compile(rb"\xfe(?=.{4}(?:%b))|\xfd(?=.[\0\1].{4}(?:%b))" % (v1, v2), re.DOTALL)
    parser, end = mavlink.MAVLink(None), 0
    for start in (match.start() for match in header.finditer(data, TIME_BYTES)):
        magic, payload, signed = data[start : start + 3]
        size = payload + (V1_BYTES if magic == mavlink.PROTOCOL_MARKER_V1 else V2_BYTES + signed * SIGNATURE_BYTES)
        with suppress(mavlink.MAVError):
            if start >= end:
                message, end = parser.decode(bytearray(data[start : start + size])), start + size
                yield int.from_bytes(data[start - TIME_BYTES : start], "big") / 1e6, message

"""The MAVLink that an ArduPilot copter with a gimbal would send along a path."""

import math
from collections.abc import Iterable, Iterator
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from treescout.edge.telemetry.tlog import TIME_BYTES
from treescout.edge.telemetry.track import quaternion
from treescout.simulation.flight import TAKE_OFF, TAKE_OFF_ALTITUDE_M
from treescout.simulation.path import FlightPath

RATE_HZ = 10
BOOTED_S = 60.0  # before the flight begins
START_S = TAKE_OFF.replace(tzinfo=timezone.utc).timestamp()

Timed = tuple[float, Any]


def telemetry(path: FlightPath) -> Iterator[Timed]:
    """Each message, with its seconds from the start."""
    survey, grid = path.survey, path.survey.grid
    origin_m, home_m = grid.to_map(np.array([survey.lon, survey.lat])), path.at(0).position_m[2]
    north_deg = grid.north_deg(survey.lon, survey.lat)
    start_s = START_S + timedelta(survey.revisit.days).total_seconds()
    x, y, z, w = quaternion(0, -90, 0)
    for tick in range(int(path.length_s * RATE_HZ) + 1):
        time_s = tick / RATE_HZ
        moment, boot_ms = path.at(time_s), round(1e3 * (BOOTED_S + time_s))
        lon, lat = np.rint(1e7 * grid.to_lonlat(origin_m + moment.gps_m[:2])).astype(int).tolist()
        altitude_mm, height_mm = (
            round(1e3 * (moment.gps_m[2] + level_m)) for level_m in (TAKE_OFF_ALTITUDE_M, -home_m)
        )
        yaw_deg = math.remainder(moment.compass_deg - north_deg, 360)
        if tick % RATE_HZ == 0:
            kind = mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
            yield time_s, mavlink.MAVLink_heartbeat_message(*kind, 0, 0, mavlink.MAV_STATE_ACTIVE, 3)
            yield time_s, mavlink.MAVLink_system_time_message(round(1e6 * (start_s + time_s)), boot_ms)
            fix = mavlink.GPS_FIX_TYPE_3D_FIX, lat, lon, altitude_mm
            yield time_s, mavlink.MAVLink_gps_raw_int_message(1000 * boot_ms, *fix, 80, 120, 0, 0, 14)
        position = lat, lon, altitude_mm, height_mm
        yield time_s, mavlink.MAVLink_global_position_int_message(boot_ms, *position, 0, 0, 0, int(yaw_deg % 360 * 100))
        angles = map(math.radians, (moment.roll_deg, moment.pitch_deg, yaw_deg))
        yield time_s, mavlink.MAVLink_attitude_message(boot_ms, *angles, 0, 0, 0)
        gimbal = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME, (w, x, y, z)
        yield time_s, mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, boot_ms, *gimbal, 0, 0, 0, 0)


def write_tlog(path: Path, messages: Iterable[Timed]) -> None:
    with path.open("wb") as file:
        autopilot = mavlink.MAVLink(file, 1, mavlink.MAV_COMP_ID_AUTOPILOT1)
        for time_s, message in messages:
            file.write(round(1e6 * (START_S + time_s)).to_bytes(TIME_BYTES, "big"))
            autopilot.send(message)

"""What ArduPilot, PX4 and their gimbals and cameras say in MAVLink, turned into a track."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from treescout.edge.config import Config
from treescout.edge.tags import RTK_FIXED_SIGMA_M, RTK_FLOAT_SIGMA_M
from treescout.edge.telemetry.clock import Clock
from treescout.edge.telemetry.track import Position, Series, Track, heading_deg, quaternion

RTK_SIGMAS_M = {mavlink.GPS_FIX_TYPE_RTK_FLOAT: RTK_FLOAT_SIGMA_M, mavlink.GPS_FIX_TYPE_RTK_FIXED: RTK_FIXED_SIGMA_M}
UNIX_TIMES_S = 1e9  # a smaller timestamp counts from boot
LATE_S = 1.0  # a timestamp further back than this means a reboot, not a packet out of order
SAME_EXPOSURE_S = 0.05
MAX_REPORT_DELAY_S = 5.0
HEADING_WITHIN_S = 2.0
GROUND_STATION = 255

# One event is often reported in several kinds of message. Of each group, only the best that is heard counts.
GIMBAL_REPORTS = ("GIMBAL_DEVICE_ATTITUDE_STATUS", "MOUNT_ORIENTATION", "MOUNT_STATUS")
EXPOSURE_REPORTS = ("CAMERA_FEEDBACK", "CAMERA_TRIGGER", "CAMERA_IMAGE_CAPTURED")

Message = Any


class Autopilot:
    """Follows one aircraft. Times in its track are by the clock that messages arrive on."""

    def __init__(self, config: Config) -> None:
        self.track = Track(config)
        self.address: tuple[int, int] | None = None  # the autopilot's system and component
        self._system = config.mavlink.system_id
        self._clocks: dict[tuple[int, str], Clock] = defaultdict(Clock)
        self._fix_type = mavlink.GPS_FIX_TYPE_3D_FIX  # until it says otherwise
        self._aircraft: dict[tuple[int, int], bool] = {}  # whether each sender of heartbeats is one
        self._heard: set[str] = set()
        self._trigger_kind = ""
        self.handlers: dict[str, Callable[[Message, float], None]] = {
            "HEARTBEAT": lambda message, time_s: None,
            "GLOBAL_POSITION_INT": self._position,
            "ATTITUDE": self._attitude,
            "GPS_RAW_INT": self._gps,
            "SYSTEM_TIME": self._time,
            **dict.fromkeys(GIMBAL_REPORTS, self._gimbal),
            **dict.fromkeys(EXPOSURE_REPORTS, self._exposure),
        }

    def hear(self, message: Message, arrival_s: float) -> None:
        kind = message.get_type()
        if kind not in self.handlers or not self._is_ours(message):
            return
        time_s = arrival_s
        if stamp_s := getattr(message, "time_boot_ms", 0) / 1e3:
            clock = self._clocks[message.get_srcComponent(), kind]
            if clock.stamp_s is not None and 0 <= clock.stamp_s - stamp_s < LATE_S:
                return
            time_s = clock.local_s(stamp_s, arrival_s)
        self._heard.add(kind)
        self.handlers[kind](message, time_s)

    def _is_ours(self, message: Message) -> bool:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if self._system not in (None, sender[0]):
            return False
        if kind == "HEARTBEAT":
            self._aircraft[sender] = _is_an_aircraft(message)
        # A ground station sends its own position too. Until there is a heartbeat, only its usual ID tells.
        vehicles = [address for address, flies in self._aircraft.items() if flies]
        likely = kind == "GLOBAL_POSITION_INT" and sender not in self._aircraft and sender[0] != GROUND_STATION
        if vehicles and self.address not in vehicles:
            self.address = vehicles[0]
            self.track.positions, self.track.airframe = Series(), Series()
        elif likely and self.address is None:
            self.address = sender
        if self.address is None:
            return False
        if sender in vehicles and sender[0] != self.address[0]:
            systems = " and ".join(map(str, sorted([self.address[0], sender[0]])))
            self.track.fault = f"two vehicles in the telemetry: {systems}; choose one with `mavlink.system_id`"
        # Some gimbals send an ATTITUDE of their own, so the aircraft's pose is taken from the autopilot alone.
        return sender == self.address or (sender[0] == self.address[0] and kind in GIMBAL_REPORTS + EXPOSURE_REPORTS)

    def _gps(self, message: Message, time_s: float) -> None:
        self._fix_type = message.fix_type

    def _time(self, message: Message, time_s: float) -> None:
        if message.time_unix_usec / 1e6 > UNIX_TIMES_S:
            self.track.utc_offset_s = message.time_unix_usec / 1e6 - time_s

    def _position(self, message: Message, time_s: float) -> None:
        self._add_position(time_s, message.lat / 1e7, message.lon / 1e7, message.alt / 1e3, message.relative_alt / 1e3)

    def _add_position(self, time_s: float, lat: float, lon: float, altitude_m: float, height_m: float) -> None:
        fixed = self._fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX and (lat or lon) and abs(lat) <= 90
        position = Position(lat, lon, altitude_m, height_m, RTK_SIGMAS_M.get(self._fix_type, math.nan))
        self.track.positions.add(time_s, position if fixed else Position())

    def _attitude(self, message: Message, time_s: float) -> None:
        self._add_attitude(time_s, *map(math.degrees, (message.yaw, message.pitch, message.roll)))

    def _add_attitude(self, time_s: float, *angles_deg: float) -> None:
        if math.isfinite(sum(angles_deg)):
            self.track.airframe.add(time_s, quaternion(*angles_deg))

    def _gimbal(self, message: Message, time_s: float) -> None:
        own, airframe = _gimbal_attitude(message), self.track.airframe.around(time_s, HEADING_WITHIN_S)
        if own and airframe and self._is_best(message, GIMBAL_REPORTS):
            attitude, from_north = own
            turn_deg = 0 if from_north else heading_deg(Rotation.from_quat(airframe[-1][1]))
            self.track.gimbal.add(time_s, (Rotation.from_euler("z", turn_deg, degrees=True) * attitude).as_quat())

    def _exposure(self, message: Message, time_s: float) -> None:
        if not self._is_best(message, EXPOSURE_REPORTS) or not getattr(message, "capture_result", True):
            return
        stamp_s = (getattr(message, "time_usec", 0) or getattr(message, "time_utc", 0)) / 1e6
        if stamp_s > UNIX_TIMES_S:
            stated_s = stamp_s - (self.track.utc_offset_s or 0)
        else:
            boot_s = stamp_s or getattr(message, "time_boot_ms", 0) / 1e3
            stated_s = boot_s + self._clocks[message.get_srcComponent(), "GLOBAL_POSITION_INT"].offset_s
        time_s = stated_s if abs(stated_s - time_s) < MAX_REPORT_DELAY_S else time_s

        # Before the best kind of report was heard, this same exposure may have been told of in another.
        triggers_s, kind = self.track.triggers_s, message.get_type()
        if triggers_s and abs(time_s - triggers_s[-1]) < (SAME_EXPOSURE_S if kind == self._trigger_kind else LATE_S):
            triggers_s.pop()
        triggers_s.append(time_s)
        self._trigger_kind = kind
        if kind == "CAMERA_FEEDBACK":  # with the aircraft's pose at that moment, not the camera's
            self._add_position(time_s, message.lat / 1e7, message.lng / 1e7, message.alt_msl, message.alt_rel)
            self._add_attitude(time_s, message.yaw, message.pitch, message.roll)

    def _is_best(self, message: Message, kinds: tuple[str, ...]) -> bool:
        return self._heard.isdisjoint(kinds[: kinds.index(message.get_type())])


def _is_an_aircraft(heartbeat: Message) -> bool:
    others = mavlink.MAV_TYPE_GCS, mavlink.MAV_TYPE_ANTENNA_TRACKER, mavlink.MAV_TYPE_GIMBAL
    return heartbeat.autopilot != mavlink.MAV_AUTOPILOT_INVALID and heartbeat.type not in others


def _gimbal_attitude(message: Message) -> tuple[Rotation, bool] | None:
    """A gimbal's attitude against the horizon, and whether its yaw is from north rather than from the nose."""
    if message.get_type() == "GIMBAL_DEVICE_ATTITUDE_STATUS":
        w, x, y, z = message.q
        from_north = not message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME and message.flags & (
            mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
        )
        return (Rotation.from_quat([x, y, z, w]), bool(from_north)) if 0.5 < math.hypot(*message.q) < 2 else None
    if message.get_type() == "MOUNT_ORIENTATION":
        angles_deg = [0 if math.isnan(message.yaw) else message.yaw, message.pitch, message.roll]
    else:
        angles_deg = [message.pointing_c / 100, message.pointing_a / 100, message.pointing_b / 100]
    return (Rotation.from_quat(quaternion(*angles_deg)), False) if math.isfinite(sum(angles_deg)) else None

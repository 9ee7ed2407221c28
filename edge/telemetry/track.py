"""A flight's positions and attitudes in time, and the pose between two of them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from treescout.edge.camera import camera_rotation, turned_camera
from treescout.edge.config import Config
from treescout.edge.errors import UnusableFrameError
from treescout.edge.tags import AIRFRAME_SIGMA_DEG, GIMBAL_SIGMA_DEG, UNTAGGED_SIGMA_DEG, PoseTags

METRES_PER_DEGREE = 111_320.0
SIMULTANEOUS_S = 0.05


class Position(NamedTuple):
    """NaN stands for what is not known. Without a fix, that is the latitude."""

    lat: float = math.nan
    lon: float = math.nan
    altitude_m: float = math.nan
    height_m: float = math.nan  # above the take-off
    rtk_sigma_m: float = math.nan
    rounding_m: float = 0.0  # one standard deviation
    focal_35mm: float = math.nan

    def metres_from(self, other: "Position") -> complex:
        """East and north."""
        east_deg = _wrapped_deg(self.lon - other.lon) * math.cos(math.radians(self.lat))
        return METRES_PER_DEGREE * complex(east_deg, self.lat - other.lat)


class Series:
    """Samples in order of time. One thread may add to it while others read."""

    def __init__(self) -> None:
        self.times_s: list[float] = []
        self.values: list[Sequence[float]] = []
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self.times_s)

    def add(self, time_s: float, value: Sequence[float]) -> None:
        with self._lock:
            index = bisect_left(self.times_s, time_s)
            self.times_s.insert(index, time_s)
            self.values.insert(index, value)

    def forget_before(self, time_s: float) -> None:
        """The last sample always stays, to show that there has been one."""
        with self._lock:
            count = max(min(bisect_left(self.times_s, time_s), len(self) - 1), 0)
            del self.times_s[:count], self.values[:count]

    def reaches(self, time_s: float) -> bool:
        with self._lock:
            return bool(self.times_s) and self.times_s[-1] >= time_s

    def around(self, time_s: float, within_s: float) -> list[tuple[float, Sequence[float]]]:
        """The samples just before and just after a moment, as far as they are this near to it."""
        with self._lock:
            index = bisect_left(self.times_s, time_s)
            pair = slice(max(index - 1, 0), index + 1)
            samples = zip(self.times_s[pair], self.values[pair], strict=True)
            return [sample for sample in samples if abs(sample[0] - time_s) <= within_s]


class Track:
    """Attitudes are quaternions (x, y, z, w) to north-east-down. A gimbal looks along its x axis."""

    def __init__(self, config: Config) -> None:
        self.positions, self.airframe, self.gimbal = Series(), Series(), Series()
        self.triggers_s: list[float] = []
        self.utc_offset_s: float | None = None  # from the track's time to the Unix time, if the GPS has said
        self.fault: str | None = None  # why none of it can be trusted
        self._stale_s, self._mounting = config.stale_pose_s, config.mount.gimbal

    def position_near(self, time_s: float) -> Position:
        """Good enough to choose frames by, and known without waiting for the next sample."""
        return self._position(time_s, self.positions.around(time_s, self._stale_s))

    def reaches(self, time_s: float) -> bool:
        """Whether waiting for more samples could no longer change the pose at this moment."""
        return self.positions.reaches(time_s) and (self.airframe.reaches(time_s) or not self.airframe)

    def pose_at(self, time_s: float) -> PoseTags:
        samples = self._bracket(self.positions, time_s)
        position = self._position(time_s, samples)
        (start_s, first), (end_s, last) = samples[0], samples[-1]
        velocity = Position(*last).metres_from(Position(*first)) / max(end_s - start_s, 0.01)
        return PoseTags(
            position.lon,
            position.lat,
            _known(position.altitude_m),
            _known(position.height_m),
            *self._rotation(time_s),
            rtk_sigma_m=_known(position.rtk_sigma_m),
            time_s=None if self.utc_offset_s is None else time_s + self.utc_offset_s,
            rounding_m=position.rounding_m,
            velocity_m_s=(velocity.real, velocity.imag),
        )

    def _bracket(self, series: Series, time_s: float) -> list[tuple[float, Sequence[float]]]:
        """The samples to interpolate between: one will do only if it is as good as simultaneous."""
        samples = series.around(time_s, self._stale_s)
        if len(samples) == 2 and samples[1][0] - samples[0][0] <= self._stale_s:
            return samples
        return [sample for sample in samples if abs(sample[0] - time_s) <= SIMULTANEOUS_S][:1]

    def _position(self, time_s: float, samples: list[tuple[float, Sequence[float]]]) -> Position:
        if self.fault:
            raise UnusableFrameError(self.fault)
        if not samples:
            raise self._stale("position")
        first, last = Position(*samples[0][1]), Position(*samples[-1][1])
        if math.isnan(first.lat + last.lat):
            raise UnusableFrameError("no GPS fix")
        last = last._replace(lon=first.lon + _wrapped_deg(last.lon - first.lon))
        share = _share(time_s, samples)
        position = Position(*(a + share * (b - a) for a, b in zip(first, last, strict=True)))
        return position._replace(lon=_wrapped_deg(position.lon))

    def _rotation(self, time_s: float) -> tuple[np.ndarray | None, float]:
        if self.gimbal and self._mounting == "auto":
            # A gimbal moves slowly and reports seldom, so its last word will do.
            samples = self.gimbal.around(time_s, 2 * self._stale_s)
            return turned_camera(self._attitude(time_s, samples).as_matrix()), GIMBAL_SIGMA_DEG
        if not self.airframe:
            return None, UNTAGGED_SIGMA_DEG
        attitude = self._attitude(time_s, self._bracket(self.airframe, time_s))
        if self._mounting == "down":
            return camera_rotation(heading_deg(attitude), -90, 0), GIMBAL_SIGMA_DEG
        return turned_camera(attitude.as_matrix(), nadir_pitch_deg=0), AIRFRAME_SIGMA_DEG

    def _attitude(self, time_s: float, samples: list[tuple[float, Sequence[float]]]) -> Rotation:
        if not samples:
            raise self._stale("attitude")
        first, last = Rotation.from_quat(samples[0][1]), Rotation.from_quat(samples[-1][1])
        return first * (first.inv() * last) ** _share(time_s, samples)

    def _stale(self, what: str) -> UnusableFrameError:
        return UnusableFrameError(f"stale pose: the telemetry has no {what} for more than {self._stale_s:g} s")


def quaternion(yaw_deg: float, pitch_deg: float, roll_deg: float) -> tuple[float, ...]:
    return tuple(Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True).as_quat().tolist())


def heading_deg(attitude: Rotation) -> float:
    north, east, _ = attitude.as_matrix()[:, 0]
    return math.degrees(math.atan2(east, north))


def _share(time_s: float, samples: list[tuple[float, Sequence[float]]]) -> float:
    start_s, end_s = samples[0][0], samples[-1][0]
    return (time_s - start_s) / (end_s - start_s) if end_s > start_s else 0.0


def _wrapped_deg(angle_deg: float) -> float:
    return math.remainder(angle_deg, 360)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value

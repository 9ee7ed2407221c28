"""What each vendor's tags say about where a camera was and how it was turned."""

import re
from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np

from treescout.edge.camera import camera_rotation
from treescout.edge.errors import UnusableFrameError
from treescout.edge.metadata import Metadata

GIMBAL_SIGMA_DEG, AIRFRAME_SIGMA_DEG, UNTAGGED_SIGMA_DEG = 1.5, 4.0, 8.0
RTK_FIXED, RTK_FLOAT = 50, range(32, 50)
RTK_FIXED_SIGMA_M, RTK_FLOAT_SIGMA_M = 0.03, 0.4


@dataclass(frozen=True)
class Angles:
    """One vendor's yaw, pitch and roll tags: north-east-down, in ZYX order."""

    yaw: str
    pitch: str
    roll: str
    nadir_pitch_deg: float

    @classmethod
    def named(cls, pattern: str, nadir_pitch_deg: float) -> "Angles":
        return cls(pattern.format("Yaw"), pattern.format("Pitch"), pattern.format("Roll"), nadir_pitch_deg)


# The first row whose tags a file has is used.
ANGLES = (
    Angles.named("drone-dji:Gimbal{}Degree", -90),
    Angles.named("drone-parrot:Camera{}Degree", -90),
    Angles.named("drone-skydio:CameraOrientationNED/{}", -90),
    Angles.named("drone:Gimbal{}Degree", -90),  # Autel
    Angles.named("Camera:{}", 0),  # Pix4D's schema: Sequoia, eBee, Sentera, older Autel
    Angles("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle", 0),
)
HEADINGS = ("drone-dji:FlightYawDegree", "drone:FlightYawDegree", "exif:GPSImgDirection")
HEIGHTS = (
    "drone-dji:RelativeAltitude",
    "drone:RelativeAltitude",
    "Camera:AboveGroundAltitude",
    "Sentera:AltimeterCalculatedAGL",
    "sensefly:Height",
)
ALTITUDES = ("drone-dji:AbsoluteAltitude", "drone-skydio:AbsoluteAltitude", "drone:AbsoluteAltitude")
LATITUDES = ("drone-dji:GpsLatitude", "drone-dji:Latitude", "drone-skydio:Latitude", "drone:GpsLatitude")
LONGITUDES = (
    "drone-dji:GpsLongitude",
    "drone-dji:GpsLongtitude",
    "drone-dji:Longitude",
    "drone-skydio:Longitude",
    "drone:GpsLongitude",
    "drone:GpsLongtitude",
)


@dataclass(frozen=True)
class PoseTags:
    lon: float
    lat: float
    altitude_m: float | None  # above the sea or the ellipsoid
    height_m: float | None  # above the take-off point or the ground
    rotation: np.ndarray | None  # camera to east-north-up, by true north
    tilt_sigma_deg: float  # of that rotation
    rtk_sigma_m: float | None  # if the position is an RTK fix
    time_s: float | None  # Unix time, if the camera's or the aircraft's clock is taken for UTC
    rounding_m: float = 0.0  # of the position, one standard deviation
    velocity_m_s: tuple[float, float] = (0, 0)  # east and north, if the position was looked up by its time


def read_pose(metadata: Metadata) -> PoseTags:
    lat, lon = (
        _degrees(metadata, "Latitude", "S", LATITUDES),
        _degrees(metadata, "Longitude", "W", LONGITUDES),
    )
    if lat is None or lon is None:
        raise UnusableFrameError("no GPS position in its tags; use the camera's original files, or geotag them")
    if (lat, lon) == (0, 0) or abs(lat) > 90 or abs(lon) > 180:
        raise UnusableFrameError(f"no GPS fix: its position is {lat:g}, {lon:g}")
    altitude_m = metadata.number(*ALTITUDES)
    if altitude_m is None and (altitude_m := metadata.number("exif:GPSAltitude")) is not None:
        altitude_m *= -1 if metadata.tags.get("exif:gpsaltituderef") in (1, b"\x01") else 1
    return PoseTags(
        lon,
        lat,
        altitude_m,
        metadata.number(*HEIGHTS),
        *_rotation(metadata),
        _rtk_sigma_m(metadata),
        read_time_s(metadata),
    )


def read_time_s(metadata: Metadata) -> float | None:
    try:
        taken = datetime.strptime(metadata.text("exif:DateTimeOriginal"), "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None
    fraction = re.sub("[^0-9]", "", metadata.text("exif:SubsecTimeOriginal")) or "5"  # or else the second's middle
    return taken.replace(tzinfo=timezone.utc).timestamp() + float(f"0.{fraction}")


def _degrees(metadata: Metadata, axis: str, negative: str, xmp_names: tuple[str, ...]) -> float | None:
    parts = metadata.numbers(f"exif:GPS{axis}")
    if not parts:
        return metadata.number(*xmp_names)
    degrees = sum(part / 60**place for place, part in enumerate(parts[:3]))
    return -abs(degrees) if metadata.text(f"exif:GPS{axis}Ref").upper().startswith(negative) else degrees


def _rtk_sigma_m(metadata: Metadata) -> float | None:
    flag = metadata.number("drone-dji:RtkFlag") or 0
    if flag == RTK_FIXED:
        return max(RTK_FIXED_SIGMA_M, *(metadata.number(f"drone-dji:RtkStd{axis}") or 0 for axis in ("Lon", "Lat")))
    return RTK_FLOAT_SIGMA_M if flag in RTK_FLOAT else None


def _rotation(metadata: Metadata) -> tuple[np.ndarray | None, float]:
    for angles in ANGLES:
        yaw, pitch, roll = (metadata.number(name) for name in (angles.yaw, angles.pitch, angles.roll))
        # DJI's Mini 2 writes three zeros wherever its gimbal points.
        if yaw is not None and pitch is not None and (yaw or pitch or roll):
            sigma_deg = GIMBAL_SIGMA_DEG if angles.nadir_pitch_deg else AIRFRAME_SIGMA_DEG
            return camera_rotation(yaw, pitch, roll or 0, angles.nadir_pitch_deg), sigma_deg
    heading = metadata.number(*HEADINGS)
    return None if heading is None else camera_rotation(heading, -90, 0), UNTAGGED_SIGMA_DEG

"""A table of positions: one row a still."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from statistics import median

from treescout.edge.camera import camera_rotation
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.metadata import Metadata
from treescout.edge.tables import Row, read_table
from treescout.edge.tags import AIRFRAME_SIGMA_DEG, GIMBAL_SIGMA_DEG, UNTAGGED_SIGMA_DEG, PoseTags, read_time_s

# Headings are compared without their case, punctuation and unit.
COLUMNS = {
    "file": ("file", "filename", "image", "imagename", "photo", "name", "label", "sourcefile"),
    "lat": ("lat", "latitude", "gpslatitude"),
    "lon": ("lon", "longitude", "lng", "long", "gpslongitude"),
    "altitude_m": ("altitude_m", "altitude", "alt", "gpsaltitude", "absolutealtitude", "height", "elevation"),
    "height_m": ("height_m", "relativealtitude", "relalt", "agl"),
    "yaw_deg": ("yaw_deg", "gimbalyaw", "gimbalyawdegree", "yaw", "heading"),
    "pitch_deg": ("pitch_deg", "gimbalpitch", "gimbalpitchdegree", "pitch"),
    "roll_deg": ("roll_deg", "gimbalroll", "gimbalrolldegree", "roll"),
}


class PositionTable:
    def __init__(self, path: Path, stills: Iterable[str] = ()) -> None:
        self._path, self._stills = path, Counter(_parts(name)[-1] for name in stills)
        rows = read_table(path, COLUMNS, required=("file", "lat", "lon"))
        pitches_deg = [pitch for row in rows if (pitch := row.number("pitch_deg", -180, 180)) is not None]
        # Straight down is a pitch of -90 for a gimbal, and of 0 for a camera fixed in an airframe.
        self._nadir_pitch_deg = -90 if median(pitches_deg or [0]) < -45 else 0
        self._poses: dict[str, dict[tuple[str, ...], PoseTags | None]] = {}
        for row in rows:
            *folders, stem = _parts(row.text("file"))
            pose, namesakes = self._pose(row), self._poses.setdefault(stem, {})
            known = namesakes.setdefault(tuple(folders), pose)
            if (known and (known.lat, known.lon)) != (pose and (pose.lat, pose.lon)):
                raise InputError(f"{path}, line {row.line}: {row.text('file')} is given a second position")

    def pose(self, name: str, metadata: Metadata) -> PoseTags:
        """A still is known by its name, with or without its suffix, and by its folders where the table has them."""
        *folders, stem = _parts(name)
        namesakes = self._poses.get(stem, {})
        poses = [
            pose
            for listed, pose in namesakes.items()
            if (len(namesakes) == 1 and self._stills[stem] <= 1) or _same_folder(listed, folders)
        ]
        if self._stills[stem] > 1 and () in namesakes:
            raise UnusableFrameError(f"several stills have its name; give their folders in {self._path.name}")
        if len(poses) != 1:
            raise UnusableFrameError(f"{'more than one row' if poses else 'no row'} for it in {self._path.name}")
        if poses[0] is None:
            raise UnusableFrameError(f"no GPS fix: its row in {self._path.name} has no position")
        return replace(poses[0], time_s=read_time_s(metadata))

    def _pose(self, row: Row) -> PoseTags | None:
        lat, lon = row.number("lat", -90, 90), row.number("lon", -180, 180)
        if lat is None or lon is None or not (lat or lon):
            return None
        yaw, pitch, roll = (row.number(f"{angle}_deg", -360, 360) for angle in ("yaw", "pitch", "roll"))
        if yaw is None:
            rotation, sigma_deg = None, UNTAGGED_SIGMA_DEG
        elif pitch is None:
            rotation, sigma_deg = camera_rotation(yaw, -90, 0), UNTAGGED_SIGMA_DEG
        else:
            rotation = camera_rotation(yaw, pitch, roll or 0, self._nadir_pitch_deg)
            sigma_deg = GIMBAL_SIGMA_DEG if self._nadir_pitch_deg else AIRFRAME_SIGMA_DEG
        altitude_m, height_m = (row.number(column, -2000, 10_000) for column in ("altitude_m", "height_m"))
        return PoseTags(lon, lat, altitude_m, height_m, rotation, sigma_deg, rtk_sigma_m=None, time_s=None)


def _parts(name: str) -> list[str]:
    path = PureWindowsPath(name.casefold())  # which takes either kind of slash
    return [*path.parent.parts, path.stem if path.suffix[1:].isalpha() else path.name]


def _same_folder(listed: Sequence[str], folders: Sequence[str]) -> bool:
    """As far up as both go."""
    return all(a == b for a, b in zip(reversed(listed), reversed(folders), strict=False))

"""The subtitle files that DJI's drones write beside their videos, in all their dialects."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path

import numpy as np
import scipy

from treescout.edge.config import Config
from treescout.edge.errors import InputError
from treescout.edge.files import read_text
from treescout.edge.telemetry.track import METRES_PER_DEGREE, Position, Track, quaternion

MAX_SRT_BYTES, MAX_SRT_LINES = 256 << 20, 5_000_000
STEP_S, PASSES = 0.1, 3
SMOOTHING_S, SMOOTHING_S_PER_M = 0.15, 0.1  # the second is for each metre that positions are rounded to
TENTHS_OF_MM = 100  # older files write 240 for 24 mm, with no point
UNIT_ZOOM = 10_000  # and 10000 for no digital zoom

_NUMBER = r"([-+]?\d{1,7}(?:\.\d{1,20})?)"
_CLOCK = r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{3})"
_CUE_START = re.compile(r"^[ \t]*\d+[ \t]*$", re.MULTILINE)
_TIMES = re.compile(rf"{_CLOCK} *--> *{_CLOCK}")
_DATE = re.compile(r"\b(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_FIELD = re.compile(rf"\b([a-z][a-z_]{{0,15}})(?: ?: ?| ){_NUMBER}(?=[\s\],m<])")  # not one that was cut short
_GPS = re.compile(rf"\b(?:gps|rtk) ?\({_NUMBER}, ?{_NUMBER}(?:, ?{_NUMBER}(m)?)?\)")
_GIMBAL = re.compile(rf"g\.pry ?\({_NUMBER}\D?, ?{_NUMBER}\D?, ?{_NUMBER}\D?\)")

HEIGHTS = ("rel_alt", "barometer", "hb", "h")
ALTITUDES = ("abs_alt", "altitude")  # some models count `altitude` from the take-off, and nothing says which


@dataclass(frozen=True)
class Cue:
    span_s: tuple[float, float] | None  # in the video
    clock_s: float | None  # by the drone's clock
    position: Position
    decimals: int
    gimbal_deg: tuple[float, float, float] | None  # yaw, pitch, roll


def read_srt(path: Path, config: Config) -> Track:
    """The track, in seconds from the start of the video."""
    texts = _CUE_START.split(read_text(path, MAX_SRT_BYTES, MAX_SRT_LINES).lower())
    cues = [cue for cue in map(_read_cue, texts) if cue.span_s or cue.clock_s]
    if not cues:
        raise InputError(f"{path} is not a subtitle file")
    fixed = [cue for cue in cues if not math.isnan(cue.position.lat)]
    if not fixed:
        if any(cue.decimals for cue in cues):
            raise InputError(f"{path} has no GPS fix: the drone had found no satellites")
        raise InputError(f"{path} has no positions: this drone does not write them to its subtitles")

    track, spans = Track(config), _spans_s(cues)
    step_m = METRES_PER_DEGREE / 10 ** max(cue.decimals for cue in fixed)
    for run in _unbroken(spans, config.stale_pose_s):
        for time_s, position in _smoothed(run, step_m):
            track.positions.add(time_s, position)
    for (start_s, _), cue in spans:
        if cue.gimbal_deg:
            track.gimbal.add(start_s, quaternion(*cue.gimbal_deg))
    track.utc_offset_s = next((cue.clock_s - start_s for (start_s, _), cue in spans if cue.clock_s), None)
    return track


def _read_cue(text: str) -> Cue:
    fields = dict(_FIELD.findall(text))

    def number(*names: str) -> float:
        return next((float(fields[name]) for name in names if name in fields), math.nan)

    lat, lon = fields.get("latitude", ""), fields.get("longitude") or fields.get("longtitude", "")
    if gps := _GPS.search(text):
        # The Matrice 300 alone puts its latitude first, and it alone ends with an altitude in metres.
        lat_first = abs(float(gps[2])) > 90 or (gps[4] and abs(float(gps[1])) <= 90)
        lat, lon = gps.group(1, 2) if lat_first else gps.group(2, 1)
    focal_mm, zoom = number("focal_len"), number("dzoom_ratio")
    focal_mm /= 10 if focal_mm >= TENTHS_OF_MM and "." not in fields["focal_len"] else 1
    focal_mm *= zoom / UNIT_ZOOM if zoom >= UNIT_ZOOM else zoom if zoom > 1 else 1
    position = Position()
    if lat and lon and (float(lat) or float(lon)) and abs(float(lat)) <= 90 and abs(float(lon)) <= 180:
        position = Position(float(lat), float(lon), number(*ALTITUDES), number(*HEIGHTS), focal_35mm=focal_mm)

    yaw, pitch, roll = number("gb_yaw"), number("gb_pitch"), number("gb_roll")
    if gimbal := _GIMBAL.search(text):
        pitch, roll, yaw = map(float, gimbal.groups())
    # As in their stills, some models write three zeros wherever the gimbal points.
    gimbal_deg = (yaw, pitch, roll) if math.isfinite(yaw + pitch + roll) and (yaw or pitch or roll) else None
    decimals = max(len(each.partition(".")[2]) for each in (lat, lon))
    return Cue(_span_s(text), _clock_s(text), position, decimals, gimbal_deg)


def _span_s(text: str) -> tuple[float, float] | None:
    if not (times := _TIMES.search(text)):
        return None
    start_s, end_s = (np.array(times.groups(), int).reshape(2, 4) @ (3600, 60, 1, 1e-3)).tolist()
    return start_s, end_s


def _clock_s(text: str) -> float | None:
    if not (date := _DATE.search(text)):
        return None
    year, month, day, hour, minute, second, millisecond = map(int, date.groups("0"))
    try:
        return datetime(year, month, day, hour, minute, second, 1000 * millisecond, timezone.utc).timestamp()
    except ValueError:
        return None


Span = tuple[tuple[float, float], Cue]


def _spans_s(cues: list[Cue]) -> list[Span]:
    """Each cue's place in the video, in order. One dialect has no times, only the date."""
    spans = [(cue.span_s, cue) for cue in cues if cue.span_s]
    if not spans:
        dated = [(cue.clock_s, cue) for cue in cues if cue.clock_s]
        spans = [((clock_s - dated[0][0],) * 2, cue) for clock_s, cue in dated]
    return sorted(spans, key=lambda span: span[0])


def _unbroken(spans: list[Span], stale_s: float) -> list[list[Span]]:
    """Runs of cues with no gap, either all with a fix or all without."""
    gaps = np.cumsum(np.diff([start_s for (start_s, _), _ in spans], prepend=0) > stale_s).tolist()
    runs = groupby(zip(gaps, spans, strict=True), lambda each: (each[0], math.isnan(each[1][1].position.lat)))
    return [[span for _, span in run] for _, run in runs]


def _smoothed(run: list[Span], step_m: float) -> list[tuple[float, Position]]:
    """Subtitles repeat each GPS reading until the next, and older ones round it to 11 m. This undoes the steps."""
    starts_s, values = [start_s for (start_s, _), _ in run], np.array([cue.position for _, cue in run])
    times_s = np.linspace(starts_s[0], starts_s[-1], math.ceil((starts_s[-1] - starts_s[0]) / STEP_S) + 1)
    if np.isfinite(values[:, 0]).all():
        values[:, 1] = np.unwrap(values[:, 1], period=360)
    even = np.column_stack([np.interp(times_s, starts_s, column) for column in values.T])
    sigma = (SMOOTHING_S + SMOOTHING_S_PER_M * min(step_m, 20)) / STEP_S
    margin = math.ceil(4 * sigma * PASSES)
    # Mirrored about its ends, a steady track stays steady, where repeating the ends would bend it.
    padded = np.pad(even[:, :2], [(margin, margin), (0, 0)], "reflect", reflect_type="odd")
    smooth = np.zeros_like(padded)
    for _ in range(PASSES):  # each puts back some of the turns that the last one cut
        smooth += scipy.ndimage.gaussian_filter1d(padded - smooth, sigma, axis=0)
    even[:, :2] = smooth[margin:-margin]
    positions = [Position(*row)._replace(rounding_m=step_m / math.sqrt(12)) for row in even.tolist()]
    return list(zip(times_s.tolist(), positions, strict=True))

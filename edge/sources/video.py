"""Recorded video, with DJI's subtitles or a telemetry log."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treescout.edge.config import Config
from treescout.edge.errors import InputError
from treescout.edge.frame import Frame, Skipped
from treescout.edge.lenses import NO_LENS, THERMAL_SIZES_PX
from treescout.edge.sources.base import Frames, Source, fingerprint_files, name_files
from treescout.edge.sources.capture import Capture
from treescout.edge.sources.keyframes import Keyframe, KeyframeChooser, place_keyframe
from treescout.edge.telemetry.srt import read_srt
from treescout.edge.telemetry.track import Position, Track
from treescout.edge.threads import made_ahead

AHEAD, TICK_FRAMES = 2, 60
SAME_LENGTH_S = 0.5
LIFTED_M, ALOFT_M = 0.5, 5.0
MAX_DAMAGED = 100  # frames in a row that cannot be decoded, before the file is taken to have ended

NO_TELEMETRY = (
    "no telemetry: put the .SRT or .tlog of the same name beside it, or give --telemetry. "
    "A DJI drone writes the .SRT if Video Subtitles is switched on"
)
ENDS_EARLY = "the video ends before its header says it should; if it is truncated, copy it from the card again"
NO_KEYFRAME = "no keyframe: whenever its place was known, the drone was on the ground or hovering"


@dataclass(frozen=True)
class Clip:
    name: str
    path: Path
    telemetry: Path | None


class VideoSource(Source):
    """Frames are named by their file and their number in it, from 0: `flight.mp4#120`."""

    def __init__(self, root: Path, files: Sequence[Path], config: Config, telemetry: Path | None = None) -> None:
        if len(files) > 1 and (telemetry or config.camera.video_start_s is not None):
            raise InputError(f"{root} holds {len(files)} videos; --telemetry and `camera.video_start_s` are for one")
        self._config = config
        self._clips = [
            Clip(name, path, telemetry or _telemetry_beside(path, alone=len(files) == 1))
            for name, path in name_files(root, files).items()
        ]

    @property
    def has_telemetry(self) -> bool:
        return any(clip.telemetry for clip in self._clips)

    def fingerprint(self) -> str:
        telemetry = {f"{clip.name} telemetry": clip.telemetry for clip in self._clips if clip.telemetry}
        return fingerprint_files({clip.name: clip.path for clip in self._clips} | telemetry)

    def frames(self, done: Collection[str] = (), last: str | None = None) -> Frames:
        """Decoded and placed on another thread, a little ahead."""
        with closing(made_ahead(self._all_frames(last), AHEAD)) as frames:
            yield from (each for each in frames if each is None or _name(each) not in done)

    def _all_frames(self, last: str | None) -> Frames:
        counts = [_count_frames(clip.path) for clip in self._clips]
        self.total = sum(counts)
        last_clip, _, last_number = (last or "").rpartition("#")
        first = [clip.name for clip in self._clips].index(last_clip) if last else 0
        for index, clip in enumerate(self._clips[first:], first):
            self.read = sum(counts[:index])
            try:
                yield from self._clip_frames(clip, int(last_number) if clip.name == last_clip else None)
            except (InputError, OSError) as error:
                yield Skipped(clip.name, str(error), counts[index])
        self.read = self.total

    def _clip_frames(self, clip: Clip, after: int | None) -> Frames:
        with closing(_open(clip.path)) as video:
            if clip.path.stem.endswith("_T") or video.size_px in THERMAL_SIZES_PX:  # as DJI names them
                raise InputError("a thermal video; crowns are found in colour")
            track, start_s = self._read_telemetry(clip, video.count / video.rate_hz)
            chooser = KeyframeChooser(track, self._config, video.size_px)
            found = after is not None
            for chosen in self._choose(clip, video, chooser, start_s, after):
                found |= isinstance(chosen, Keyframe)
                yield place_keyframe(chosen, track, self, self._config) if isinstance(chosen, Keyframe) else chosen
        if not found:
            yield Skipped(clip.name, NO_KEYFRAME)

    def _choose(
        self, clip: Clip, video: Capture, chooser: KeyframeChooser, start_s: float, after: int | None
    ) -> Iterator[Keyframe | Skipped | None]:
        """From the start, even on resuming: in many containers a seek is not exact."""
        before, number, stamp_s = self.read, -1, 0.0
        for number, stamp_s in enumerate(_timestamps_s(video)):
            self.read = before + number
            if number % TICK_FRAMES == 0:
                yield None
            if number == after:
                chooser.resume_from(start_s + stamp_s, video.picture())
            elif after is None or number > after:
                yield from chooser.offer(f"{clip.name}#{number}", start_s + stamp_s, video.picture)
        yield from chooser.flush()
        if min(missing := video.count - number - 1, video.count - stamp_s * video.rate_hz) > video.rate_hz:
            yield Skipped(f"{clip.name}#{number + 1}", ENDS_EARLY, missing)

    def _read_telemetry(self, clip: Clip, length_s: float) -> tuple[Track, float]:
        """The track, and its time at the video's first exposure."""
        config = self._config
        if clip.telemetry is None:
            raise InputError(NO_TELEMETRY)
        if clip.telemetry.suffix.lower() == ".srt":
            return read_srt(clip.telemetry, config), 0.0
        if clip.telemetry.suffix.lower() != ".tlog":
            raise InputError(f"{clip.telemetry.name} cannot place a video; it takes an .SRT or a .tlog file")
        if config.lens is None:
            raise InputError(NO_LENS)

        from treescout.edge.telemetry.tlog import read_tlog  # pymavlink takes a while to load

        track, begins_s = read_tlog(clip.telemetry, config)
        if (
            config.camera.video_start_s is None
            and abs(track.positions.times_s[-1] - begins_s - length_s) > SAME_LENGTH_S
        ):
            raise InputError(_ask_for_the_start(track, begins_s))
        return track, begins_s + (config.camera.video_start_s or 0)


def _name(frame: Frame | Skipped) -> str:
    return frame.name if isinstance(frame, Frame) else frame.frame


def _telemetry_beside(video: Path, *, alone: bool) -> Path | None:
    """Subtitles or a log of the video's name. A lone video may also take a lone log of any name."""
    files = [path for path in video.parent.iterdir() if not path.name.startswith(".")]
    subtitles, logs = ([path for path in files if path.suffix.lower() == each] for each in (".srt", ".tlog"))
    named = [path for path in subtitles + logs if path.stem.casefold() == video.stem.casefold()]
    return next(iter(named + logs * (alone and len(logs) == 1)), None)


def _open(path: Path) -> Capture:
    with suppress(OSError):
        video = Capture.of_file(path)
        if video.rate_hz > 0:
            return video
        video.close()
    raise InputError("not a video that can be decoded; one whose recording was cut off may need repair")


def _count_frames(path: Path) -> int:
    with suppress(InputError), closing(_open(path)) as video:
        return max(video.count, 1)
    return 1


def _timestamps_s(video: Capture) -> Iterator[float]:
    failures = 0
    while failures < MAX_DAMAGED:
        stamp_s = video.advance()
        failures = failures + 1 if stamp_s is None else 0
        if stamp_s is not None:
            yield stamp_s


def _ask_for_the_start(track: Track, begins_s: float) -> str:
    heights_m = np.array([Position(*each).height_m for each in track.positions.values])
    aloft = np.flatnonzero(heights_m > ALOFT_M)
    grounded = np.flatnonzero(heights_m[: aloft[0] if len(aloft) else 0] < LIFTED_M)
    request = "no start time: give `camera.video_start_s`, the seconds from the log's start to the video's"
    if not len(grounded):
        return request
    return f"{request}. The aircraft lifts off {track.positions.times_s[grounded[-1]] - begins_s:.1f} s into the log"

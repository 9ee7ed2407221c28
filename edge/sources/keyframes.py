"""Choosing the few frames of a video that are worth mapping, and placing them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from treescout.edge.config import Config
from treescout.edge.errors import UnusableFrameError
from treescout.edge.frame import Frame, Skipped
from treescout.edge.lenses import video_camera
from treescout.edge.registration.features import Photograph
from treescout.edge.sources.base import Source
from treescout.edge.sources.fixes import make_fix
from treescout.edge.telemetry.track import Position, Track

MIN_STEP_M = 3.0  # more than a GPS wanders in a hover
UNKNOWN_HEIGHT_M = 40.0  # on the low side, since too many keyframes are better than gaps
CHOICE_S = 0.09  # how long sharper frames are waited for: it all adds to the lag
BLURRED = 0.6  # of the last keyframe's sharpness
PATIENCE = 1.4  # steps, after which a blurred frame is better than none
SHARPNESS_PX = 640
GREY_LEVELS, MAX_GREY_SHARE = 5, 0.25
MAX_RUN = 300  # frames in one record of a fault, so that a crash loses few of the count


@dataclass(frozen=True)
class Keyframe:
    name: str
    time_s: float  # of the exposure, by the track's clock
    image: np.ndarray
    position: Position
    sharpness: float


class KeyframeChooser:
    """All that it carries from one keyframe to the next is that keyframe, so a video can resume from any."""

    def __init__(self, track: Track, config: Config, size_px: tuple[int, int]) -> None:
        self._track, self._config, self._size_px = track, config, size_px
        self.state = "waiting"
        self._origin: Position | None = None  # of the last keyframe, or of the place where the flight levelled off
        self._sharpness: float | None = None
        self._best: Keyframe | None = None
        self._due_since_s = 0.0
        self._fault: Skipped | None = None

    def resume_from(self, time_s: float, image: np.ndarray) -> None:
        self._origin, self._sharpness = self._track.position_near(time_s), sharpness(image)

    def offer(self, name: str, time_s: float, picture: Callable[[], np.ndarray]) -> Iterator[Keyframe | Skipped]:
        """Whatever this frame settles. Its picture is asked for only if it might be a keyframe."""
        try:
            position = self._track.position_near(time_s)
            steps = self._steps_from_origin(position)
            image = picture() if steps >= 1 else None
        except UnusableFrameError as error:
            yield from self.count_fault(name, str(error))
            return
        if self._fault:
            yield from self.flush()
        if image is not None:
            candidate = Keyframe(name, time_s, image, position, sharpness(image))
            if self._best is None:
                self._best, self._due_since_s = candidate, time_s
            self._best = max(self._best, candidate, key=lambda each: each.sharpness)
        if self._best and time_s - self._due_since_s >= CHOICE_S:
            if self._best.sharpness < BLURRED * (self._sharpness or 0) and 1 <= steps < PATIENCE:
                self._best = None
            yield from self.flush()

    def flush(self) -> Iterator[Keyframe | Skipped]:
        best, fault, self._best, self._fault = self._best, self._fault, None, None
        if best:
            self._origin, self._sharpness = best.position, best.sharpness
            yield best
        if fault:
            yield fault

    def count_fault(self, name: str, reason: str) -> Iterator[Keyframe | Skipped]:
        self.state = reason.partition(":")[0]
        if not self._fault or self._fault.reason != reason or self._fault.count == MAX_RUN:
            yield from self.flush()
        self._fault = replace(self._fault, count=self._fault.count + 1) if self._fault else Skipped(name, reason)

    def _steps_from_origin(self, position: Position) -> float:
        """How much new ground is in view: 1 is enough for a keyframe."""
        settings = self._config
        # From a hill, a flight may be level with its take-off, or far below it. `height_m` then says so.
        if settings.height_m is None and abs(position.height_m) < settings.keyframes.min_height_m:
            self.state = "on the ground"
            return 0
        self.state, self._origin = "flying", self._origin or position
        step_m = max(MIN_STEP_M, 4 * position.rounding_m)
        if self._sharpness is not None:  # the first keyframe has nothing to overlap
            height_m = settings.height_m or (position.height_m if position.height_m > 0 else UNKNOWN_HEIGHT_M)
            focal_px = video_camera(self._size_px, settings.lens, position.focal_35mm).focal_px
            step_m = max(step_m, (1 - settings.keyframes.overlap) * min(self._size_px) / focal_px * height_m)
        return abs(position.metres_from(self._origin)) / step_m


def undamaged(image: np.ndarray) -> np.ndarray:
    """A decoder that has missed a whole picture paints the changes to it on mid-grey."""
    if (np.abs(image[::16, ::16] - np.int16(128)).max(axis=2) <= GREY_LEVELS).mean() > MAX_GREY_SHARE:
        raise UnusableFrameError("damaged picture: packets of the video were lost")
    return image


def sharpness(image: np.ndarray) -> float:
    """The finest detail at the image's middle, along whichever direction has least, as motion blur leaves it."""
    top, left = (max((side - SHARPNESS_PX) // 2, 0) for side in image.shape[:2])
    green = np.ascontiguousarray(image[top : top + SHARPNESS_PX, left : left + SHARPNESS_PX, 1])
    return min(cv2.meanStdDev(cv2.Sobel(green, cv2.CV_16S, *order))[1].item() for order in ((2, 0), (0, 2)))


def place_keyframe(keyframe: Keyframe, track: Track, source: Source, config: Config) -> Frame | Skipped:
    image, focal_35mm = keyframe.image, keyframe.position.focal_35mm
    try:
        pose = track.pose_at(keyframe.time_s)
        camera = video_camera((image.shape[1], image.shape[0]), config.lens, focal_35mm)
        fix = make_fix(pose, camera, source.grid_at(pose.lon, pose.lat), config)
    except UnusableFrameError as error:
        return Skipped(keyframe.name, str(error))
    # Most subtitles have no angles, and most videos look ahead.
    vouched = pose.rotation is not None or config.mount.gimbal == "down" or config.mount.pitch_deg
    fix = replace(
        fix,
        has_focal=config.lens is not None or focal_35mm > 0,
        from_video=True,
        tilt_limit_deg=None if vouched else config.max_tilt_deg,
    )
    return Frame(keyframe.name, image, fix.view, photograph=Photograph.of(image, fix))

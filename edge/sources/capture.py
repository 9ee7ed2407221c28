"""Video files, cameras and streams, through OpenCV."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from treescout.edge.errors import InputError

STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "udp", "tcp")
OPEN_TIMEOUT_MS, READ_TIMEOUT_MS = 5000, 2000
# The sink keeps only the newest frames and never waits for its clock.
APPSINK = "videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=2 sync=false"

_SECRETS = re.compile(r"""(?<=://)[^\s/]*(?=@)|(?:(?<=pw=)|(?<=pwd=)|(?<=password=)|(?<=token=))("[^"]*"|[^\s&]*)""")


class Capture:
    """Every frame is decoded, but only those whose picture is asked for are converted to BGR."""

    def __init__(self, address: str, backend: int, *settings: tuple[int, int]) -> None:
        self._video = cv2.VideoCapture(address, backend, [each for setting in settings for each in setting])
        if not self._video.isOpened():
            raise OSError("it cannot be opened")

    @classmethod
    def of_file(cls, path: Path) -> "Capture":
        capture = cls(str(path.resolve()), cv2.CAP_FFMPEG)
        capture._video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # as for stills, pixels are as the sensor had them
        return capture

    @property
    def size_px(self) -> tuple[int, int]:
        return int(self._video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(self._video.get(cv2.CAP_PROP_FRAME_HEIGHT))

    @property
    def rate_hz(self) -> float:
        return float(self._video.get(cv2.CAP_PROP_FPS))

    @property
    def count(self) -> int:
        return max(int(self._video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def advance(self) -> float | None:
        """The next frame's timestamp in seconds, or None if there is no more."""
        return self._video.get(cv2.CAP_PROP_POS_MSEC) / 1e3 if self._video.grab() else None

    def picture(self) -> np.ndarray:
        decoded, image = self._video.retrieve()
        if not decoded or image.ndim != 3 or image.shape[2] not in (3, 4):
            raise OSError("it gives no colour picture")
        return np.ascontiguousarray(image[..., :3])

    def seek(self, time_s: float) -> None:
        self._video.set(cv2.CAP_PROP_POS_MSEC, 1e3 * time_s)

    def close(self) -> None:
        self._video.release()


@dataclass(frozen=True)
class LiveCamera:
    address: str
    backend: int
    settings: tuple[tuple[int, int], ...]

    @classmethod
    def named(cls, source: str, size_px: tuple[int, int] | None = None) -> "LiveCamera | None":
        """The camera that a SOURCE names, if it names one and not a file."""
        timeouts = (
            (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_MS),
            (cv2.CAP_PROP_READ_TIMEOUT_MSEC, READ_TIMEOUT_MS),
        )
        if re.match(r"/dev/(video\d|v4l/)", source):
            sides = zip((cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), size_px or (), strict=False)
            # Over USB 2, large frames come at full rate only as JPEGs. A camera that has none ignores this.
            return cls(source, cv2.CAP_V4L2, ((cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")), *sides))
        if scheme := re.match(r"([a-zA-Z]\w+)://", source):
            if scheme[1].lower() not in STREAM_SCHEMES:
                raise InputError(f"cannot read {scheme[0]} streams, only {', '.join(STREAM_SCHEMES)} ones")
            return cls(scheme[0].lower() + source[scheme.end() :], cv2.CAP_FFMPEG, timeouts)
        if not re.match(r"\s*\w+src\b.*!", source, re.DOTALL):
            return None
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise InputError("this OpenCV has no GStreamer; use JetPack's or Debian's, as docs/live.md describes")
        pipeline = " ".join(source.split())
        has_timeouts = tuple(map(int, cv2.__version__.split(".")[:2])) >= (4, 7)
        return cls(
            pipeline if "appsink" in pipeline else f"{pipeline} ! {APPSINK}", cv2.CAP_GSTREAMER, timeouts * has_timeouts
        )

    def __str__(self) -> str:
        return without_secrets(self.address)

    def open(self) -> Capture:
        return Capture(self.address, self.backend, *self.settings)


def without_secrets(address: str) -> str:
    return _SECRETS.sub("***", address)

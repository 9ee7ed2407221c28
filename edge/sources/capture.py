"""Video files, cameras and streams, through OpenCV."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from treescout.edge.errors import InputError
from treescout.edge.headers import too_many_pixels

MAX_VIDEO_PIXELS = 50e6  # 8K has 35 million
STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "udp", "tcp")
OPEN_TIMEOUT_MS, READ_TIMEOUT_MS = 5000, 2000
TIMEOUTS = ((cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_MS), (cv2.CAP_PROP_READ_TIMEOUT_MSEC, READ_TIMEOUT_MS))
OPENCV_4_7 = tuple(map(int, cv2.__version__.split(".")[:2])) >= (4, 7)  # Debian 12 has 4.6
FFMPEG_OPTIONS = "rtsp_flags;prefer_tcp|fpsprobesize;0"  # measuring the frame rate would prolong every dropout
# The sink keeps only the newest frame and never waits for its clock.
APPSINK = "videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"

_SECRETS = re.compile(r'(?<=://)\S*(?=@)|(?:(?<=pw=)|(?<=pwd=)|(?<=password=)|(?<=token=))("[^"]*"|[^\s&]*)', re.I)

Settings = tuple[tuple[int, int], ...]


class Capture:
    """Every frame is decoded, but only those whose picture is asked for are converted to BGR."""

    def __init__(self, address: str, backend: int, needs: Settings = (), wishes: Settings = ()) -> None:
        self._video = cv2.VideoCapture(address, backend, [each for setting in needs for each in setting])
        if not self._video.isOpened():
            raise OSError("it cannot be opened")
        for setting in wishes:
            self._video.set(*setting)

    @classmethod
    def of_file(cls, path: Path) -> "Capture":
        """As for stills, the pixels are as the sensor had them, however a player would turn them."""
        video = cls(str(path.resolve()), cv2.CAP_FFMPEG, wishes=((cv2.CAP_PROP_ORIENTATION_AUTO, 0),))
        if reason := too_many_pixels(video.size_px, MAX_VIDEO_PIXELS):
            video.close()
            raise InputError(f"its frames are {reason} for a video")
        return video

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

    def close(self) -> None:
        self._video.release()


@dataclass(frozen=True)
class LiveCamera:
    address: str
    backend: int
    needs: Settings = ()
    wishes: Settings = ()
    timestamps: bool = True  # whether to believe them

    @classmethod
    def named(cls, source: str, size_px: tuple[int, int] | None = None) -> "LiveCamera | None":
        """The camera that a SOURCE names, if it names one and not a file."""
        if re.match(r"/dev/(video\d|v4l/)", source):
            sides = zip((cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), size_px or (), strict=False)
            # Over USB 2, large frames come at full rate only as JPEGs.
            return cls(source, cv2.CAP_V4L2, wishes=((cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")), *sides))
        if scheme := re.match(r"([a-zA-Z]\w+)://", source):
            if scheme[1].lower() not in STREAM_SCHEMES:
                raise InputError(f"cannot read {scheme[0]} streams, only {', '.join(STREAM_SCHEMES)} ones")
            address = scheme[0].lower() + source[scheme.end() :]
            # FFmpeg would listen on every interface, whatever the host.
            address = re.sub(r"^udp://(127\.0\.0\.1|localhost):\d+$", r"\g<0>?localaddr=127.0.0.1", address)
            # Each further decoding thread holds a frame back, which would misplace it by as much.
            one_thread = ((cv2.CAP_PROP_N_THREADS, 1),) if OPENCV_4_7 else ()
            return cls(address, cv2.CAP_FFMPEG, (*TIMEOUTS, *one_thread))
        if os.path.exists(source):  # noqa: PTH110, since `Path.exists` raises on a name as long as a pipeline
            return None
        if not re.search(r"\s!\s|^\s*\w+src\b.*!", source):
            if _SECRETS.search(source) or re.search(r"\w:.*@", source[2:]):  # and must not be repeated
                raise InputError("the source is no file, stream or pipeline; a stream begins with rtsp://, say")
            return None
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise InputError("this OpenCV has no GStreamer; use JetPack's or Debian's, as docs/live.md describes")
        pipeline = " ".join(source.split()) + ("" if "appsink" in source else f" ! {APPSINK}")
        return cls(pipeline, cv2.CAP_GSTREAMER, TIMEOUTS if OPENCV_4_7 else ())

    @property
    def loses_packets(self) -> bool:
        return bool(re.search("|".join(STREAM_SCHEMES), self.address))

    def __str__(self) -> str:
        return _SECRETS.sub("***", self.address)

    def open(self) -> Capture:
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", FFMPEG_OPTIONS)  # OpenCV takes them no other way
        return Capture(self.address, self.backend, self.needs, self.wishes)

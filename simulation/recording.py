"""The flight as a recording: H.264 video, and the autopilot's log."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import av
import numpy as np

from treescout.edge.config import CameraSettings, Config, Mavlink
from treescout.edge.documents import write_document
from treescout.edge.progress import Progress, silent
from treescout.edge.threads import mapped_ahead
from treescout.simulation.autopilot import telemetry, write_tlog
from treescout.simulation.flight import Survey
from treescout.simulation.path import FlightPath
from treescout.simulation.render import render

VIDEO, LOG, CONFIG = "flight.mp4", "flight.tlog", "config.yaml"
STREAM, MAVLINK = "udp://127.0.0.1:15600", "udpout:127.0.0.1:15550"  # ports that no ground station uses
TRACED_PX = 400  # rays along the image's width


def record(survey: Survey, folder: Path, progress: Progress = silent) -> None:
    """Write the video, its log, and a config that maps them, as files or as they are played."""
    path, park, camera = FlightPath(survey), survey.park(), survey.camera
    folder.mkdir()
    write_tlog(folder / LOG, telemetry(path))
    lens = CameraSettings(
        field_of_view_deg=round(2 * math.degrees(math.atan(camera.width_px / 2 / camera.focal_px)), 2)
    )
    config = Config(source=STREAM, camera=lens, mavlink=Mavlink(endpoint=MAVLINK.replace("udpout", "udpin")))
    write_document(folder / CONFIG, config, defaults=False)

    count, coarse = int(path.length_s * survey.video_hz), max(camera.width_px // TRACED_PX, 2)
    images = mapped_ahead(lambda number: render(park, path.view(number / survey.video_hz), coarse), range(count))
    write_video(folder / VIDEO, images, survey.video_hz, lambda done: progress("Filming", done, count))


def write_video(path: Path, images: Iterable[np.ndarray], rate_hz: int, written: Callable[[int], None]) -> None:
    """As a camera encodes for streaming: in order, and with a whole picture every second."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate_hz, {"preset": "superfast", "tune": "zerolatency", "crf": "23"})
        stream.codec_context.gop_size = rate_hz
        for done, image in enumerate(images, 1):
            if done == 1:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            written(done)
        file.mux(stream.encode())

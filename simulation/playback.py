"""Playing a recording in real time, as a camera and an autopilot would send it."""

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from threading import Event
from typing import Any, TypeVar
from urllib.parse import urlsplit

import av
from pymavlink import mavutil

from treescout.edge.errors import InputError
from treescout.edge.progress import Progress, silent
from treescout.edge.telemetry.tlog import read_records
from treescout.simulation.recording import LOG, VIDEO

log = logging.getLogger(__name__)

# A server takes RTSP; bare UDP needs none.
MUXERS = {
    "rtsp": ("rtsp", {"rtsp_transport": "tcp", "timeout": "1000000"}),
    "udp": ("mpegts", {"pkt_size": "1316", "omit_video_pes_length": "0", "flush_packets": "1"}),
}
LOOPBACK = ("127.0.0.1", "localhost")
KINDS = ("HEARTBEAT", "SYSTEM_TIME", "GPS_RAW_INT", "GLOBAL_POSITION_INT", "ATTITUDE", "GIMBAL_DEVICE_ATTITUDE_STATUS")

T = TypeVar("T")


def check_addresses(stream: str, mavlink: str) -> None:
    """A made-up aircraft must never reach a real ground station, so both go to this machine alone."""
    for address, schemes in ((stream, tuple(MUXERS)), (mavlink.replace(":", "://", 1), ("udpout",))):
        with suppress(ValueError):
            parts = urlsplit(address)
            if parts.scheme in schemes and parts.hostname in LOOPBACK and parts.port:
                continue
        raise InputError(
            "a flight is played on loopback: --stream is udp://127.0.0.1:PORT or rtsp://127.0.0.1:PORT/NAME, "
            "and --mavlink is udpout:127.0.0.1:PORT"
        )


def play(folder: Path, stream: str, mavlink: str, stop: Event, progress: Progress = silent) -> None:
    check_addresses(stream, mavlink)
    records, failed = list(read_records((folder / LOG).read_bytes(), KINDS)), Event()
    packets = [(time_s - records[0][0], bytes(message.get_msgbuf())) for time_s, message in records]
    del records
    with av.open(str(folder / VIDEO)) as file, ThreadPoolExecutor(1) as pool:
        start_s = time.monotonic()
        talking = pool.submit(_send_mavlink, _paced(packets, start_s, stop, failed), mavlink)
        try:
            video = file.streams.video[0]
            frames = ((float(each.pts * each.time_base), each) for each in file.demux(video) if each.pts is not None)
            for done, _ in enumerate(_send_video(_paced(frames, start_s, stop), video, stream), 1):
                progress("Playing", done, video.frames)
        except BaseException:
            failed.set()
            raise
        talking.result()


def _paced(timed: Iterable[tuple[float, T]], start_s: float, *stops: Event) -> Iterator[T]:
    for time_s, item in timed:
        time.sleep(max(start_s + time_s - time.monotonic(), 0))
        if any(stop.is_set() for stop in stops):
            return
        yield item


def _send_mavlink(packets: Iterable[bytes], endpoint: str) -> None:
    with closing(mavutil.mavudp(endpoint.partition(":")[2], input=False)) as port:
        for packet in packets:
            port.write(packet)


def _send_video(packets: Iterable[Any], video: Any, address: str) -> Iterator[None]:
    """Like a camera, it goes on while the server is away, and joins it again at the next whole picture."""
    muxer, options = MUXERS[urlsplit(address).scheme]
    output, complained = None, False
    try:
        for packet in packets:
            try:
                if output is None and packet.is_keyframe:
                    output = av.open(address, "w", muxer, options)
                    output.add_stream_from_template(video)
                if output is not None:
                    packet.stream = output.streams[0]
                    output.mux(packet)
                    complained = False
            except (av.FFmpegError, OSError) as error:
                if not complained:
                    log.warning("The video cannot be sent: %s. Trying again.", error.strerror)
                _close(output)
                output, complained = None, True
            yield
    finally:
        _close(output)


def _close(output: Any) -> None:
    if output is not None:
        with suppress(av.FFmpegError, OSError):
            output.close()

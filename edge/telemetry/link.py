"""The live MAVLink connection. It sends heartbeats, requests for message rates and a status line, and nothing else."""

import logging
import time
from collections import Counter
from contextlib import closing
from threading import Condition, Event, Thread
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from treescout.edge.config import Config
from treescout.edge.telemetry.autopilot import Autopilot

log = logging.getLogger(__name__)

POLL_S, HEARTBEAT_S, REQUEST_S, RETRY_S = 0.1, 1.0, 5.0, 1.0
FIRST_REQUEST_S = 2.0
SILENT_S = 3.0  # before the connection is made afresh
KEEP_S = 600.0  # of the track, for stills that reach the folder late
READ_BYTES = 4096
SLOW_RATES_HZ = {"GPS_RAW_INT": 1.0, "SYSTEM_TIME": 0.5}
GIMBAL_RATE_HZ = 5.0
STATUS_BYTES = 50


class Link:
    """Keeps a track up to date on a thread of its own, by `time.monotonic`, and reconnects for ever."""

    def __init__(self, config: Config) -> None:
        self._settings, self._autopilot = config.mavlink, Autopilot(config)
        self.track = self._autopilot.track
        self.status_line = ""
        self._stale_s = config.stale_pose_s
        self._heard_s = -SILENT_S
        self._news, self._closed = Condition(), Event()
        self._thread = Thread(target=self._keep_connected, name="treescout-mavlink", daemon=True)

    def __enter__(self) -> "Link":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._thread.join(RETRY_S)

    @property
    def connected(self) -> bool:
        return time.monotonic() - self._heard_s < SILENT_S

    def wait_for(self, time_s: float) -> None:
        """Wait for the samples that follow a moment, for as long as they could still be of use."""
        with self._news:
            self._news.wait_for(lambda: self.track.reaches(time_s), time_s + self._stale_s - time.monotonic())

    def _keep_connected(self) -> None:
        endpoint, complaint = str(self._settings.endpoint), ""
        while not self._closed.is_set():
            try:
                with closing(_open(endpoint, self._settings.baud)) as port:
                    self._converse(port)
                fault = "it is silent"
            except OSError as error:
                fault = str(error)
            if fault != complaint and not self._closed.is_set():
                log.warning("No MAVLink on %s: %s. Trying again.", endpoint, fault)
                complaint = fault
            self._closed.wait(POLL_S if fault == "it is silent" else RETRY_S)

    def _converse(self, port: Any) -> None:
        """Until the port has been silent for too long."""
        # As a part of the aircraft, never as a ground station, whose heartbeat would hold off a failsafe.
        mav = mavlink.MAVLink(port, self._settings.system_id or 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        mav.robust_parsing = True
        counts: Counter[str] = Counter()
        opened_s = now_s = beat_s = counted_s = status_s = time.monotonic()
        request_s = opened_s + FIRST_REQUEST_S
        while not self._closed.is_set() and now_s - max(self._heard_s, opened_s) < SILENT_S:
            counts.update(self._receive(port, mav))
            now_s, address = time.monotonic(), self._autopilot.address
            mav.srcSystem = address[0] if address else mav.srcSystem
            if now_s >= beat_s:
                kind, state = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_STATE_ACTIVE
                mav.heartbeat_send(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, state)
                beat_s = now_s + HEARTBEAT_S
            if not counts:  # rates are measured from the first message on
                counted_s, request_s = now_s, max(request_s, now_s + FIRST_REQUEST_S)
            if address and now_s >= request_s:
                self._request_rates(mav, address, {kind: n / (now_s - counted_s) for kind, n in counts.items()})
                counts, counted_s, request_s = Counter(), now_s, now_s + REQUEST_S
                for series in (self.track.positions, self.track.airframe, self.track.gimbal):
                    series.forget_before(now_s - KEEP_S)
            if self._settings.status_every_s and self.status_line and now_s >= status_s:
                mav.statustext_send(mavlink.MAV_SEVERITY_INFO, self.status_line.encode()[:STATUS_BYTES])
                status_s = now_s + self._settings.status_every_s

    def _receive(self, port: Any, mav: Any) -> list[str]:
        """The kinds of message that came."""
        if not port.select(POLL_S):
            return []
        data, arrival_s = port.recv(READ_BYTES), time.monotonic()
        if not data and isinstance(port, mavutil.mavtcp):
            raise ConnectionError("the other end closed the connection")
        messages = [each for each in mav.parse_buffer(data or b"") or () if each.get_type() != "BAD_DATA"]
        with self._news:
            for message in messages:
                self._autopilot.hear(message, arrival_s)
                self._heard_s = arrival_s
            self._news.notify_all()
        return [message.get_type() for message in messages]

    def _request_rates(self, mav: Any, address: tuple[int, int], heard_hz: dict[str, float]) -> None:
        """Ask for what comes too seldom. An autopilot forgets when it restarts, so this is repeated."""
        rate_hz = self._settings.rate_hz
        rates_hz = {"GLOBAL_POSITION_INT": rate_hz, "ATTITUDE": rate_hz, **SLOW_RATES_HZ}
        rates_hz["GIMBAL_DEVICE_ATTITUDE_STATUS"] = min(GIMBAL_RATE_HZ, rate_hz)
        for kind, rate_hz in rates_hz.items():
            if heard_hz.get(kind, 0) < rate_hz / 2:
                request = getattr(mavlink, f"MAVLINK_MSG_ID_{kind}"), 1e6 / rate_hz, 0, 0, 0, 0, 0
                mav.command_long_send(*address, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0, *request)


def _open(endpoint: str, baud: int) -> Any:
    # `mavlink_connection` would also read a log, or run a program, if the name were that of a file.
    scheme, _, address = endpoint.partition(":")
    if scheme == "tcp":
        return mavutil.mavtcp(address, retries=1)
    if scheme.startswith("udp"):
        return mavutil.mavudp(address, input=scheme != "udpout")
    return mavutil.mavserial(endpoint, baud)

import os
import socket
import time
from contextlib import suppress

import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.bench import wait_until
from treescout.edge.config import Config
from treescout.edge.telemetry.link import Link


def converse(link, read, write):
    """Play an autopilot of system 7 that speaks MAVLink 1, until it is asked for a rate."""
    autopilot, heard, before = mavlink.MAVLink(None, 7, 1), [], len(link.track.positions)
    autopilot.robust_parsing = True
    while not (requests := [each for each in heard if each.get_type() == "COMMAND_LONG"]):
        heard += autopilot.parse_buffer(read()) or []
        boot_ms = int(1e3 * time.monotonic()) % (1 << 32)
        position = mavlink.MAVLink_global_position_int_message(boot_ms, 450_000_000, 90_000_000, 0, 0, 0, 0, 0, 0)
        write(b"noise" + position.pack(autopilot, force_mavlink1=True))
    wait_until(lambda: len(link.track.positions) > before)
    request = requests[0]
    assert (request.target_system, request.get_srcSystem(), request.get_srcComponent()) == (7, 7, 191)
    assert (request.param1, request.param2) == (mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT, 100_000)
    assert link.connected


def linked(endpoint):
    return Link(Config(mavlink={"endpoint": endpoint}))


def test_tcp_connects_again():
    with socket.create_server(("127.0.0.1", 0)) as server, linked(f"tcp:127.0.0.1:{server.getsockname()[1]}") as link:
        server.settimeout(30)
        for _ in range(2):
            with server.accept()[0] as connection:
                converse(link, lambda: connection.recv(4096), connection.sendall)


def test_udpout_speaks_first():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as aircraft:
        aircraft.bind(("127.0.0.1", 0))
        aircraft.settimeout(30)
        with linked(f"udpout:127.0.0.1:{aircraft.getsockname()[1]}") as link:
            aircraft.connect(aircraft.recvfrom(4096)[1])
            converse(link, lambda: aircraft.recv(4096), aircraft.send)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_serial_port():
    far, near = os.openpty()
    with linked(os.ttyname(near)) as link:
        converse(link, lambda: os.read(far, 4096), lambda data: os.write(far, data))
    os.close(far)
    os.close(near)


def test_what_comes_often_enough_is_not_asked_for():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as aircraft:
        aircraft.bind(("127.0.0.1", 0))
        aircraft.settimeout(30)
        autopilot, asked = mavlink.MAVLink(None, 1, 1), set()
        with linked(f"udpout:127.0.0.1:{aircraft.getsockname()[1]}"):
            aircraft.connect(aircraft.recvfrom(4096)[1])
            aircraft.settimeout(0.02)
            while mavlink.MAVLINK_MSG_ID_ATTITUDE not in asked:
                aircraft.send(mavlink.MAVLink_global_position_int_message(*[0] * 9).pack(autopilot))
                with suppress(TimeoutError):
                    asked |= {getattr(each, "param1", None) for each in autopilot.parse_buffer(aircraft.recv(4096))}
    assert mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT not in asked

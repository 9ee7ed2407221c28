"""A test bench on loopback: a real RTSP server, a radio that can be switched off, and the command as a process."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from threading import Thread

import pytest

TREESCOUT = ("-c", "from treescout.cli.main import main; main()")
OTHER_PROTOCOLS = ("RTMP", "HLS", "WEBRTC", "SRT", "MOQ")


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, patience_s=90):
    """The condition's first true value."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def status(out):
    with suppress(FileNotFoundError):
        return json.loads((out / "status.json").read_text())
    return {}


@contextmanager
def running(*arguments, python=sys.executable, **options):
    process = subprocess.Popen([python, *TREESCOUT, *map(str, arguments)], text=True, **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


class RtspServer:
    def __init__(self, folder):
        self._program = shutil.which("mediamtx") or pytest.skip("needs mediamtx on PATH")
        self._folder, self._port = folder, free_port(socket.SOCK_STREAM)
        self.url = f"rtsp://127.0.0.1:{self._port}/camera"
        settings = {"rtspAddress": f"127.0.0.1:{self._port}", "rtspTransports": ["tcp"], "paths": {"camera": {}}}
        (folder / "mediamtx.yml").write_text(json.dumps(settings))

    def __enter__(self):
        quiet = {f"MTX_{protocol}": "no" for protocol in OTHER_PROTOCOLS}
        self._process = subprocess.Popen(
            [self._program, "mediamtx.yml"], cwd=self._folder, env=os.environ | quiet, stdout=subprocess.DEVNULL
        )
        wait_until(self._listening, 20)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


class Radio:
    """Carries UDP from an aircraft to TreeScout while it is on, and keeps what TreeScout sends back."""

    def __init__(self):
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(0.1)
        self._far_end = ("127.0.0.1", free_port())
        self.aircraft = f"udpout:127.0.0.1:{self._socket.getsockname()[1]}"
        self.endpoint = f"udpin:127.0.0.1:{self._far_end[1]}"
        self.on, self.sent_back, self._open = True, bytearray(), True
        self._thread = Thread(target=self._carry)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._open = False
        self._thread.join()
        self._socket.close()

    def _carry(self):
        while self._open:
            with suppress(OSError):
                data, sender = self._socket.recvfrom(4096)
                if sender == self._far_end:
                    self.sent_back += data
                elif self.on:
                    self._socket.sendto(data, self._far_end)

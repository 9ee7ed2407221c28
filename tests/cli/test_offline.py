"""No command touches the network. System calls are watched, since native libraries report usage too."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.rasters import write_geotiff
from tests.training_data import write_training_data

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

SENDING = "connect,sendto,sendmsg,sendmmsg"
TREESCOUT = ("-c", "from treescout.cli.main import main; main()")


def network_calls(folder, *arguments):
    """Run Python as a new user would, and return its attempts to reach an address, all of which are refused."""
    log = folder / "strace.log"
    watch = ["strace", "-f", "--seccomp-bpf", "-o", log, f"--trace={SENDING}", f"--inject={SENDING}:error=ENETUNREACH"]
    # No CI variable and no opt-out of this process's: the libraries would keep quiet by themselves.
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    done = subprocess.run(
        [*watch, sys.executable, *arguments], env=environment, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [line for line in log.read_text().splitlines() if "AF_INET" in line]


def test_the_watch_sees_a_connection(tmp_path):
    script = "import socket as s; own = s.create_server(('127.0.0.1', 0)); s.socket().connect_ex(own.getsockname())"
    assert len(network_calls(tmp_path, "-c", script)) == 1


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "run ortho.tif --out map --engine onnxruntime",
        "calibrate {flight}/images --out bundle --ranges max",
    ],
)
def test_flight_commands(tmp_path, flight, park, command):
    write_geotiff(tmp_path / "ortho.tif", park.orthophoto())
    assert network_calls(tmp_path, *TREESCOUT, *(word.format(flight=flight) for word in command.split())) == []


def test_training_and_export(tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    write_training_data(tmp_path)
    assert network_calls(tmp_path, *TREESCOUT, "train", "treespecvit.yaml", "--out", "trained") == []
    assert network_calls(tmp_path, *TREESCOUT, "export", "trained", "--out", "bundle") == []

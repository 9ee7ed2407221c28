"""deploy/install, with a `sudo` that notes what it is asked and changes nothing."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"
SUDO = '#!/bin/sh\necho "$*" >> "$0.log"\n[ "$1" != tee ] || cat > "$0.unit"\n'

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or shutil.which("nvidia-smi"), reason="needs Linux, and no GPU to build engines for"
)


def install(folder, *arguments):
    (folder / "sudo").write_text(SUDO)
    (folder / "sudo").chmod(0o755)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [DEPLOY / "install", *arguments]
    return subprocess.run(command, env=os.environ | {"PATH": path}, cwd=folder, capture_output=True, text=True)


def test_the_unit_runs_the_bundle_that_was_given(tmp_path, bundle):
    model = shutil.copytree(bundle.folder, tmp_path / "oaks & 100% limes")
    config = "source: rtsp://127.0.0.1/main\ncamera: {field_of_view_deg: 70}\nmavlink: {endpoint: 'udpin:127.0.0.1:1'}"
    (tmp_path / "my.yaml").write_text(config)
    done = install(tmp_path, "my.yaml", model.name)
    assert done.returncode == 0, done.stdout + done.stderr
    copied, _, *started = (tmp_path / "sudo.log").read_text().splitlines()
    assert copied.endswith("--mode=600 --backup=numbered my.yaml /etc/treescout.yaml")
    assert started == [f"systemctl {each}" for each in ("daemon-reload", "enable treescout", "restart treescout")]
    unit = dict(line.split("=", 1) for line in (tmp_path / "sudo.unit").read_text().splitlines() if "=" in line)
    program, *_, bundle_given = shlex.split(unit["ExecStart"].replace("%%", "%"))
    assert (Path(program).name, Path(bundle_given)) == ("treescout", model)
    assert "@" not in unit["User"]


def test_a_bad_config_installs_nothing(tmp_path):
    (tmp_path / "my.yaml").write_text("camera: {feild_of_view_deg: 70}")
    done = install(tmp_path, "my.yaml")
    assert done.returncode
    assert "feild_of_view_deg" in done.stdout + done.stderr
    assert not (tmp_path / "sudo.log").exists()

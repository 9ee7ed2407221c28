import re
import subprocess
import sys

import pytest

from tests.archives import Wood, survey
from treescout.workflows import sync


def treescout(folder, *arguments, blocked=("timm", "transformers")):
    """Run the command as an install without these libraries would."""
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from treescout.cli.main import main; main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], cwd=folder, capture_output=True, text=True)


def test_help_loads_no_heavy_library(tmp_path):
    done = treescout(tmp_path, "run", "--help", blocked=("numpy", "cv2"))
    assert done.returncode == 0
    assert "--buffer-only" in done.stdout


def test_a_flight_on_board_loads_nothing_of_the_pages(tmp_path, flight):
    command = "run", flight / "images/DJI_0001.JPG", "--out", "map", "--buffer-only"
    assert treescout(tmp_path, *command, blocked=("jinja2", "flask", "statsmodels", "pyogrio")).returncode == 0


def test_looking_into_an_archive_loads_no_heavy_library(tmp_path):
    sync(survey(tmp_path, Wood.grown(50)), tmp_path / "a.gpkg")
    heavy = ("cv2", "scipy", "pyogrio", "rasterio", "statsmodels")
    assert treescout(tmp_path, "archive", "summary", "a.gpkg", blocked=heavy).returncode == 0


def test_the_demo_tells_the_whole_story_says_that_it_is_simulated_and_can_be_repeated(tmp_path):
    first, again = treescout(tmp_path, "demo"), treescout(tmp_path, "demo")
    assert (first.returncode, again.returncode) == (0, 0)
    assert "simulated" in first.stdout
    assert again.stdout == first.stdout
    named, right = map(int, re.search(r"names (\d+) of the others, (\d+) rightly", first.stdout).groups())
    assert right >= max(30, 0.9 * named)
    assert b"copper beech" in (tmp_path / "treescout-demo/report.html").read_bytes()
    assert b"persons/min" in (tmp_path / "treescout-demo/coupling/coupling.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere --out map", "nowhere does not exist"),
        ("run . --out map", "found no .jpg"),
        ("run . --out map --model .", "not a model bundle"),
        ("run . --out map --config none.yaml", "cannot read none.yaml"),
        ("run . --out map --precision int4", "int4"),
        ("couple . --out shade", "there is no archive at trees.gpkg"),
        ("train recipe.yaml --out trained", "install the `train` extra"),
    ],
)
def test_bad_input_is_one_message_and_status_2(tmp_path, arguments, message):
    done = treescout(tmp_path, *arguments.split())
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr

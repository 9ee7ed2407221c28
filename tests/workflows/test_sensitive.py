import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.training_data import write_species_folders
from treescout.calibration.statistics.table import NAMES
from treescout.workflows import classify, sensitivity, teach

pytest.importorskip("torch", reason="needs the train extra")

ODD = "=<script>$\\frac"


def test_from_crops_to_a_report_and_a_second_opinion(tmp_path):
    counts = write_species_folders(tmp_path / "crops", range(2), trees=12)
    (tmp_path / "crops/oak").rename(tmp_path / "crops" / ODD)
    result = sensitivity(tmp_path / "crops", tmp_path / "out")
    assert result.svm.test["f1"] > 0.7
    assert json.loads((tmp_path / "out/sensitivity.json").read_text())["species"][ODD]["features"]

    header, *rows = csv.reader((tmp_path / "out/features.csv").read_text("utf-8-sig").splitlines())
    assert (header, len(rows)) == (["file", "species", *NAMES], counts.total())
    assert rows[0][:2] == [f"'{ODD}/1.jpg", f"'{ODD}"]
    assert np.isfinite(np.array([row[2:] for row in rows], float)).all()
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "=&lt;script&gt;" in page
    assert not re.search(r"<script|https?:", page)

    script = "import sys; sys.modules['torch'] = None; from treescout.cli.main import main; main()"
    command = ["classify", "crops", "--out", "names.csv", "--model", "out/bundle"]
    subprocess.run([sys.executable, "-c", script, *command], cwd=tmp_path, check=True)
    opinions = [row["second_opinion"] for row in csv.DictReader((tmp_path / "names.csv").read_text().splitlines())]
    assert opinions.count("agrees") > 0.6 * len(opinions)

    teach(tmp_path / "crops", tmp_path / "again", model=tmp_path / "out/bundle")
    assert "second_opinion" not in classify(tmp_path / "crops/lime", model=tmp_path / "again")[0]

"""How often the coupling's intervals hold, and how long a million trees take."""

import resource
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import shapely

from benchmarks.large_archives import SIDE_M, multiply
from tests.archives import Wood, survey
from tests.campuses import campus, table_8, write_features
from tests.rasters import read_layer
from treescout.archive.coupling import models
from treescout.workflows import sync

CAMPUSES = 200
COUPLE = """
from treescout.workflows import couple
couple("archive.gpkg", "out", activity="activity.yaml")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def fits_of(model, sample):
    quantiles = {f"{tau:g}": partial(models.fit_quantile, tau=tau) for tau in models.QUANTILES}
    others = {"log_linear": models.fit_log_linear, "exponential_decay": models.fit_decay, "loess": models.fit_loess}
    chosen = quantiles if model == "quantile" else {model: others[model]} if model else others | quantiles
    return {name: fit(sample) for name, fit in chosen.items()}


@pytest.mark.usefixtures("timed")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ["log_linear", "exponential_decay", "quantile", "loess", None])
def test_intervals_hold(benchmark, model):
    """With no coupling, an interval holds if it has no change in it."""

    def shares():
        held = defaultdict(list)
        for seed in range(2000, 2000 + CAMPUSES):
            sample, truth = campus(model, seed)
            for name, fit in fits_of(model, sample).items():
                found = (fit.coefficients or {}) | {"change": fit.change}
                for key, value in truth.get(name, truth).items():
                    held[name, key].append(bool(found.get(key)) and found[key].low < value < found[key].high)
                if not model:
                    held[name, "none"].append(not (fit.change and fit.change.sign))
            if not model:
                held["correlation", "none"].append(not models.correlate(sample).sign)
                usual = abs(np.corrcoef(sample.cover, sample.activity)[0, 1]) < 1.96 / np.sqrt(len(sample.cover))
                held["independent cells", "none"].append(usual)
        return {key: float(np.mean(each)) for key, each in held.items()}

    found = benchmark.pedantic(shares)
    print(found)
    assert min(share for (name, _), share in found.items() if name != "independent cells") >= 0.9


@pytest.mark.usefixtures("timed")
def test_a_million_trees(benchmark, tmp_path):
    """Crowns of up to 15 m, 12.5 m apart, so that many overlap; a road every 200 m, and 20,000 buildings."""
    wood, archive, rng, side_m = Wood.grown(SIDE_M), tmp_path / "archive.gpkg", np.random.default_rng(0), 14 * SIDE_M
    sync(survey(tmp_path / "flight", replace(wood, radius_m=rng.uniform(1.5, 7.5, len(wood)))), archive)
    count = multiply(archive)
    roads = [shapely.LineString([(0, at), (side_m, at)]) for at in range(100, side_m, 200)]
    roads += [shapely.LineString([(at, 0), (at, side_m)]) for at in range(100, side_m, 200)]
    write_features(tmp_path / "roads.gpkg", roads, kind=rng.choice(["main", "side"], len(roads)).tolist())
    write_features(
        tmp_path / "halls.gpkg", shapely.buffer(shapely.points(rng.uniform(0, side_m, (20_000, 2))), 10, quad_segs=1)
    )
    write_features(tmp_path / "lakes.gpkg", shapely.buffer(shapely.points(rng.uniform(0, side_m, (50, 2))), 80))
    (tmp_path / "counts.csv").write_text(table_8(), encoding="utf-8")
    (tmp_path / "activity.yaml").write_text(
        "roads: {file: roads.gpkg, class_column: kind, classes: {main: 1, side: 0.5}}\n"
        "functions: halls.gpkg\nwater: lakes.gpkg\ncounts: counts.csv\n"
    )

    command = [sys.executable, "-c", COUPLE]
    started_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = benchmark.pedantic(subprocess.run, (command,), {"cwd": tmp_path, "capture_output": True, "check": True})
    took_s, after = time.perf_counter() - started_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s, peak_mb = sum(after[:2]) - sum(before[:2]), int(done.stdout.split()[-1]) / 1024
    cells = len(read_layer(tmp_path / "out", "grid", "grid.gpkg")["activity"])
    print(f"{count} trees, {cells} cells: {took_s:.1f} s, {cpu_s:.1f} CPU s, {peak_mb:.0f} MB")
    assert count >= 1_000_000
    assert took_s < 60
    assert peak_mb < 2000

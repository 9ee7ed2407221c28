"""Accuracy through `run`, on plots that no training or tuning has seen. Run with -s to see the figures."""

import csv
import json
from collections import Counter, defaultdict

import numpy as np
import pytest
import shapely

from tests.rasters import NORTH_M, WEST_M, read_layer, write_geotiff
from treescout.calibration.head import fit_head, macro_f1
from treescout.edge.engines.selection import open_engine
from treescout.edge.images import read_image, resize
from treescout.edge.matching import Tally, tally_matches
from treescout.workflows import run

PLOT_SPACING_M = 200


@pytest.fixture(scope="module")
def neon(data, tmp_path_factory):
    """The benchmark's plots as a folder of GeoTIFFs, and each plot's site, extent and labelled boxes."""
    source, folder = data / "crowns/neon-benchmark", tmp_path_factory.mktemp("neon")
    coco = json.loads((source / "annotations.json").read_text())
    plots = []
    for number, entry in enumerate(coco["images"]):
        west, gsd = WEST_M + number * PLOT_SPACING_M, entry["gsd_m"]
        write_geotiff(folder / f"{number}.tif", read_image(source / "images" / entry["file_name"]), gsd, west)
        x, y, w, h = gsd * np.array([each["bbox"] for each in coco["annotations"] if each["image_id"] == entry["id"]]).T
        plots.append((entry["site"], west, shapely.box(west + x, NORTH_M - y - h, west + x + w, NORTH_M - y)))
    return folder, plots


def score(neon, out, precision):
    folder, plots = neon
    run(folder, out, precision=precision)
    found = shapely.envelope(read_layer(out)["geometry"])
    sites = defaultdict(Tally)
    for site, west, expected in plots:
        here = np.abs(shapely.bounds(found)[:, 0] - west) < PLOT_SPACING_M / 2
        sites[site] += tally_matches(found[here], expected, 0.4)
    sites["pooled"] = sum(sites.values(), Tally())
    for site, tally in sites.items():
        print(f"{precision} {site}: precision {tally.precision:.3f}, recall {tally.recall:.3f}, F1 {tally.f1:.3f}")
    assert sites["pooled"].found == len(found)
    return sites["pooled"].f1


def test_neon_benchmark(neon, tmp_path):
    fp32, int8 = (score(neon, tmp_path / precision, precision) for precision in ("fp32", "int8"))
    assert int8 >= 0.45
    assert int8 >= fp32 - 0.01


def test_int8_keeps_the_species_apart(data, bundle):
    """The eight main IDTReeS species, with heads fitted to FP32 embeddings on five grouped folds."""
    table = data / "species/idtrees/crops.csv"
    rows = list(csv.DictReader(table.read_text().splitlines()))
    counts = Counter(row["taxon_id"] for row in rows)
    rows = [row for row in rows if counts[row["taxon_id"]] >= 40]
    side = bundle.manifest.treespecvit.input_px
    crops = np.array([resize(read_image(table.parent / row["file"]), side, side) for row in rows])
    truth, groups = (np.unique([row[key] for row in rows], return_inverse=True)[1] for key in ("taxon_id", "group"))
    embeddings = {}
    for precision in ("fp32", "int8"):
        with open_engine(bundle, precision=precision) as engine:
            embeddings[precision] = engine.embed(crops)

    guesses = {precision: np.empty_like(truth) for precision in embeddings}
    for held_out in (groups % 5 == fold for fold in range(5)):
        head = fit_head(embeddings["fp32"][~held_out], truth[~held_out].astype(str), groups[~held_out])
        for precision, each in embeddings.items():
            guesses[precision][held_out] = (each[held_out] @ head.weights.T + head.bias).argmax(axis=1)
    fp32, int8 = (macro_f1(truth, each) for each in guesses.values())
    print(f"macro-F1 on {len(truth)} crops: fp32 {fp32:.3f}, int8 {int8:.3f}")
    assert int8 >= fp32 - 0.01

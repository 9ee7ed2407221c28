"""Accuracy through `run`, on plots that no training or tuning has seen. Run with -s to see the figures."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import shapely

from tests.rasters import NORTH_M, WEST_M, read_layer, write_geotiff
from treescout.edge.documents import read_document
from treescout.model.finder.coco import read_coco
from treescout.model.finder.scoring import Score, score_image
from treescout.model.finder.sets import split_set
from treescout.model.recipes import FinderRecipe
from treescout.workflows import run

PLOT_SPACING_M = 200
RECIPE = Path(__file__).parents[1] / "recipes/finder.yaml"


@pytest.fixture(scope="module")
def neon(data):
    return read_coco(data / "crowns/neon-benchmark")


def held_out_sheets(data):
    recipe = read_document(RECIPE, FinderRecipe)
    (bonn,) = (entry for entry in recipe.data if entry.path.name == "bonn-urban")
    return split_set(bonn.model_copy(update={"labels": None}), data, recipe.gsd_m)[1]


def through_run(plots, folder, **options):
    """Map the plots as a row of GeoTIFFs, and return the pooled figures."""
    wests_m = WEST_M + PLOT_SPACING_M * np.arange(len(plots))
    for number, (plot, west_m) in enumerate(zip(plots, wests_m, strict=True)):
        write_geotiff(folder / f"in/{number}.tif", plot.image, plot.gsd_m, west_m)
    run(folder / "in", folder / "out", **options)
    found_m, sites = read_layer(folder / "out")["geometry"], defaultdict(Score)
    for plot, west_m in zip(plots, wests_m, strict=True):
        here_m = found_m[np.abs(shapely.bounds(found_m)[:, 0] - west_m) < PLOT_SPACING_M / 2]
        here_px = shapely.polygons(
            [(shapely.get_coordinates(each) - (west_m, NORTH_M)) / (plot.gsd_m, -plot.gsd_m) for each in here_m]
            or np.empty((0, 4, 2))
        )
        sites[plot.site] += score_image(plot, here_px)
    sites["pooled"] = sum(sites.values(), Score())
    for site, score in sites.items():
        print(options, site, score.figures())
    assert sites["pooled"].boxes.found == len(found_m)
    return sites["pooled"].figures()


def test_the_scorer_gives_deepforest_its_known_figures(neon, data):
    boxes = defaultdict(list)
    for row in csv.DictReader(
        (data / "crowns/neon-benchmark/deepforest_reference_predictions.csv").read_text().splitlines()
    ):
        boxes[row["plot_name"]].append(shapely.box(*(float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax"))))
    figures = sum(
        (score_image(plot, np.array(boxes[Path(plot.name).stem], object)) for plot in neon), Score()
    ).figures()
    # DeepForest pairs boxes by their shared area, which loses one of the 1,181 matches that can be made.
    assert (figures["box_precision"], figures["box_recall"]) == pytest.approx((0.672, 0.756), abs=0.0015)


def test_neon_benchmark(neon, tmp_path):
    fp32, int8 = (through_run(neon, tmp_path / each, precision=each)["box_f1"] for each in ("fp32", "int8"))
    assert int8 >= 0.56
    assert int8 >= fp32 - 0.01


def test_bonn_sheets_kept_out_of_training(data, tmp_path):
    figures = through_run(held_out_sheets(data), tmp_path, precision="int8")
    assert figures["outline_f1"] >= 0.6
    assert abs(figures["area_bias"]) < 0.1

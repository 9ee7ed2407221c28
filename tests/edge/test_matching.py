import csv
import json

import numpy as np
import pytest
import shapely

from treescout.edge.matching import Tally, tally_matches


def test_matches_are_one_to_one():
    box = shapely.box(0, 0, 10, 10)
    tally = tally_matches(np.array([box, box, shapely.box(8, 8, 20, 20)]), np.array([box]), 0.4)
    assert (tally.precision, tally.recall, tally.f1) == pytest.approx((1 / 3, 1, 0.5))


def test_scores_deepforest_as_published(data):
    folder = data / "crowns/neon-benchmark"
    coco = json.loads((folder / "annotations.json").read_text())
    rows = list(csv.DictReader((folder / "deepforest_reference_predictions.csv").read_text().splitlines()))
    total = Tally()
    for image in coco["images"]:
        sides = [
            [row[side] for side in ("xmin", "ymin", "xmax", "ymax")]
            for row in rows
            if f"{row['plot_name']}.jpg" == image["file_name"]
        ]
        x, y, w, h = np.array([each["bbox"] for each in coco["annotations"] if each["image_id"] == image["id"]]).T
        found = shapely.box(*np.array(sides, float).reshape(-1, 4).T)
        total += tally_matches(found, shapely.box(x, y, x + w, y + h), 0.4)
    assert (total.precision, total.recall) == pytest.approx((0.672, 0.756), abs=0.002)

from dataclasses import replace

import numpy as np
import pytest
import shapely

from treescout.edge.matching import Tally
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.scoring import f1_if_complete, score_image

CROWNS = shapely.buffer(shapely.points([(30, 30), (100, 30), (170, 30)]), 20)
LABELLED = LabelledImage("", np.zeros((200, 200, 3), np.uint8), 0.1, CROWNS, np.ones(3, bool))
FOUND = shapely.buffer(shapely.points([(100, 150), (100, 30), (30, 30), (31, 30)]), 22)


def test_each_label_is_matched_once():
    figures = score_image(LABELLED, FOUND).figures()
    assert (figures["box_precision"], figures["box_recall"], figures["outline_f1"]) == (0.5, 0.667, 0.571)
    assert figures["area_bias"] == figures["area_median_error"] == pytest.approx(0.21)


def test_finding_unlabelled_crowns_is_no_fault_in_a_partly_labelled_set():
    assert f1_if_complete(Tally(matched=40, found=80, expected=40), labelled=0.5) == 1
    assert f1_if_complete(Tally(30, 80, 40), labelled=1) == Tally(30, 80, 40).f1


def test_boxes_give_no_outline_figures():
    figures = score_image(replace(LABELLED, outlined=np.zeros(3, bool)), FOUND).figures()
    assert list(figures) == ["labelled", "found", "box_precision", "box_recall", "box_f1"]


def test_a_crown_outside_the_labelled_area_is_neither_false_nor_missed():
    score = score_image(replace(LABELLED, area_px=shapely.box(60, 0, 140, 100)), FOUND)
    assert score.boxes.f1 == score.outlines.f1 == 1

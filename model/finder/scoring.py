"""Scoring found crowns against labelled ones."""

from dataclasses import dataclass, field

import numpy as np
import shapely

from treescout.edge.matching import Tally, match_crowns, tally_matches
from treescout.model.finder.labels import LabelledImage

BOX_IOU = 0.4
OUTLINE_IOU = 0.5


@dataclass(frozen=True)
class Score:
    """Counts that add up over images. Outlines and areas count only in images whose crowns are all outlined."""

    boxes: Tally = field(default_factory=Tally)
    outlines: Tally = field(default_factory=Tally)
    areas_m2: tuple[tuple[float, float], ...] = ()  # found and labelled, for each matched outline

    def __add__(self, other: "Score") -> "Score":
        return Score(self.boxes + other.boxes, self.outlines + other.outlines, self.areas_m2 + other.areas_m2)

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {"labelled": self.boxes.expected, "found": self.boxes.found}
        for kind, tally in (("box", self.boxes), ("outline", self.outlines))[: 1 + bool(self.outlines.expected)]:
            figures |= {f"{kind}_{name}": getattr(tally, name) for name in ("precision", "recall", "f1")}
        if self.areas_m2:
            found, labelled = np.transpose(self.areas_m2)
            figures["area_bias"] = float(found.sum() / labelled.sum() - 1)
            figures["area_median_bias"] = float(np.median(found / labelled - 1))
            figures["area_median_error"] = float(np.median(np.abs(found / labelled - 1)))
        return {name: round(value, 3) for name, value in figures.items()}


def answered(labelled: LabelledImage, found_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The found and the labelled crowns that count, which are those centred on the labelled part."""
    return found_px[labelled.answers_for(found_px)], labelled.crowns_px[labelled.answers_for(labelled.crowns_px)]


def tally_boxes(labelled: LabelledImage, found_px: np.ndarray) -> Tally:
    found, expected = answered(labelled, found_px)
    return tally_matches(shapely.envelope(found), shapely.envelope(expected), BOX_IOU)


def f1_if_complete(tally: Tally, labelled: float) -> float:
    """What F1 would be with every crown labelled, if only this share is and the others are found as often."""
    return 2 * min(tally.matched / labelled, tally.found) / max(tally.found + tally.expected / labelled, 1)


def score_image(labelled: LabelledImage, found_px: np.ndarray) -> Score:
    """`found_px` are polygons."""
    boxes = tally_boxes(labelled, found_px)
    if not labelled.outlined.all():
        return Score(boxes)
    found, expected = answered(labelled, found_px)
    ours, theirs = match_crowns(found, expected, OUTLINE_IOU)
    areas_m2 = shapely.area(np.column_stack([found[ours], expected[theirs]])) * labelled.gsd_m**2
    return Score(boxes, Tally(len(ours), len(found), len(expected)), tuple(map(tuple, areas_m2)))

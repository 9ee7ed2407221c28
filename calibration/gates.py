"""Whether a quantized graph follows FP32 closely enough. No labels are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from treescout.edge.matching import Tally, tally_matches
from treescout.edge.outlines import CELL_PX, decode_crowns

CROWN_IOU = 0.7

Outputs = Sequence[np.ndarray]


@dataclass(frozen=True)
class Criterion:
    name: str
    measure: Callable[[Outputs, Outputs], float]
    required: float  # on images not used to calibrate
    aim: float  # on the calibration images, with room to spare for others


def finder_criterion(threshold: float) -> Criterion:
    return Criterion(f"crown F1 against FP32 at IoU {CROWN_IOU}", partial(_crown_f1, threshold), 0.93, 0.965)


def _crown_f1(threshold: float, outputs: Outputs, expected: Outputs) -> float:
    def crowns(maps: np.ndarray) -> np.ndarray:
        height, width = np.multiply(maps.shape[2:], CELL_PX)
        return shapely.polygons(decode_crowns(maps[0], threshold, width, height).outlines_px)

    tallies = (tally_matches(crowns(a), crowns(b), CROWN_IOU) for a, b in zip(outputs, expected, strict=True))
    return sum(tallies, Tally()).f1


def _median_cosine(outputs: Outputs, expected: Outputs) -> float:
    first, second = np.concatenate(outputs), np.concatenate(expected)
    return float(
        np.median((first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1))
    )


EMBEDDING_CRITERION = Criterion("median cosine to FP32", _median_cosine, 0.99, 0.998)

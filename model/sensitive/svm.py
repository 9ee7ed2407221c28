"""How many of the ranked features an SVM needs, and its penalty and kernel width (section 4.3)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.svm import SVC

from treescout.calibration.scores import Confusion
from treescout.edge.progress import Progress
from treescout.edge.threads import cores

POWERS = np.arange(-5, 6)  # of two, for both settings
FINE_STEPS = np.arange(-5, 6) / 10  # the paper's step, taken only around the best of those
MAX_TUNING_TREES = 1000

Setting = tuple[int, float, float]  # the number of features, and the powers of C and gamma


@dataclass(frozen=True)
class Tuned:
    by_count: list[dict[str, float]]
    grid: np.ndarray  # macro-F1 for each power of C, and of gamma
    setting: Setting
    macro_f1: float


def tune(ranked: np.ndarray, truth: np.ndarray, fold: np.ndarray, progress: Progress) -> Tuned:
    """`ranked` holds standardised features, the best first. Everything is chosen by cross-validated macro-F1."""
    step = -(-len(truth) // MAX_TUNING_TREES)
    used = np.concatenate([np.flatnonzero(truth == each)[::step] for each in np.unique(truth)])
    ranked, truth, fold = ranked[used], truth[used], fold[used]

    def score(setting: Setting) -> Confusion:
        guess = np.empty_like(truth)
        for tested in (fold == each for each in np.unique(fold)):
            guess[tested] = predict(ranked[~tested], truth[~tested], ranked[tested], setting)
        return Confusion.of(truth, guess)

    def search(task: str, settings: list[Setting]) -> tuple[Setting, list[Confusion]]:
        scores = []
        with ThreadPoolExecutor(cores()) as pool:
            for each in pool.map(score, settings):
                scores.append(each)
                progress(task, len(scores), len(settings))
        return settings[int(np.argmax([each.macro_f1 for each in scores]))], scores

    counts = range(1, ranked.shape[1] + 1)
    (count, _, _), by_count = search("Counting features", [(each, 0, -np.log2(each)) for each in counts])
    (_, penalty, width), grid = search("Tuning the SVM", [(count, c, g) for c, g in product(POWERS.tolist(), repeat=2)])
    (_, penalty, _), _ = search("Refining C", [(count, each, width) for each in _around(penalty)])
    best, last = search("Refining gamma", [(count, penalty, each) for each in _around(width)])
    surface = np.reshape([each.macro_f1 for each in grid], (len(POWERS), -1))
    return Tuned([each.figures() for each in by_count], surface, best, max(each.macro_f1 for each in last))


def predict(taught: np.ndarray, truth: np.ndarray, asked: np.ndarray, setting: Setting) -> np.ndarray:
    count, penalty, width = setting
    if len(np.unique(truth)) < 2:  # all of another species can be in the group that is kept out
        return np.full(len(asked), truth[0])
    machine = SVC(C=2.0**penalty, gamma=2.0**width, class_weight="balanced")
    return machine.fit(taught[:, :count], truth).predict(asked[:, :count])


def _around(power: float) -> list[float]:
    return np.unique((power + FINE_STEPS).clip(POWERS[0], POWERS[-1])).tolist()

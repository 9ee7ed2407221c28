"""The whole method of the sensitive-features paper, from a table of features to each species' subset."""

from collections.abc import Sequence

import numpy as np

from treescout.calibration.examples import Examples
from treescout.calibration.one_class import REACH, OneClassModels
from treescout.calibration.scores import Confusion
from treescout.edge.documents import Record
from treescout.edge.errors import InputError
from treescout.edge.progress import Progress
from treescout.model.sensitive import ranking, svm
from treescout.model.sensitive.subsets import Figures, Subset, grow_subset, spread_of
from treescout.model.sensitive.svdd import joined

TEST_SHARE, FOLDS = 0.3, 5
MIN_CANDIDATES = 8


class Machine(Record):
    """The SVM."""

    by_count: list[Figures]
    powers: list[int]
    grid: list[list[float]]
    c: float
    gamma: float
    validation_f1: float
    test: Figures


class SpeciesResult(Record):
    trees: int
    places: dict[str, dict[str, int]]  # by feature, and then by measure
    features: list[str]
    by_count: list[Figures]
    repeats: list[Figures]
    test: Figures | None  # the mean of those; None if none of its trees could be kept for the test


class Sensitivity(Record):
    """What `sensitivity.json` holds. docs/sensitivity.md describes each key."""

    trees: int
    test_trees: int
    left_out: dict[str, int]
    ranking: dict[str, dict[str, int]]  # by feature, the best first, and then by method
    selected: list[str]
    svm: Machine
    species: dict[str, SpeciesResult]


def analyse(
    examples: Examples, features: np.ndarray, names: Sequence[str], progress: Progress
) -> tuple[Sensitivity, OneClassModels]:
    """`features` has a row for each tree."""
    order, species, truth = _in_own_order(examples, features)
    features, fold = features[order], _folds(truth, examples.group[order])
    learnt = fold >= 0

    if not len(kept := ranking.uncorrelated(features[learnt], truth[learnt])):
        raise InputError("all the pictures have the same statistics, so nothing sets a species apart")
    known = features[learnt][:, kept], truth[learnt]
    places = {
        "spearman": ranking.places(ranking.spearman(*known)),
        "mrmr": ranking.mrmr(*known),
        "relieff": ranking.places(ranking.relieff(*known)),
    }
    places["combined"] = ranking.combined(*places.values())
    ranked = kept[np.argsort(places["combined"], kind="stable")]

    middle, spread = np.median(features[learnt][:, ranked], axis=0), spread_of(features[learnt][:, ranked])
    scaled = ((features[:, ranked] - middle) / spread).clip(-REACH, REACH)
    tuned = svm.tune(scaled[learnt], truth[learnt], fold[learnt], progress)
    count, penalty, width = tuned.setting
    guess = svm.predict(scaled[learnt], truth[learnt], scaled[~learnt], tuned.setting)
    machine = Machine(
        by_count=tuned.by_count,
        powers=svm.POWERS.tolist(),
        grid=tuned.grid.round(3).tolist(),
        c=round(2.0**penalty, 4),
        gamma=round(2.0**width, 4),
        validation_f1=round(tuned.macro_f1, 3),
        test=Confusion.of(truth[~learnt], guess).figures(),
    )

    # An SVM can know its last species by elimination, and so do without the feature that describes it.
    subsets, candidates = [], ranked[: max(count, len(species), MIN_CANDIDATES)]
    for number in range(len(species)):
        subsets.append(grow_subset(features, candidates, truth, fold, number))
        progress("One-class models", number + 1, len(species))
    results = {
        name: _result(subset, candidates, names, truth == number, ~learnt)
        for number, (name, subset) in enumerate(zip(species, subsets, strict=True))
    }
    sensitivity = Sensitivity(
        trees=len(truth),
        test_trees=int((~learnt).sum()),
        left_out=examples.left_out,
        ranking=_table(places, [names[each] for each in kept]),
        selected=[names[each] for each in ranked[:count]],
        svm=machine,
        species=dict(sorted(results.items())),
    )
    return sensitivity, joined([each.model for each in subsets], species)


def tested_trees(examples: Examples, features: np.ndarray) -> np.ndarray:
    """Which trees `analyse` keeps for its test, so that another method can be scored on the same."""
    order, _, truth = _in_own_order(examples, features)
    return _folds(truth, examples.group[order])[np.argsort(order)] < 0


def _in_own_order(examples: Examples, features: np.ndarray) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Trees and species ordered by the features alone, so that no split or tie depends on what anything is called."""
    order = np.lexsort(features.T)
    species = list(dict.fromkeys(examples.species[order]))
    return order, species, np.array([species.index(each) for each in examples.species[order]])


def _folds(truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each tree's fold, or -1 if it is kept for the test. Every species has trees to learn from."""
    trees = Examples.of_views([f"{each:06}" for each in truth], range(len(truth)), groups.tolist())
    learnt = trees.split([1 - TEST_SHARE, TEST_SHARE]) == 0
    learnt |= np.isin(groups, groups[~np.isin(truth, truth[learnt])])
    fold = np.full(len(truth), -1)
    fold[learnt] = trees[learnt].split([1 / FOLDS] * FOLDS)
    if learnt.all() or any(len(np.unique(fold[learnt & (truth == each)])) < 2 for each in np.unique(truth)):
        raise InputError("each species needs trees in three groups or more, so that some can be kept out")
    return fold


def _result(
    subset: Subset, candidates: np.ndarray, names: Sequence[str], own: np.ndarray, tested: np.ndarray
) -> SpeciesResult:
    repeats = subset.repeats if (own & tested).any() else []
    means = {name: round(float(np.mean([each[name] for each in subset.repeats])), 3) for name in subset.repeats[0]}
    return SpeciesResult(
        trees=int(own.sum()),
        places=_table(subset.places, [names[each] for each in candidates]),
        features=[names[each] for each in subset.features],
        by_count=subset.by_count,
        repeats=repeats,
        test=means if repeats else None,
    )


def _table(places: dict[str, np.ndarray], names: list[str]) -> dict[str, dict[str, int]]:
    order = np.argsort(places["combined"], kind="stable")
    return {names[at]: {measure: int(each[at]) for measure, each in places.items()} for at in order}

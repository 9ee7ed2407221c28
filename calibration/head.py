"""Teaching a species head: its layer, and how far it may be believed, as measured on trees that were kept out."""

import math
from dataclasses import dataclass, replace

import numpy as np
from pyproj import Geod

from treescout.calibration.discriminant import Layer, fit_layers
from treescout.calibration.examples import Examples
from treescout.calibration.scores import Confusion, calibration_error
from treescout.edge.manifest import Credit, HeadCard, Region, TreeSpecViTCard
from treescout.edge.species import UNKNOWN, SpeciesHead, familiarity, likeness, softmax, unit
from treescout.edge.views import mean_of_views

FOLDS = 5
SHRINKAGES = (0.1, 0.3, 0.6, 0.85, 0.97)
TEMPERATURES = np.geomspace(0.02, 200, 41)  # as multiples of the logits' spread
LEAST_CHANCE = 1e-30  # a species that a fold lacks has none
MAX_EXEMPLARS = 64  # of one species
STRANGE_SHARE = 0.05  # of the known trees, which are less like the others than `min_likeness`
MIN_PRECISION = 0.85  # of each species, among the trees that are given its name
MIN_CONFIDENCE = 0.5
PROOF_SHARE, PROOF_TREES = 0.25, 20  # a species must be rightly named in this share of its trees, or in this many
PRIOR_TREES = 2  # the weight of the confidence itself, beside the trees on which its precision is measured
ENOUGH_TREES, GOOD_F1 = 10, 0.8
REGION_KM = 50.0


@dataclass(frozen=True)
class SpeciesScore:
    """Of the best guesses, on trees that were kept out."""

    species: str
    trees: int
    precision: float
    recall: float
    named: bool  # False if it is never sure enough to be more than a best guess
    needs_more: bool
    confused_with: str | None
    one_group: bool  # if so its group was split, which flatters it


@dataclass(frozen=True)
class Taught:
    head: SpeciesHead
    species: list[SpeciesScore]
    left_out: dict[str, int]  # species with too few trees, and how many they have
    macro_f1: float
    share_named: float
    precision_when_named: float | None


@dataclass(frozen=True)
class _Trial:
    """Trees that were kept out, as each shrinkage saw them."""

    truth: np.ndarray
    logits: np.ndarray  # shrinkages x trees x species
    likeness: np.ndarray


def teach_head(
    examples: Examples,
    embeddings: np.ndarray,
    backbone: TreeSpecViTCard,
    source: Credit,
    regions: list[Region] | None = None,
    held_out: np.ndarray | None = None,
) -> Taught:
    """`embeddings` are of all the views that were read.

    It is measured in folds, or on the trees `held_out` alone if the backbone has learnt from the others.
    """
    names, truth = examples.classes()
    views = embeddings[examples.view].astype(float)
    trees = mean_of_views(views, examples.owner, examples.quality, len(examples))
    weight = examples.quality / np.bincount(examples.owner, examples.quality)[examples.owner]
    known = np.array(names) != UNKNOWN

    def learn(taught: np.ndarray) -> tuple[list[Layer], np.ndarray]:
        seen = taught[examples.owner]
        layers = fit_layers(views[seen], truth[examples.owner[seen]], weight[seen], len(names), SHRINKAGES)
        return layers, _exemplars(trees[taught & known[truth]], truth[taught & known[truth]])

    lone = np.array([len(np.unique(examples.group[truth == each])) < 2 for each in range(len(names))])
    parts = []
    for tested in _folds(examples, lone[truth]) if held_out is None else [held_out]:
        layers, exemplars = learn(~tested)
        logits = np.array([trees[tested] @ weights.T + bias for weights, bias in layers])
        parts.append(_Trial(truth[tested], logits, likeness(trees[tested], exemplars)))
    trial = _Trial(
        np.concatenate([each.truth for each in parts]),
        np.concatenate([each.logits for each in parts], axis=1),
        np.concatenate([each.likeness for each in parts]),
    )

    shrinkage, temperature = _most_honest(trial)
    min_likeness = float(np.quantile(trial.likeness[known[trial.truth]], STRANGE_SHARE))
    probabilities = softmax(trial.logits[shrinkage] / temperature)
    guess = probabilities.argmax(axis=1)
    confidence, correct = probabilities.max(axis=1) * familiarity(trial.likeness, min_likeness), guess == trial.truth
    counts = np.bincount(trial.truth, minlength=len(names))
    # A threshold each, or one easy species would carry the wrong names of all the others.
    min_confidence = [
        _threshold(confidence[guess == number], correct[guess == number], counts[number]) if known[number] else 1.0
        for number in range(len(names))
    ]
    named, confusion = confidence > np.array(min_confidence)[guess], Confusion.of(trial.truth, guess, len(names))
    accuracy = {
        "macro-F1": confusion.macro_f1,
        "calibration error": calibration_error(confidence, correct),
        "share named": named[known[trial.truth]].mean(),
        **({"precision when named": correct[named].mean()} if named.any() else {}),
    }
    accuracy = {name: round(float(value), 3) for name, value in accuracy.items()}
    card = HeadCard(
        licence=backbone.licence,
        trained_on=[source],
        accuracy={f"held-out {name}": value for name, value in accuracy.items()},
        backbone_id=backbone.backbone_id,
        species=names,
        temperature=float(f"{temperature:.4g}"),
        min_confidence=min_confidence,
        min_likeness=round(min_likeness, 4),
        regions=regions or regions_around(examples.lonlat),
    )
    layers, exemplars = learn(np.ones(len(examples), bool))
    return Taught(
        SpeciesHead(card, *layers[shrinkage], exemplars),
        _scores(card, confusion, np.bincount(truth), lone),
        examples.left_out,
        accuracy["macro-F1"],
        accuracy["share named"],
        accuracy.get("precision when named"),
    )


def regions_around(lonlat: np.ndarray | None) -> list[Region]:
    """Circles that hold every place which is known, with half their radius to spare."""
    regions, left = [], np.empty((0, 2)) if lonlat is None else lonlat[np.isfinite(lonlat).all(axis=1)]
    while len(left):
        lon, lat = left[0].round(2).tolist()
        regions.append(Region(name=f"{lat}, {lon}", lat=lat, lon=lon, radius_km=REGION_KM))
        distances_m = Geod(ellps="WGS84").inv(*np.broadcast_to((lon, lat), left.shape).T, *left.T)[2]
        left = left[distances_m > 1000 * REGION_KM / 2]
    return regions


def _folds(examples: Examples, alone: np.ndarray) -> list[np.ndarray]:
    """The trees that are `alone` leave their groups, or their species would be missing from the trees taught."""
    group = np.where(alone, -1 - np.arange(len(alone)), examples.group)
    fold = replace(examples, group=group).split([1 / FOLDS] * FOLDS)
    return [fold == each for each in np.unique(fold)]


def _exemplars(trees: np.ndarray, truth: np.ndarray) -> np.ndarray:
    own = (trees[truth == each] for each in np.unique(truth))
    return unit(np.concatenate([each[:: math.ceil(len(each) / MAX_EXEMPLARS)] for each in own]))


def _most_honest(trial: _Trial) -> tuple[int, float]:
    """The shrinkage and temperature with the least log loss.

    As in Platt scaling the targets are softened, so that a few trees that are all right do not prove certainty.
    """
    trees, species = trial.logits.shape[1:]
    doubt = 1 / (trees + 2)
    wanted = np.where(np.eye(species, dtype=bool)[trial.truth], 1 - doubt, doubt / (species - 1))
    scores = {}
    for shrinkage, logits in enumerate(trial.logits):
        spread = np.median(np.diff(np.sort(logits)[:, -2:])) + 1e-9
        for temperature in spread * TEMPERATURES:
            surprise = -np.log(softmax(logits / temperature).clip(min=LEAST_CHANCE))
            scores[shrinkage, float(temperature)] = (wanted * surprise).sum()
    return min(scores, key=scores.__getitem__)


def _threshold(confidence: np.ndarray, correct: np.ndarray, trees: int) -> float:
    """The lowest confidence above which one species' names reach MIN_PRECISION; 1 if there is none."""
    levels = np.arange(100 * MIN_CONFIDENCE, 100) / 100
    above = confidence > levels[:, None]
    right = (above & correct).sum(axis=1)
    precise = right + PRIOR_TREES * levels >= MIN_PRECISION * (above.sum(axis=1) + PRIOR_TREES)
    proved = right >= np.clip(PROOF_SHARE * trees, 1, PROOF_TREES)
    return float(levels[precise & proved].min(initial=1.0))


def _scores(card: HeadCard, confusion: Confusion, trees: np.ndarray, lone: np.ndarray) -> list[SpeciesScore]:
    mistakes = (confusion.counts + confusion.counts.T) * ~np.eye(len(trees), dtype=bool)
    return [
        SpeciesScore(
            name,
            int(trees[number]),
            round(float(confusion.precision[number]), 3),
            round(float(confusion.recall[number]), 3),
            named=card.min_confidence[number] < 1,
            needs_more=bool(trees[number] < ENOUGH_TREES or confusion.f1[number] < GOOD_F1),
            confused_with=card.species[mistakes[number].argmax()] if mistakes[number].any() else None,
            one_group=bool(lone[number]),
        )
        for number, name in enumerate(card.species)
        if name != UNKNOWN
    ]

"""One species' sensitive features: a subset that grows until its one-class model is good enough (section 4.4)."""

from dataclasses import dataclass, replace

import numpy as np

from treescout.calibration.one_class import OneClassModels
from treescout.model.sensitive import ranking
from treescout.model.sensitive.svdd import chosen, fit_svdd

ENOUGH_F1 = 0.7
MAX_SUBSET = 16
KEPT_SHARES = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 1.0])  # of its own trees, by a model's limit

Figures = dict[str, float]


@dataclass(frozen=True)
class Subset:
    places: dict[str, np.ndarray]  # of each candidate, by each measure
    features: np.ndarray  # those of the subset, the most telling first
    by_count: list[Figures]  # on validation trees
    repeats: list[Figures]  # on the test trees, of the model from each fold
    model: OneClassModels


def grow_subset(
    features: np.ndarray, candidates: np.ndarray, truth: np.ndarray, fold: np.ndarray, species: int
) -> Subset:
    """`fold` is -1 for the test trees, on which nothing is chosen."""
    learnt, own = fold >= 0, truth == species
    known = features[learnt][:, candidates]
    places = {
        "information": ranking.places(ranking.information_score(known, own[learnt])),
        "distance": ranking.places(-ranking.intra_class_distance(known, own[learnt])),
    }
    places["combined"] = ranking.combined(*places.values())
    order = candidates[np.argsort(places["combined"], kind="stable")][:MAX_SUBSET]

    # A model for each count and each fold left out, and one for each count that learns from all.
    folds = [each for each in np.unique(fold[learnt]) if (own & learnt & (fold != each)).any()]
    taught = np.array([own & learnt & (fold != each) for each in (*folds, -1)])
    subsets = np.repeat(np.tri(len(order), dtype=bool), len(taught), axis=0)
    masks = np.tile(taught[:, own & learnt], (len(order), 1))
    models = fit_svdd(features[own & learnt][:, order], spread_of(features[learnt][:, order]), masks, subsets)
    distances = models.strangeness(features[:, order]).T.reshape(len(order), len(taught), -1)
    limits = np.stack([np.quantile(distances[:, at, each], KEPT_SHARES, axis=1) for at, each in enumerate(taught)], -1)
    accepted = distances <= limits[..., None]  # shares x counts x folds x trees

    tested = np.array([fold == each for each in folds])
    held_out = tested.any(axis=0)
    validation = _figures((accepted[:, :, :-1] & tested).any(axis=2)[..., held_out], truth[held_out], species)
    share, f1 = validation["f1"].argmax(axis=0), validation["f1"].max(axis=0)
    count = int(np.argmax(f1 >= min(ENOUGH_F1, f1.max())))
    test = _figures(accepted[share[count], count, :-1][:, ~learnt], truth[~learnt], species)
    model = chosen(
        models, (count + 1) * len(taught) - 1, max(limits[share[count], count, -1], 1e-9), f1[count] >= ENOUGH_F1
    )
    return Subset(
        places,
        order[: count + 1],
        [{name: float(each[share[at], at]) for name, each in validation.items()} for at in range(len(order))],
        [{name: float(each[at]) for name, each in test.items()} for at in range(len(folds))],
        _over_all_features(model, order, features.shape[1]),
    )


def spread_of(features: np.ndarray) -> np.ndarray:
    """A standard deviation that a few wild crops do not swell."""
    return np.maximum(features.clip(*np.percentile(features, (2, 98), axis=0)).std(axis=0), 1e-3 * features.std(axis=0))


def _figures(accepted: np.ndarray, truth: np.ndarray, species: int) -> dict[str, np.ndarray]:
    """Equations 10 to 13. Every species counts alike, as in the paper's test sets."""
    weight, own = 1 / np.bincount(truth)[truth], truth == species
    hits, taken = (accepted & own) @ weight, accepted @ weight
    precision, recall = hits / np.maximum(taken, 1e-9), hits
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    figures = {
        "accuracy": (accepted == own) @ weight / weight.sum(),
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }
    return {name: each.round(3) for name, each in figures.items()}


def _over_all_features(model: OneClassModels, used: np.ndarray, count: int) -> OneClassModels:
    wide = {}
    for name in ("middle", "gain", "hidden"):
        narrow = getattr(model, name)
        wide[name] = np.zeros((1, count, *narrow.shape[2:]), narrow.dtype)
        wide[name][:, used] = narrow
    return replace(model, **wide)

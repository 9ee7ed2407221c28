"""Fitting TreeSpecViT's last layer and temperature to labelled embeddings."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from treescout.edge.errors import InputError
from treescout.edge.species import UNKNOWN, softmax

FOLDS = 5
PENALTIES = (0.003, 0.03, 0.3)
MIN_PRECISION = 0.85  # of each species, among the crops that are given its name
MIN_NAMED = 10  # fewer could be right by luck


@dataclass(frozen=True)
class FittedHead:
    species: list[str]
    weights: np.ndarray
    bias: np.ndarray
    temperature: float
    min_confidence: list[float]
    accuracy: dict[str, float]  # cross-validated


def fit_head(embeddings: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> FittedHead:
    """Choose the penalty, the temperature and the thresholds on folds that keep each group together."""
    species, truth = np.unique(labels, return_inverse=True)
    names, group_numbers = np.unique(groups, return_inverse=True)
    if len(species) < 2 or len(names) < 2:
        raise InputError("a species head needs at least two species, and crops from at least two groups")
    folds = group_numbers % FOLDS

    def held_out_logits(penalty: float) -> np.ndarray:
        logits = np.empty((len(truth), len(species)))
        for fold in np.unique(folds):
            weights, bias = _fit_linear(embeddings[folds != fold], truth[folds != fold], len(species), penalty)
            logits[folds == fold] = embeddings[folds == fold] @ weights.T + bias
        return logits

    trials = {penalty: held_out_logits(penalty) for penalty in PENALTIES}
    penalty = min(trials, key=lambda each: _fit_temperature(trials[each], truth)[1])
    temperature, _ = _fit_temperature(trials[penalty], truth)
    probabilities = softmax(trials[penalty] / temperature)
    guess, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)

    # A threshold each, or one easy species would carry the wrong names of all the others.
    min_confidence = [
        1.0 if name == UNKNOWN else _threshold(confidence[guess == number], truth[guess == number] == number)
        for number, name in enumerate(species)
    ]
    named = confidence > np.array(min_confidence)[guess]
    accuracy = {
        "macro-F1": macro_f1(truth, guess),
        "share named": named.mean(),
        "precision when named": (guess == truth)[named].sum() / max(named.sum(), 1),
    }
    return FittedHead(
        species.tolist(),
        *_fit_linear(embeddings, truth, len(species), penalty),
        temperature=round(temperature, 4),
        min_confidence=min_confidence,
        accuracy={f"cross-validated {name}": round(float(value), 3) for name, value in accuracy.items()},
    )


def macro_f1(truth: np.ndarray, guess: np.ndarray) -> float:
    """Equations 26 to 29."""
    scores = [
        2 * ((truth == each) & (guess == each)).sum() / ((truth == each).sum() + (guess == each).sum())
        for each in np.unique(truth)
    ]
    return float(np.mean(scores))


def _fit_linear(
    embeddings: np.ndarray, truth: np.ndarray, classes: int, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge-penalised logistic regression on standardised features, as weights and a bias for raw ones."""
    mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0) + 1e-6
    features = np.column_stack([(embeddings - mean) / spread, np.ones(len(truth))])
    wanted = np.eye(classes)[truth]
    ridge = np.append(np.full(len(mean), penalty), 1e-4)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        layer = flat.reshape(classes, -1)
        log_p = log_softmax(features @ layer.T, axis=1)
        value = -(wanted * log_p).sum() / len(truth) + (ridge * layer**2).sum() / 2
        return value, ((np.exp(log_p) - wanted).T @ features / len(truth) + ridge * layer).ravel()

    layer = minimize(loss, np.zeros(classes * len(ridge)), jac=True, method="L-BFGS-B").x.reshape(classes, -1)
    weights = layer[:, :-1] / spread
    return weights, layer[:, -1] - weights @ mean


def _fit_temperature(logits: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The temperature that makes confidences honest, and the log loss at it."""
    best = minimize_scalar(
        lambda tau: -log_softmax(logits / tau, axis=1)[np.arange(len(truth)), truth].mean(), bounds=(0.2, 10)
    )
    return float(best.x), float(best.fun)


def _threshold(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The lowest confidence above which guesses reach MIN_PRECISION; 1 if there is none."""
    order = np.argsort(-confidence)
    counts = np.arange(1, len(order) + 1)
    precise = (np.cumsum(correct[order]) >= MIN_PRECISION * counts) & (counts >= MIN_NAMED)
    return max(0.5, round(float(confidence[order][precise].min(initial=1.0)), 4))

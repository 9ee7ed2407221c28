import numpy as np
import pytest

from treescout.calibration.head import fit_head, macro_f1
from treescout.edge.errors import InputError

SPECIES = np.array(["ash", "elm", "oak"])


def test_separate_species_are_learnt():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=150)
    embeddings = 100 + 6 * np.eye(3, 8)[truth] + rng.normal(size=(150, 8))
    head = fit_head(embeddings, SPECIES[truth], np.arange(150))
    assert ((embeddings @ head.weights.T + head.bias).argmax(axis=1) == truth).all()
    assert head.accuracy["cross-validated macro-F1"] > 0.97


def test_copies_within_a_group_do_not_flatter_it():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(4)
    head = fit_head(rng.normal(size=(60, 64))[groups], SPECIES[rng.integers(3, size=60)][groups], groups)
    assert head.accuracy["cross-validated macro-F1"] < 0.55
    assert head.accuracy["cross-validated share named"] < 0.15


def test_macro_f1_is_equation_29():
    assert macro_f1(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])) == pytest.approx((0.8 + 2 / 3) / 2)


def test_one_species_is_refused():
    with pytest.raises(InputError, match="at least two species"):
        fit_head(np.eye(4), np.array(["oak"] * 4), np.arange(4))

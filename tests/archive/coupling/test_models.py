"""One campus for each model. benchmarks/test_coupling.py counts how often the intervals hold over many."""

from dataclasses import replace

import numpy as np
import pytest

from tests.campuses import campus
from treescout.archive.coupling import models
from treescout.archive.coupling.intervals import DISTRICTS, cut_districts
from treescout.archive.coupling.models import Sample, correlate, fit_models


def holds(fit, truth):
    """Each true value lies in its interval, and those are narrow enough to show that the cover falls."""
    found = fit.coefficients | {"change": fit.change}
    return all(found[name].low < value < found[name].high for name, value in truth.items()) and fit.change.sign < 0


@pytest.mark.parametrize("model", ["log_linear", "exponential_decay"])
def test_known_coefficients_are_recovered(model):
    sample, truth = campus(model, 0)
    fit = {"log_linear": models.fit_log_linear, "exponential_decay": models.fit_decay}[model](sample)
    assert holds(fit, truth)


@pytest.mark.parametrize("tau", models.QUANTILES)
def test_known_quantiles_are_recovered(tau):
    sample, truth = campus("quantile", 0)
    fit = models.fit_quantile(sample, tau)
    assert holds(fit, truth[f"{tau:g}"])


def test_loess_recovers_a_known_fall():
    sample, truth = campus("loess", 0)
    assert holds(models.fit_loess(sample), truth)


def test_the_statement_follows_the_sign_of_the_data():
    sample, _ = campus("loess", 0, side=12)
    falling, rising = fit_models(sample), fit_models(replace(sample, cover=1 - sample.cover))
    assert (falling.statement, rising.statement) == (
        "Busier places have less canopy.",
        "Busier places have more canopy.",
    )
    assert "positive, which in this model means less canopy" in falling.log_linear.statement
    assert correlate(sample).value == pytest.approx(np.corrcoef(sample.cover, sample.activity)[0, 1])


def test_no_coupling_finds_none():
    fits = fit_models(campus(None, 0)[0])
    assert fits.statement.startswith("No association")
    assert not any(each.change.sign for each in (fits.log_linear, fits.loess, *fits.quantile.values()))
    assert fits.exponential_decay.coefficients is None


def test_patches_are_not_taken_for_coupling_as_they_would_be_by_the_usual_interval():
    samples = [campus(None, seed)[0] for seed in range(60)]
    usual = [abs(np.corrcoef(each.cover, each.activity)[0, 1]) > 1.96 / np.sqrt(len(each.cover)) for each in samples]
    assert sum(usual) > 25
    assert sum(bool(models.fit_log_linear(each).coefficients["theta1"].sign) for each in samples) <= 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: Sample(s.xy_m[:20], s.cover[:20], s.activity[:20], {}), "Too few cells"),
        (lambda s: Sample(s.xy_m[:0], s.cover[:0], s.activity[:0], {}), "Too few cells"),
        (lambda s: replace(s, activity=0 * s.activity + 3), "Activity is the same"),
        (lambda s: replace(s, activity=0 * s.activity), "Activity is the same"),
        (lambda s: replace(s, cover=0 * s.cover), "cover is the same"),
        (lambda s: replace(s, cover=s.cover * (s.districts == 2)), "only one part"),
        (lambda s: replace(s, controls={"echo": 2 * s.activity + 1}), "controls repeat"),
    ],
)
def test_what_cannot_be_fitted_gives_a_statement_and_no_number(change, cause):
    fits = fit_models(change(campus("loess", 0)[0]))
    assert cause in fits.statement
    assert fits.model_dump(exclude_none=True).keys() == {"statement", "found", "cells"}


def test_a_model_that_does_not_fit_has_no_numbers_and_spares_the_others():
    sample, _ = campus("loess", 0, side=12)
    fits = fit_models(replace(sample, cover=(0.6 - 4e-4 * sample.activity**2).clip(0) * (np.arange(144) % 3 > 0)))
    assert "says nothing" in fits.quantile["0.25"].statement
    assert (
        "does not level off"
        in fit_models(replace(sample, cover=1 - 4e-4 * sample.activity**2)).exponential_decay.statement
    )
    assert fits.quantile["0.25"].coefficients is None
    assert fits.quantile["0.75"].change.sign < 0


def test_districts_are_even_and_compact():
    xy_m = np.indices((32, 4)).reshape(2, -1).T.astype(float)
    districts = cut_districts(xy_m)
    assert [np.ptp(xy_m[districts == each], axis=0).tolist() for each in range(DISTRICTS)] == [[3, 3]] * DISTRICTS

"""Equations 22 to 24 and LOESS. Each gives numbers with their intervals, or says why it has none."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module

import numpy as np
from scipy.optimize import minimize_scalar

from treescout.archive.coupling.intervals import DISTRICTS, Estimate, cut_districts, jackknife
from treescout.edge.documents import Record

EPSILON = 0.01
QUANTILES = (0.25, 0.5, 0.75)
MIN_CELLS, CELLS_A_CONTROL = 32, 5
MIN_SPREAD = 1e-3  # of cover, or of activity as a share of its highest value
CURVE_POINTS, CURVE_PERCENTILES = 25, (2, 98)
QUIET_AND_BUSY_PERCENTILES = (10, 90)
LOESS_SPAN = 0.6
RATES = np.geomspace(0.2, 50, 25)  # of decay, over the range of activity: from nearly a line to nearly a step
MAX_CORRELATION = 0.9999  # Fisher's scale has no place for 1


class Fit(Record):
    """Without `change`, there are no numbers at all."""

    statement: str
    coefficients: dict[str, Estimate] | None = None
    change: Estimate | None = None  # in cover, from quiet cells to busy ones
    curve: list[Estimate] | None = None  # cover at each of `Fits.curve_activity`, with the controls at their means


class Fits(Record):
    statement: str
    found: bool = False  # whether the log-linear model finds an association
    cells: int
    quiet_activity: float | None = None
    busy_activity: float | None = None
    curve_activity: list[float] | None = None
    log_linear: Fit | None = None
    exponential_decay: Fit | None = None
    quantile: dict[str, Fit] | None = None
    loess: Fit | None = None


@dataclass(frozen=True)
class Sample:
    xy_m: np.ndarray
    cover: np.ndarray
    activity: np.ndarray
    controls: dict[str, np.ndarray]

    @cached_property
    def districts(self) -> np.ndarray:
        return cut_districts(self.xy_m)

    @cached_property
    def marks(self) -> np.ndarray:
        """The activities at which a model is read: quiet, busy, and then along its curve."""
        first, last, quiet, busy = np.percentile(self.activity, (*CURVE_PERCENTILES, *QUIET_AND_BUSY_PERCENTILES))
        return np.append([quiet, busy], np.linspace(first, last, CURVE_POINTS))

    def design(self, degree: int) -> tuple[np.ndarray, np.ndarray]:
        """Powers of the activity and then the controls: for the cells, and for the marks."""
        z = np.column_stack([np.empty((len(self.cover), 0)), *self.controls.values()])
        own, marked = (np.vander(each, degree + 1, increasing=True) for each in (self.activity, self.marks))
        return np.hstack([own, z]), np.hstack([marked, np.tile(z.mean(axis=0), (len(marked), 1))])

    def obstacle(self) -> str | None:
        """Why nothing can be fitted."""
        if len(self.cover) < (needed := MIN_CELLS + CELLS_A_CONTROL * len(self.controls)):
            return f"Too few cells to tell: {len(self.cover)} can be used, and {needed} are needed."
        least = MIN_SPREAD * self.activity.max()
        if np.ptp(self.marks[:2]) <= least:
            return "Activity is the same nearly everywhere, so there is nothing to set the cover against."
        if np.ptp(self.cover) <= MIN_SPREAD:
            return "The cover is the same everywhere, so there is nothing to explain."
        for rest in (self.districts != each for each in range(DISTRICTS)):
            if np.ptp(self.activity[rest]) <= least or np.ptp(self.cover[rest]) <= MIN_SPREAD:
                return "Cover or activity varies in only one part of the site, which is too little to tell."
        design = self.design(1)[0]
        if np.linalg.matrix_rank(design / _scales(design)) < design.shape[1]:
            return "The controls repeat one another or the activity, so their parts cannot be told apart."
        return None


def fit_models(sample: Sample) -> Fits:
    if obstacle := sample.obstacle():
        return Fits(statement=obstacle, cells=len(sample.cover))
    log_linear = _attempt(fit_log_linear, sample)
    verdicts = {
        1: "Busier places have less canopy.",
        0: "No association was found between activity and canopy.",
        -1: "Busier places have more canopy.",
    }
    slope = log_linear.coefficients["theta1"] if log_linear.coefficients else None
    return Fits(
        statement=verdicts[slope.sign] if slope else log_linear.statement,
        found=bool(slope and slope.sign),
        cells=len(sample.cover),
        quiet_activity=sample.marks[0],
        busy_activity=sample.marks[1],
        curve_activity=sample.marks[2:].tolist(),
        log_linear=log_linear,
        exponential_decay=_attempt(fit_decay, sample),
        quantile={f"{tau:g}": _attempt(partial(fit_quantile, tau=tau), sample) for tau in QUANTILES},
        loess=_attempt(fit_loess, sample),
    )


def correlate(sample: Sample) -> Estimate:
    """Pearson's, as in Table 1. Its interval is found on Fisher's scale."""

    def fit(cells: np.ndarray) -> np.ndarray:
        return np.arctanh(
            np.corrcoef(sample.cover[cells], sample.activity[cells])[0, 1:].clip(-MAX_CORRELATION, MAX_CORRELATION)
        )

    return jackknife(fit, sample.districts)[0].mapped(math.tanh)


def fit_log_linear(sample: Sample) -> Fit:
    (design, marked), response = sample.design(1), np.log(1 / (sample.cover + EPSILON))  # (22)
    scales = _scales(design)

    def fit(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        thetas = np.linalg.lstsq(design[cells] / scales, response[cells], rcond=None)[0] / scales
        return thetas, np.exp(-marked @ thetas) - EPSILON

    found = _estimate(fit, sample, ["theta0", "theta1", *(f"theta2 {name}" for name in sample.controls)])
    assert found.coefficients is not None
    # The change follows from the slope's own interval, so that the two cannot disagree.
    slope, thetas = found.coefficients["theta1"], [each.value for each in found.coefficients.values()]
    midway, half_span = math.exp(-marked[:2].mean(axis=0) @ thetas), np.ptp(sample.marks[:2]) / 2
    meanings = {
        1: "The slope is positive, which in this model means less canopy where activity is higher.",
        0: "The slope cannot be told from zero. In this model a positive one would mean less canopy.",
        -1: "The slope is negative, which in this model means more canopy where activity is higher.",
    }
    change = slope.mapped(lambda theta: -2 * midway * math.sinh(theta * half_span))
    return found.model_copy(update={"statement": meanings[slope.sign], "change": change})


def fit_decay(sample: Sample) -> Fit:
    """At any one rate b, equation 23 is linear in a and c, so only b is searched for."""
    least, log_rates = sample.activity.min(), np.log(RATES / np.ptp(sample.activity))

    def fit(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above, cover = sample.activity[cells] - least, sample.cover[cells]

        def line(log_rate: float) -> tuple[float, np.ndarray]:
            design = np.column_stack([np.exp(-np.exp(log_rate) * above), np.ones(len(cover))])
            a_and_c = np.linalg.lstsq(design, cover, rcond=None)[0]
            return float(((design @ a_and_c - cover) ** 2).sum()), a_and_c

        best = int(np.argmin([line(each)[0] for each in log_rates]))
        bounds = log_rates[np.clip([best - 1, best + 1], 0, len(RATES) - 1)]
        log_b = minimize_scalar(lambda each: line(each)[0], bounds=bounds).x
        (a, c), b = line(log_b)[1], np.exp(log_b)
        return np.array([a * np.exp(b * least), log_b, c]), a * np.exp(-b * (sample.marks - least)) + c  # (23)

    found = _estimate(fit, sample, ["a", "b", "c"])
    if not (found.coefficients and found.change and found.change.sign):
        return Fit(statement="No rise or fall of cover with activity was found, so there is no decay to measure.")
    if not log_rates[1] < (log_b := found.coefficients["b"]).value < log_rates[-2]:
        return Fit(statement="The cover does not level off as an exponential does, so this model does not fit.")
    return found.model_copy(update={"coefficients": found.coefficients | {"b": log_b.mapped(math.exp)}})


def fit_quantile(sample: Sample, tau: float) -> Fit:
    from statsmodels.regression.quantile_regression import QuantReg

    design, marked = sample.design(2)  # (24)
    scales = _scales(design)

    def fit(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alphas = QuantReg(sample.cover[cells], design[cells] / scales).fit(tau, p_tol=1e-5).params / scales
        return alphas, marked @ alphas

    found = _estimate(fit, sample, ["alpha0", "alpha1", "alpha2", *(f"alpha3 {name}" for name in sample.controls)])
    if np.ptp([each.value for each in found.curve or ()]) < MIN_SPREAD:
        return Fit(statement="So many cells have the same cover that this quantile is flat, and says nothing.")
    return found


def fit_loess(sample: Sample) -> Fit:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    def fit(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0), lowess(sample.cover[cells], sample.activity[cells], LOESS_SPAN, it=0, xvals=sample.marks)

    return _estimate(fit, sample, [])


def _estimate(fit: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], sample: Sample, names: list[str]) -> Fit:
    """`fit` makes of a mask of cells its coefficients, and the cover at the marks."""

    def numbers(cells: np.ndarray) -> np.ndarray:
        coefficients, (quiet, busy, *curve) = fit(cells)
        return np.array([busy - quiet, *coefficients, *curve])

    change, *rest = jackknife(numbers, sample.districts)
    statement = "Cover in busy cells cannot be told from that in quiet ones."
    if change.sign:
        direction = "higher" if change.sign > 0 else "lower"
        statement = f"Cover is {100 * abs(change.value):.1f} points {direction} in busy cells than in quiet ones."
    return Fit(
        statement=statement, coefficients=dict(zip(names, rest, strict=False)), change=change, curve=rest[len(names) :]
    )


def _attempt(fit: Callable[[Sample], Fit], sample: Sample) -> Fit:
    import_module("statsmodels.tools.sm_exceptions")  # which turns its warnings on, so it must come first
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of statsmodels' own standard errors, which are not used
            return fit(sample)
    except (ArithmeticError, np.linalg.LinAlgError):
        return Fit(statement="This model could not be fitted to these cells.")


def _scales(design: np.ndarray) -> np.ndarray:
    return np.abs(design).max(axis=0).clip(min=1e-12)

"""Choosing one layer's INT8 scales."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from treescout.calibration.layers import Layer

LEVELS = 127
DENSE_WEIGHT_LEVELS = 63  # x86 without VNNI adds pairs of products in 16 bits, which full 8-bit weights overflow
TINY = 1e-6
QUIETEST_CHANNEL = 1e-3  # of the loudest: one that was dead in calibration is not amplified without bound

RangeMethod = Literal["max", "percentile", "mse"]


@dataclass(frozen=True)
class Method:
    ranges: RangeMethod = "mse"
    equalise: bool = True
    correct_bias: bool = True

    def __str__(self) -> str:
        extras = ["channel equalisation"] * self.equalise + ["bias correction"] * self.correct_bias
        return ", ".join([f"{self.ranges} ranges", *extras])


@dataclass(frozen=True)
class Plan:
    """How one layer is quantized."""

    gains: np.ndarray | None  # applied to its input channels, and undone in `weight`
    input_scale: float
    weight: np.ndarray
    weight_scales: np.ndarray  # one an output channel
    bias_shift: np.ndarray


def rounded(values: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    return np.rint(values / scale).clip(-LEVELS - 1, LEVELS) * scale


def _least_squares_range(samples: np.ndarray, peak: float) -> float:
    candidates = peak * np.geomspace(0.15, 1, 14)
    return min(candidates.tolist(), key=lambda limit: np.square(rounded(samples, limit / LEVELS) - samples).sum())


RANGES: dict[RangeMethod, Callable[[np.ndarray, float], float]] = {
    "max": lambda samples, peak: peak,
    "percentile": lambda samples, peak: float(np.percentile(np.abs(samples), 99.99)),
    "mse": _least_squares_range,
}


def plan_layer(layer: Layer, method: Method) -> Plan:
    gains = _equalising_gains(layer) if method.equalise else np.ones_like(layer.peaks)
    samples, weight = layer.samples * gains, layer.weight / _by_input(layer, gains)
    input_scale = max(RANGES[method.ranges](samples, float((layer.peaks * gains).max())), TINY) / LEVELS
    levels = LEVELS if layer.depthwise else DENSE_WEIGHT_LEVELS
    weight_scales = np.abs(weight).max(axis=(1, 2, 3)).clip(min=TINY) / levels

    # Rounding and clipping shift each output's mean, and the bias can take that shift back.
    exact = weight * _by_input(layer, samples.mean(axis=0))
    coarse = rounded(weight, weight_scales[:, None, None, None]) * _by_input(
        layer, rounded(samples, input_scale).mean(axis=0)
    )
    bias_shift = (exact - coarse).sum(axis=(1, 2, 3)) * method.correct_bias
    return Plan(gains if method.equalise else None, input_scale, weight, weight_scales, bias_shift)


def _equalising_gains(layer: Layer) -> np.ndarray:
    """Input channels share one scale, so the quiet ones are turned up, and their weights down."""
    peaks = layer.peaks.clip(min=max(QUIETEST_CHANNEL * layer.peaks.max(), TINY))
    if layer.depthwise:  # each channel's weights have their own scale, so this costs them nothing
        return 1 / peaks
    weight_peaks = np.abs(layer.weight).max(axis=(0, 2, 3))
    return np.sqrt(weight_peaks.clip(min=max(QUIETEST_CHANNEL * weight_peaks.max(), TINY)) / peaks)


def _by_input(layer: Layer, values: np.ndarray) -> np.ndarray:
    """One value an input channel, shaped to multiply the weights."""
    return values[:, None, None, None] if layer.depthwise else values[:, None, None]

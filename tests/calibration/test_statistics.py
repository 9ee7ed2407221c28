import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, stats

from tests import references
from treescout.calibration.statistics import gaussians, pixels, pyramid, spectra
from treescout.calibration.statistics.table import NAMES, image_statistics


@pytest.fixture(scope="module")
def picture(park):
    noise = np.random.default_rng(0).normal(0, 3, (104, 132, 3))
    return (park.orthophoto()[200:304, 300:432] + noise).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def grey(picture):
    return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


def test_table_1(picture):
    assert len(image_statistics(picture)) == len(NAMES) == 135
    assert NAMES[:4] == ["mean_h", "mean_s", "mean_v", "Texture_property.1"]
    assert NAMES[-1] == "Wavelet_coefficients.88"


def test_colour(picture):
    assert pixels.colour(picture) == pytest.approx(references.colour(picture), abs=1e-4)


@pytest.mark.parametrize(
    "measure",
    [pixels.texture, pixels.invariant_moments, pixels.edges, pixels.local_contrast, spectra.block_dct, pyramid.wavelet],
)
def test_each_family_against_its_reference(grey, measure):
    assert measure(grey) == pytest.approx(getattr(references, measure.__name__)(grey), rel=5e-3, abs=1e-6)


def test_the_pyramid_is_simoncellis(grey):
    (high, scales), (their_high, their_scales) = pyramid.steerable_pyramid(grey), references.steerable_pyramid(grey)
    for own, theirs in zip((high, *scales), (their_high, *their_scales), strict=True):
        assert np.abs(own - theirs).max() < 1e-3 * np.abs(theirs).max()


def test_a_large_image_is_normalised_in_strips_to_the_same_effect(grey, monkeypatch):
    whole = pyramid.wavelet(grey)
    monkeypatch.setattr(pyramid, "STRIP_PX", 2500)
    assert pyramid.wavelet(grey) == pytest.approx(whole, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3])
def test_the_power_law_of_noise_is_recovered(exponent):
    radius = spectra.polar_frequencies(256, 384)[0].clip(min=1 / 384)
    white = np.random.default_rng(0).normal(size=(256, 384))
    found = spectra.power_spectrum(fft.irfft2(fft.rfft2(white) * (5 / radius**exponent) ** 0.5))
    assert found[:4] == pytest.approx([exponent] * 4, abs=0.15)
    assert found[4:] == pytest.approx([np.log10(5)] * 4, abs=0.1)


def test_the_spectrum_tells_directions_apart():
    streaks = cv2.blur(np.random.default_rng(0).normal(size=(128, 128)), (9, 1))
    assert spectra.power_spectrum(streaks)[:4].argmin() == 2


@pytest.mark.parametrize("shape", [0.5, 1, 2, 4])
def test_drawn_samples_give_their_distribution(shape):
    drawn = stats.gennorm(shape, scale=3)
    samples = drawn.rvs((2, 100_000), random_state=0)
    assert np.transpose(gaussians.fit_symmetric(samples)) == pytest.approx(
        np.array([[shape, drawn.var()]] * 2), rel=0.05
    )
    leaning = np.abs(samples[0]) * np.where(np.arange(100_000) % 3, 2, -1)
    expected = shape, leaning.mean(), drawn.var(), 4 * drawn.var()
    assert gaussians.fit_asymmetric(leaning) == pytest.approx(expected, rel=0.08)
    weibull = stats.weibull_min(shape, scale=7).rvs(50_000, random_state=0)
    assert pixels.weibull(weibull) == pytest.approx((shape, 7), rel=0.03)


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 70), st.sampled_from([0, 1, 128, 255]), st.sampled_from([0, 0.01, 0.5]))
def test_flat_tiny_and_black_crops_give_finite_values(rows, columns, level, speckled):
    crop = np.full((rows, columns, 3), level, np.uint8)
    crop[np.random.default_rng(0).random((rows, columns)) < speckled] ^= 255
    with np.errstate(all="raise", under="ignore"):
        assert np.isfinite(image_statistics(crop)).all()

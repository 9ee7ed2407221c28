"""How well frames and trees are placed. Run with -s to see the figures."""

import operator
from functools import reduce

import numpy as np
import pytest

from tests.flights import compare, fly, ground_gaps_m, true_finder
from treescout.edge.config import Config, Gps
from treescout.workflows import Survey, run, simulate

SEEDS = range(100, 116)  # used for nothing else
SURVEY = Survey(
    size_m=(150, 120), overlap=0.8, gps_noise_m=1.5, yaw_noise_deg=3, slope=(0.06, -0.04), image_px=(1000, 750)
)


@pytest.mark.parametrize(("flight", "limit_m"), [("brighton-beach", 0.5), ("garfield-park", 1.0)])
def test_two_frames_put_the_same_ground_in_the_same_place(data, tmp_path, flight, limit_m):
    images = data / "flights" / flight / "images"
    assert not run(images, tmp_path).skipped
    gaps_m = ground_gaps_m(images, tmp_path)
    print(f"{flight}: {len(gaps_m)} pairs, median and 90th percentile {np.percentile(gaps_m, [50, 90]).round(2)} m")
    assert np.median(gaps_m) <= limit_m


def test_simulated_flights(benchmark, tmp_path_factory):
    """The simulated GPS has noise and no bias, and the config says so, so that the stated error can be judged."""
    if benchmark.disabled:
        pytest.skip("too long to run untimed")
    results = {"true outlines": [], "real finder": []}

    def fly_all():
        for survey in (SURVEY.model_copy(update={"seed": seed}) for seed in SEEDS):
            folder, park = tmp_path_factory.mktemp("flight"), survey.park()
            simulate(folder, survey)
            for errors, finder in zip(results.values(), (true_finder(survey, park), None), strict=True):
                flight = fly(folder / "images", tmp_path_factory.mktemp("map"), finder, Config(gps=Gps(bias_m=0)))
                errors.append(compare(flight.trees, survey, park))

    benchmark.pedantic(fly_all)
    for name, errors in results.items():
        print(f"{name}: {reduce(operator.add, errors)}")
        print(f"  worst count of one flight: {max(abs(each.found / each.true - 1) for each in errors):.1%} out")
    total = reduce(operator.add, results["true outlines"])
    assert total.found == pytest.approx(total.true, rel=0.02)
    assert total.duplicates < 0.01 * total.true
    assert np.median(total.position_m) < 0.5
    assert np.median(np.abs(total.area)) < 0.1
    assert np.nanmedian(np.abs(total.height_m)) < 1.5
    assert 0.9 < np.mean(total.position_m < total.stated_m) < 0.99

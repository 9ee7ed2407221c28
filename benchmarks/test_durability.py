"""Hundreds of kills and thousands of power cuts. The tests run a few of each."""

import pytest

from tests.crashes import cut_the_power, kill_repeatedly, trace_writes

pytestmark = pytest.mark.usefixtures("timed")


@pytest.mark.parametrize(("source", "kills"), [("images", 140), ("video", 60)])
def test_kills(benchmark, filmed, tmp_path, source, kills):
    config = filmed / "video/config.yaml" if source == "video" else None
    fell = benchmark.pedantic(kill_repeatedly, (filmed / source, config, tmp_path, kills, 1))
    print(source, dict(fell))
    assert fell.total() == kills


def test_power_cuts(benchmark, flight, tmp_path):
    outcomes = benchmark.pedantic(cut_the_power, (trace_writes(flight / "images", tmp_path), tmp_path, 3000, 1))
    print(dict(outcomes))
    assert outcomes.total() == 3000

import pytest

from treescout.edge.engines.timing import MIN_RUNS, Latency, measure


def test_percentiles_and_throughput():
    latency = Latency.of(8, [step / 1000 for step in range(101)], [4, 6])
    assert (latency.median_ms, latency.p95_ms, latency.p99_ms) == pytest.approx((50, 95, 99))
    assert (latency.runs, latency.images_per_s, latency.power_w) == pytest.approx((101, 160, 5))


def test_the_warm_up_is_not_counted(cpu_only):
    calls = []
    latency = measure(calls.append, [0, 0], seconds=0)
    assert (len(calls), latency.runs, latency.batch, latency.power_w) == (MIN_RUNS + 1, MIN_RUNS, 2, None)

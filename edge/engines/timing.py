"""Timing engines as the loop calls them: from host memory to host memory."""

import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

from treescout.edge.documents import Record
from treescout.edge.engines.base import TYPICAL_TILE_PX, Engine
from treescout.edge.engines.jetson import power_w
from treescout.edge.engines.reference import Reference
from treescout.edge.manifest import Precision

MIN_RUNS = 5
ROUNDS = 12  # of a comparison, whose winner is remembered
WARM_UP_SHARE = 0.2
POWER_PERIOD_S = 0.1


class Latency(Record):
    """Of one batch. With under 100 runs, the 99th percentile is little more than the slowest."""

    batch: int
    runs: int
    median_ms: float
    p95_ms: float
    p99_ms: float
    images_per_s: float
    power_w: float | None

    @classmethod
    def of(cls, batch: int, seconds: Sequence[float], watts: Sequence[float]) -> "Latency":
        median, p95, p99 = 1000 * np.percentile(seconds, [50, 95, 99])
        return cls(
            batch=batch,
            runs=len(seconds),
            median_ms=median,
            p95_ms=p95,
            p99_ms=p99,
            images_per_s=batch * len(seconds) / sum(seconds),
            power_w=sum(watts) / len(watts) if watts else None,
        )


def measure(infer: Callable[[np.ndarray], object], images: np.ndarray, seconds: float) -> Latency:
    """Call `infer` for about `seconds`, after a warm-up."""

    def repeat(duration_s: float, at_least: int) -> list[float]:
        timer, stop = timeit.Timer(lambda: infer(images)), time.perf_counter() + duration_s
        times: list[float] = []
        while len(times) < at_least or time.perf_counter() < stop:
            times.append(timer.timeit(1))
        return times

    repeat(WARM_UP_SHARE * seconds, 1)
    with _sampling_power() as watts:
        times = repeat(seconds, MIN_RUNS)
    return Latency.of(len(images), times, watts)


def frame_seconds(engines: Sequence[Engine], reference: Reference) -> dict[Precision, float]:
    """What the networks cost for a frame. Engines take turns, so that a clock that is speeding up favours none."""
    images = np.resize(reference.images, (1, *TYPICAL_TILE_PX, 3))

    def once(engine: Engine) -> float:
        return timeit.timeit(lambda: (engine.crown_maps(images), engine.embed(reference.crops)), number=1)

    rounds = [[once(engine) for engine in engines] for _ in range(ROUNDS)]
    return {engine.precision: float(best) for engine, best in zip(engines, np.min(rounds, axis=0), strict=True)}


@contextmanager
def _sampling_power() -> Iterator[list[float]]:
    """On a thread of its own, because a reading is a slow exchange with a chip."""
    watts: list[float] = []
    stop = Event()

    def sample() -> None:
        while (reading := power_w()) is not None:
            watts.append(reading)
            if stop.wait(POWER_PERIOD_S):
                return

    thread = Thread(target=sample)
    thread.start()
    try:
        yield watts
    finally:
        stop.set()
        thread.join()

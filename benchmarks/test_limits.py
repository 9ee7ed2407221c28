"""What it costs a command to refuse input past a limit. tests/edge/test_limits.py checks the messages."""

from contextlib import contextmanager

import pytest

from benchmarks.measuring import cost, table
from tests.oversized import CASES, JPEG, Inputs

resource = pytest.importorskip("resource")

MAX_CPU_S, MAX_MB = 5, 400  # start-up included; the clock would also count other programs
ADDRESS_SPACE_BYTES = 6 << 30


@contextmanager
def capped():
    """So that a limit that fails does not take the machine with it. A child inherits the cap."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def refusal(make, folder):
    folder.mkdir()
    arguments = make(Inputs(folder))
    with capped():
        return cost(
            *arguments, "--out", folder / ("out.csv" if arguments[0] == "classify" else "out"), status=2, cores=2
        )


def test_input_past_a_limit_is_refused_quickly_in_little_memory(timed, tmp_path):
    refusal(lambda make: make.still(JPEG), tmp_path / "warm")  # the first run chooses the engine
    costs = {case: refusal(make, tmp_path / str(at)) for at, (case, (_, make)) in enumerate(CASES.items())}
    table("Refusals", ("Input", "Seconds", "CPU seconds", "Peak MB"), [(case, *each) for case, each in costs.items()])
    assert not {case: each for case, each in costs.items() if each.cpu_s > MAX_CPU_S or each.peak_mb > MAX_MB}

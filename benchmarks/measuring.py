"""What the benchmarks share: timing rivals in turn, the cost of a whole command, and printing a table."""

import os
import statistics
import subprocess
import sys
import timeit
from typing import NamedTuple

COMMAND = (sys.executable, "-c", "from treescout.cli.main import main; main()")
# A child's peak memory starts at its parent's size, so a small process stands between.
GO_BETWEEN = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
seconds = time.perf_counter() - started
print(os.waitstatus_to_exitcode(status), seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost(*arguments, status=0, cores=None):
    """Of `treescout` with these arguments, in a process of its own. On Linux only."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
    command = [*pinned, sys.executable, "-S", "-c", GO_BETWEEN, *COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    code, *figures = map(float, done.stdout.split())
    assert code == status, done.stderr
    return Cost(*figures)


def in_turn(works, rounds):
    """The median seconds of each, after a warm-up. They take turns, so that a change in the clock favours none."""
    seconds = [
        [timeit.timeit(work, "import gc; gc.enable()", number=1) for work in works.values()] for _ in range(rounds + 1)
    ]
    return dict(zip(works, map(statistics.median, zip(*seconds[1:], strict=True)), strict=True))


def table(title, header, rows):
    """Print Markdown, as docs/performance.md has it."""
    lines = [f"| {' | '.join(map(_cell, cells))} |" for cells in (header, *rows)]
    print(f"\n\n{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n")


def _cell(value):
    return f"{value:,.{(value < 10) + (value < 100)}f}" if isinstance(value, float) else str(value)

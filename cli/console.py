"""Progress bars and messages."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import typer

from treescout.edge.progress import Progress

if TYPE_CHECKING:
    from treescout.edge.manifest import Manifest
    from treescout.workflows import Summary

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar a task, on a terminal only."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def report(task: str, done: int, total: int | None) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, completed=done)
            bars.update(tasks[task], completed=done, total=total)

        yield report


@contextmanager
def stop_on_signal() -> Iterator[Event]:
    """Ctrl-C or SIGTERM sets the event. A second one ends the program at once, which loses nothing committed."""
    stop = Event()

    def handle(number: int, frame: object) -> None:
        for each in SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        stop.set()

    before = [signal.signal(each, handle) for each in SIGNALS]
    try:
        yield stop
    finally:
        for each, handler in zip(SIGNALS, before, strict=True):
            signal.signal(each, handler)


def show_summary(summary: "Summary", out: Path) -> None:
    cover = "" if summary.canopy_cover is None else f" and {summary.canopy_cover:.0%} canopy cover"
    typer.echo(
        f"{summary.trees} trees{cover} in {summary.frames_used} of {summary.frames_read} frames "
        f"({summary.seconds.loop:.1f} s on {summary.engine}, {summary.precision})."
    )
    for reason in summary.skip_reasons():
        typer.echo(f"Skipped {reason}")
    for note in summary.notes:
        typer.echo(note)
    if summary.frames_used:
        typer.echo(f"The results are in {out}. The model's licence is {summary.model_licence}.")


def show_gates(manifest: "Manifest") -> None:
    for graph, gate in manifest.gates.items():
        verdict = "passes" if gate.passed else "misses, so `auto` will not use INT8"
        typer.echo(
            f"{graph}: {gate.measure} {gate.value:.4f} (needs {gate.required}: {verdict}); "
            f"{gate.int8_share:.0%} of multiply-adds in INT8; {gate.method}"
        )

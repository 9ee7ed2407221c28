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
    from treescout.workflows import Coupling, Demo, Summary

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
    _show_counts(summary)
    for reason in summary.skip_reasons():
        typer.echo(f"Skipped {reason}")
    for note in summary.notes:
        typer.echo(note)
    if summary.frames_used:
        start = "; start with report.html" * bool(summary.seconds.report and (out / "report.html").exists())
        typer.echo(f"The results are in {out}{start}. The model's licence is {summary.model_licence}.")


def show_demo(demo: "Demo", out: Path) -> None:
    _show_counts(demo.summary)
    typer.echo(
        f"Taught from {demo.verified} named trees, the model names {demo.named} of the others, {demo.right} rightly."
    )
    show_coupling(demo.coupling, out / "coupling")
    typer.echo(f"The report is {demo.report}. To name trees yourself: treescout review {out}")
    typer.echo(f"The model's licence is {demo.summary.model_licence}.")


def _show_counts(summary: "Summary") -> None:
    cover = "" if summary.canopy_cover is None else f" and {summary.canopy_cover:.0%} canopy cover"
    typer.echo(
        f"{summary.trees} trees{cover} in {summary.frames_used} of {summary.frames_read} frames "
        f"({summary.seconds.loop:.1f} s on {summary.engine}, {summary.precision})."
    )


def show_coupling(coupling: "Coupling", out: Path) -> None:
    shares = (area_m2 / coupling.surveyed_m2 for area_m2 in (coupling.canopy_m2, coupling.crown_m2))
    lines = [
        f"The {coupling.surveyed_m2 / 1e4:,.2f} ha that are analysed, in {coupling.cells} cells of {coupling.cell_m} m,"
        + " have {:.0%} canopy cover and {:.0%} crown cover.".format(*shares)
    ]
    if coupling.fits:
        lines.append(coupling.fits.statement + " That is an association, not a cause." * coupling.fits.found)
    if coupling.planting:
        lines.append("Planting would shade the most people at {0.lat:.5f}, {0.lon:.5f}.".format(coupling.planting[0]))
    typer.echo("\n".join([*lines, *coupling.notes, f"The analysis is in {out / 'coupling.html'}."]))


def show_gates(manifest: "Manifest") -> None:
    for graph, gate in manifest.gates.items():
        verdict = "passes" if gate.passed else "misses, so `auto` will not use INT8"
        typer.echo(
            f"{graph}: {gate.measure} is {gate.value:.4f} (needs {gate.required}: {verdict}); "
            f"{gate.int8_share:.0%} of multiply-adds in INT8; {gate.method}"
        )

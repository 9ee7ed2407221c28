"""The tables that commands print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from treescout.workflows import Benchmark, Built, Finding

COLOURS = {"ok": "green", "note": "yellow", "fault": "red"}
TIMING_HEADINGS = ("engine", "precision", "batch", "median ms", "p95 ms", "p99 ms", "images/s", "runs", "watts")


def show_built(built: "Built") -> None:
    typer.echo(built.target)
    for check in built.checks:
        typer.echo(f"{check.precision}: {check.fault or f'ready, with a self-check error of {check.error:.4f}'}")
    typer.echo(f"Of these, `run` will use {built.chosen}.")


def show_findings(findings: Sequence["Finding"]) -> None:
    width = max(len(finding.subject) for finding in findings)
    for finding in findings:
        status = typer.style(f"{finding.status:5}", fg=COLOURS[finding.status])
        typer.echo(f"{status}  {finding.subject:{width}}  {finding.detail}")


def show_benchmark(benchmark: "Benchmark") -> None:
    typer.echo("\n".join([benchmark.machine, *benchmark.engines]))
    for model in benchmark.models:
        rows, columns = model.input_px
        typer.echo(
            f"\n{model.name}: {columns} x {rows} px, {model.parameters / 1e6:.2f} M parameters, "
            f"{model.multiply_adds / 1e9:.3f} G multiply-adds"
        )
        table: list[Sequence[object]] = [TIMING_HEADINGS]
        for each in model.timings:
            milliseconds = (f"{value:.2f}" for value in (each.median_ms, each.p95_ms, each.p99_ms))
            watts = "-" if each.power_w is None else f"{each.power_w:.1f}"
            table.append(
                (each.engine, each.precision, each.batch, *milliseconds, f"{each.images_per_s:.1f}", each.runs, watts)
            )
        _show_aligned(table)
    for fault in benchmark.faults:
        typer.echo(f"Left out: {fault}")


def _show_aligned(table: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*table, strict=True)]
    lines = ("  ".join(f"{cell:>{width}}" for cell, width in zip(row, widths, strict=True)) for row in table)
    typer.echo("\n".join(lines))


def show_rows(rows: Sequence[dict[str, object]]) -> None:
    """Each on one line, whatever its text holds."""
    cells = [["-" if value is None else " ".join(str(value).split()) for value in row.values()] for row in rows]
    if rows:
        _show_aligned([list(rows[0]), *cells])

"""The commands that show what an archive holds."""

import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer
from typer import Argument, Option

from treescout import workflows
from treescout.cli.console import progress_bars, show_coupling, stop_on_signal
from treescout.cli.options import Model, Out

app = typer.Typer()

Archive = Annotated[str, Argument(help="A .gpkg file, a run's folder, or a postgresql:// URL.")]
ActivityFile = Annotated[
    Path | None, Option(metavar="FILE.yaml", help="Where people walk: roads, functions, water and counts.")
]


@app.command()
def report(
    archive: Archive,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="By default, beside the archive.")] = None,
) -> None:
    """Write an archive's map and figures as one offline page."""
    typer.echo(f"The report is {workflows.report(archive, out)}.")


@app.command()
def review(
    archive: Archive,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the bundles that it teaches. By default, beside the archive.")
    ] = None,
    model: Model = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Name trees on a local page, and teach the model."""

    def ready(address: str) -> None:
        typer.echo(f"The review page is at {address}\nEach change is saved at once. Ctrl-C ends it.")
        if browser:
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()  # some browsers do not return

    with stop_on_signal() as stop:
        workflows.review(archive, out=out, model=model, port=port, ready=ready, stop=stop)


@app.command()
def couple(archive: Archive, out: Out, activity: ActivityFile = None) -> None:
    """Set canopy against where people walk; rank where to plant."""
    with progress_bars() as progress:
        coupling = workflows.couple(archive, out, activity=activity, progress=progress)
    show_coupling(coupling, out)

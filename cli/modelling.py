"""The commands that make and judge models."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from treescout import workflows
from treescout.cli.console import progress_bars, show_gates
from treescout.cli.options import ConfigFile, Model, Out

app = typer.Typer()


@app.command()
def train(
    recipe: Annotated[Path, Argument(help="A YAML recipe.")],
    out: Out,
    data: Annotated[Path | None, Option(metavar="DIR", help="What the recipe's paths are relative to.")] = None,
) -> None:
    """Train a network. The same command again resumes it.

    Downloads the pretrained weights that the recipe asks for.
    """
    with progress_bars() as progress:
        card = workflows.train(recipe, out, data=data, progress=progress)
    for name, value in card.accuracy.items():
        typer.echo(f"{name}: {value}")
    typer.echo(f"The weights are in {out}; `treescout export` makes a bundle of them.")


@app.command()
def export(
    out: Out,
    trained: Annotated[list[Path] | None, Argument(help="Folders left by `train`.")] = None,
    model: Annotated[Path | None, Option(metavar="BUNDLE", help="Supplies what those folders lack.")] = None,
) -> None:
    """Make a bundle of ONNX graphs from trained weights."""
    with progress_bars() as progress:
        workflows.export(trained or [], out, model=model, progress=progress)
    typer.echo(f"The bundle is in {out}; `treescout calibrate` adds INT8 to it.")


@app.command()
def calibrate(
    sources: Annotated[list[Path], Argument(help="Flights, GeoTIFFs, COCO sets or folders of crown crops.")],
    out: Out,
    model: Model = None,
    ranges: Annotated[
        Literal["max", "percentile", "mse"] | None, Option(help="By default, whichever measures best.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Fit a bundle's INT8 graphs to your own images. Needs no labels."""
    with progress_bars() as progress:
        manifest = workflows.calibrate(sources, out, model=model, ranges=ranges, config=config, progress=progress)
    show_gates(manifest)
    typer.echo(f"The bundle is in {out}.")

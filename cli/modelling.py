"""The commands that make and judge models."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from treescout import workflows
from treescout.cli import species
from treescout.cli.console import progress_bars, show_gates
from treescout.cli.options import ConfigFile, Data, EngineOption, Model, Out, PrecisionOption, RecipeFile
from treescout.cli.tables import show_rows

app = typer.Typer()
app.add_typer(species.app)

Gsd = Annotated[float | None, Option(help="Metres a pixel, for COCO images that do not give theirs.")]


@app.command()
def label(recipe: RecipeFile, out: Out, data: Data = None) -> None:
    """Have large models improve the labels for `train`.

    They outline boxes and complete partial labels. Downloads the models that the recipe names.
    """
    with progress_bars() as progress:
        card = workflows.label(recipe, out, data=data, progress=progress)
    for name, value in card.accuracy.items():
        typer.echo(f"The teacher's {name}: {value}")
    typer.echo(f"The model-labelled sets are in {out}; a set's `labels` key makes `train` use them.")


@app.command()
def train(recipe: RecipeFile, out: Out, data: Data = None) -> None:
    """Train a network. The same command again resumes it.

    Downloads the pretrained weights that the recipe asks for.
    """
    with progress_bars() as progress:
        card = workflows.train(recipe, out, data=data, progress=progress)
    for name, value in card.accuracy.items():
        typer.echo(f"{name}: {value}")
    typer.echo(f"The weights are in {out}; `treescout export` makes a bundle of them.")


@app.command()
def evaluate(
    labelled: Annotated[Path, Argument(help="A COCO set, GeoTIFFs with --crowns, labelled crops, or a recipe.")],
    out: Out,
    of_species: Annotated[bool, Option("--species", help="Score TreeSpecViT, and not the finder.")] = False,
    crowns: Annotated[Path | None, Option(metavar="FILE", help="A layer of polygons or boxes.")] = None,
    layer: Annotated[str | None, Option(help="Its name, if the file holds several.")] = None,
    area: Annotated[Path | None, Option(metavar="FILE", help="Polygons around what was labelled.")] = None,
    area_layer: Annotated[str | None, Option(help="Their layer, if the file holds several.")] = None,
    gsd: Gsd = None,
    data: Data = None,
    pictures: Annotated[int, Option(min=0, help="The most overlays to draw.")] = 24,
    model: Model = None,
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
    config: ConfigFile = None,
) -> None:
    """Score the crown finder or the species on labelled images.

    It also draws the result. Of a recipe, it scores the images that are kept out of training.
    """
    if of_species:
        with progress_bars() as progress:
            scored = workflows.evaluate_species(
                labelled, out, model=model, data=data, engine=engine, precision=precision, progress=progress
            )
        show_rows([{"species": name, **figures} for name, figures in scored.species.items()])
        typer.echo(
            f"{', '.join(f'{name} {value}' for name, value in scored.pooled.items())}. The results are in {out}."
        )
        return
    with progress_bars() as progress:
        evaluation = workflows.evaluate(
            labelled,
            out,
            crowns=crowns,
            layer=layer,
            area=area,
            area_layer=area_layer,
            gsd_m=gsd,
            data=data,
            pictures=pictures,
            model=model,
            engine=engine,
            precision=precision,
            config=config,
            progress=progress,
        )
    for site, figures in evaluation.rows():
        typer.echo(f"{site}: {', '.join(f'{name} {value}' for name, value in figures.items())}")
    typer.echo(f"At a threshold of {evaluation.threshold}, in {evaluation.precision}. The results are in {out}.")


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
    gsd: Gsd = None,
    config: ConfigFile = None,
) -> None:
    """Fit a bundle's INT8 graphs to your own images. Needs no labels."""
    with progress_bars() as progress:
        manifest = workflows.calibrate(
            sources, out, model=model, ranges=ranges, gsd_m=gsd, config=config, progress=progress
        )
    show_gates(manifest)
    typer.echo(f"The bundle is in {out}.")

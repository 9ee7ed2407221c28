"""The commands that teach, name and study species."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from treescout import workflows
from treescout.cli.console import progress_bars
from treescout.cli.options import Data, EngineOption, Model, Out, PrecisionOption, RecipeFile
from treescout.cli.tables import show_rows

if TYPE_CHECKING:
    from treescout.workflows import SpeciesScore

app = typer.Typer()

Labels = Annotated[str, Argument(help="A folder of species folders, a CSV of crops, or an archive's .gpkg or URL.")]
Seeds = Annotated[int, Option(min=1, help="How often to train each network, each time on another split.")]


@app.command()
def teach(
    labels: Labels,
    out: Annotated[Path, Option(metavar="BUNDLE", help="The folder to write.")],
    model: Model = None,
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Teach the model your own species. Each needs three trees or more."""
    with progress_bars() as progress:
        taught = workflows.teach(labels, out, model=model, engine=engine, precision=precision, progress=progress)
    figures = ("species", "trees", "precision", "recall")
    show_rows([{name: getattr(each, name) for name in figures} | {"advice": _advice(each)} for each in taught.species])
    _show_left_out(taught.left_out)
    right = "" if taught.precision_when_named is None else f", {taught.precision_when_named:.0%} of them rightly"
    typer.echo(f"Cross-validated: macro-F1 {taught.macro_f1:.2f}; {taught.share_named:.0%} of trees are named{right}.")
    places = " and ".join(f"{each.radius_km:g} km of {each.name}" for each in taught.head.card.regions)
    typer.echo(f"It holds within {places}." if places else "These trees have no place, so it is used anywhere.")
    typer.echo(f"The bundle is in {out}; give it to `run`, `classify` or `relabel` with --model.")


def _advice(score: "SpeciesScore") -> str | None:
    advice = [
        "needs more examples" * (score.needs_more or not score.named),
        f"is confused with {score.confused_with}" * bool(score.needs_more and score.confused_with),
        "is all in one group, so its figures flatter it" * score.one_group,
        "will only be a best guess" * (not score.named),
    ]
    return "; ".join(filter(None, advice)) or None


@app.command()
def classify(
    crops: Annotated[Path, Argument(help="A folder of pictures, each of one crown.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write. It must be new.")],
    place: Annotated[tuple[float, float] | None, Option(metavar="LAT LON", help="Where the trees stand.")] = None,
    model: Model = None,
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Name the species of each crop."""
    with progress_bars() as progress:
        rows = workflows.classify(
            crops, out, place=place, model=model, engine=engine, precision=precision, progress=progress
        )
    unknown = sum(row["species"] != row["best_guess"] for row in rows)
    typer.echo(f"Of {len(rows)} crops, {len(rows) - unknown} are named and {unknown} unknown. The table is {out}.")


@app.command()
def relabel(
    archive: Annotated[str, Argument(help="A .gpkg file or a postgresql:// URL.")],
    model: Annotated[Path, Option(metavar="BUNDLE", help="A bundle from `teach`.")],
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Name an archive's trees with a taught model. Verified names stay."""
    with progress_bars() as progress:
        done = workflows.relabel(archive, model=model, engine=engine, precision=precision, progress=progress)
    typer.echo(f"The model names {done.named} of {done.trees} trees. The others are unknown, with a best guess.")
    if done.outside:
        typer.echo(f"{done.outside} trees lie outside the regions that it was taught in, and are left as they were.")


@app.command()
def ablate(recipe: RecipeFile, out: Out, data: Data = None, seeds: Seeds = 3) -> None:
    """Train TreeSpecViT with and without each module. This is the paper's Table 6."""
    with progress_bars() as progress:
        rows = workflows.ablate(recipe, out, data=data, seeds=seeds, progress=progress)
    show_rows(rows)


@app.command()
def compare(recipe: RecipeFile, out: Out, data: Data = None, seeds: Seeds = 1) -> None:
    """Train TreeSpecViT and timm's models alike. This is the paper's Table 4.

    Downloads their pretrained weights.
    """
    with progress_bars() as progress:
        rows = workflows.compare_networks(recipe, out, data=data, seeds=seeds, progress=progress)
    show_rows(rows)


@app.command()
def sensitivity(labels: Labels, out: Out, model: Model = None) -> None:
    """Find the image statistics that set each species apart."""
    with progress_bars() as progress:
        result = workflows.sensitivity(labels, out, model=model, progress=progress)
    show_rows(
        [
            {"species": name, "trees": own.trees, "features": len(own.features), "f1": own.test and own.test["f1"]}
            for name, own in result.species.items()
        ]
    )
    _show_left_out(result.left_out)
    typer.echo(f"An SVM on {len(result.selected)} features has a macro-F1 of {result.svm.test['f1']:.2f} on the test.")
    typer.echo(f"The results are in {out}; open {out / 'report.html'}.")


def _show_left_out(left_out: dict[str, int]) -> None:
    for species, trees in left_out.items():
        typer.echo(f"{species} is left out: it has {trees} tree{'s' * (trees > 1)}, and needs at least 3.")

"""The commands that fill and use an archive."""

from collections import Counter
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from treescout import workflows
from treescout.cli.console import progress_bars, show_coupling, stop_on_signal
from treescout.cli.looking import ActivityFile
from treescout.cli.tables import show_rows

if TYPE_CHECKING:
    from treescout.workflows import Synced

app = typer.Typer()
archive_app = typer.Typer(no_args_is_help=True, help="Import, summarise, edit and export an archive's trees.")
app.add_typer(archive_app, name="archive")

ARCHIVE = "A .gpkg file or a postgresql:// URL."
Archive = Annotated[str, Argument(help=ARCHIVE)]
Buffers = Annotated[list[Path], Argument(help="Buffers, or folders that have them somewhere inside.")]
Crs = Annotated[str | None, Option("--crs", metavar="CRS", help="Such as EPSG:25832.")]
ListFile = Annotated[Path | None, Option(metavar="FILE.csv", help="Write the list here, and print only its counts.")]


@app.command()
def sync(
    buffers: Buffers,
    to: Annotated[str, Option(metavar="ARCHIVE", help=ARCHIVE)],
    follow: Annotated[bool, Option("--follow", help="Keep syncing and retrying until the flights end.")] = False,
    ended: Annotated[bool, Option("--ended", help="The flights are over, although they were cut off.")] = False,
    flown: Annotated[datetime | None, Option(help="The flights' date, if it is missing or wrong.")] = None,
    couple: Annotated[Path | None, Option(metavar="DIR", help="Then refresh the coupling analysis here.")] = None,
    activity: ActivityFile = None,
) -> None:
    """Add flights to an archive. It is safe to repeat and to interrupt."""
    with stop_on_signal() if follow else nullcontext() as stop, progress_bars() as progress:
        workflows.sync(
            buffers,
            to,
            follow=follow,
            ended=ended,
            flown=flown,
            couple=couple,
            activity=activity,
            stop=stop,
            report=_show_synced,
            coupled=lambda coupling: show_coupling(coupling, couple or Path()),
            progress=progress,
        )


@app.command()
def prune(buffers: Buffers, archive: Annotated[str, Option("--archive", metavar="ARCHIVE", help=ARCHIVE)]) -> None:
    """Delete the buffers that an archive holds whole."""
    for path, reason in workflows.prune(buffers, archive).items():
        typer.echo(f"Kept {path}: {reason}." if reason else f"Deleted {path}.")


@archive_app.command("import")
def import_(
    archive: Archive,
    register: Annotated[Path, Argument(help="A GeoPackage, Shapefile, GeoJSON or CSV file.")],
    id_column: Annotated[str | None, Option(metavar="NAME", help="If it has no usual name.")] = None,
    species_column: Annotated[str | None, Option(metavar="NAME", help="If it has no usual name.")] = None,
    crs: Crs = None,
    layer: Annotated[str | None, Option(metavar="NAME", help="If the file has several.")] = None,
    replace: Annotated[bool, Option("--replace", help="Remove the entries that this file lacks.")] = False,
) -> None:
    """Import a tree register, and match it to the trees."""
    _show_results(
        workflows.import_register(
            archive, register, id_column=id_column, species_column=species_column, crs=crs, layer=layer, replace=replace
        )
    )
    typer.echo("`treescout archive compare` lists them.")


@archive_app.command()
def compare(archive: Archive, out: ListFile = None) -> None:
    """List the register's matched and missing trees, and the new ones."""
    rows = workflows.compare_register(archive, out=out)
    if not out:
        show_rows(rows)
    _show_results(rows)


@archive_app.command()
def summary(archive: Archive) -> None:
    """Count the standing trees by species and by size."""
    inventory = workflows.summarise_archive(archive)
    show_rows(inventory.by_species)
    typer.echo()
    show_rows(inventory.by_size)


@archive_app.command()
def asymmetric(
    archive: Archive,
    min_ratio: Annotated[float, Option(min=1, help="Of the major to the minor diameter.")] = 1.5,
    out: ListFile = None,
) -> None:
    """List the lopsided crowns that may deserve an inspection."""
    rows = workflows.screen_asymmetric(archive, min_ratio=min_ratio, out=out)
    if not out:
        show_rows(rows)
    typer.echo(f"Crowns at least {min_ratio:g} times as long as they are wide: {len(rows)}.")


@archive_app.command()
def export(
    archive: Archive,
    file: Annotated[Path, Argument(help="Ends in .gpkg, .geojson, .csv, .kml, .shp or .parquet.")],
    crs: Crs = None,
    with_gone: Annotated[bool, Option("--with-gone", help="Include the trees that are gone.")] = False,
) -> None:
    """Write the trees in another format."""
    typer.echo(f"{workflows.export_archive(archive, file, crs=crs, with_gone=with_gone)} trees are in {file}.")


@archive_app.command()
def show(
    archive: Archive,
    tree_id: Annotated[int, Argument(min=0, max=1 << 62)],
    crops: Annotated[Path | None, Option(metavar="DIR", help="Save its best crops here.")] = None,
) -> None:
    """Trace a tree to its flights, frames and model."""
    trace = workflows.trace_tree(archive, tree_id, crops=crops)
    for column, value in (trace.tree or {"deleted": "yes"}).items():
        if value is not None and column not in ("fid", "geom"):
            typer.echo(f"{column}: {value}")
    typer.echo()
    columns = ("flight_id", "flown", "model", "finding", "species", "diameter_m", "height_m")
    show_rows([{each: row[each] for each in columns} | {"frames": " ".join(row["frames"])} for row in trace.history])


@archive_app.command()
def edit(
    archive: Archive,
    tree_id: Annotated[int, Argument(min=0, max=1 << 62)],
    species: Annotated[str | None, Option(help='The verified species; "" hands it back to the model.')] = None,
    note: Annotated[str | None, Option(help="Any text.")] = None,
    outline: Annotated[str | None, Option(metavar="WKT", help="A polygon in the archive's CRS.")] = None,
    delete: Annotated[bool, Option("--delete", help="It is no tree. No later flight brings it back.")] = False,
) -> None:
    """Correct a tree. No sync overwrites that."""
    workflows.edit_tree(archive, tree_id, species=species, note=note, outline=outline, delete=delete)
    typer.echo(f"Tree {tree_id} is {'deleted' if delete else 'corrected'}.")


def _show_results(rows: list[dict[str, Any]]) -> None:
    counts = Counter(row["result"] for row in rows)
    typer.echo(", ".join(f"{counts[result]} {result}" for result in ("matched", "new", "missing", "not flown")) + ".")


def _show_synced(path: Path, synced: "Synced") -> None:
    lines = [f"{path} is flight {synced.flight_id}, of {synced.frames} frames."]
    if joined := synced.joined:
        lines.append(
            f"{joined.new} new, {joined.seen_again} seen again, {joined.not_seen} not seen, {joined.gone} gone."
        )
        if synced.shift_m:
            lines.append("It was moved {:.1f} m east and {:.1f} m north, onto the archive.".format(*synced.shift_m))
        if joined.doubted:
            lines.append(
                f"{joined.doubted} places look bare, but their trees are not taken to be gone: the flight does not "
                "line up with the archive, or shows its trees too poorly."
            )
    else:
        lines.append("The archive has its trees already.")
    if not synced.ended:
        lines.append("Its trees are provisional. If it is over, sync it with --ended.")
    typer.echo("\n  ".join(lines))

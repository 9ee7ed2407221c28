"""`archive`: registers, edits, summaries and exports."""

from dataclasses import dataclass
from pathlib import Path

import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from treescout.archive import exports, inventory
from treescout.archive.inventory import Trace
from treescout.archive.ledger import Ledger
from treescout.archive.stores.base import Row
from treescout.archive.stores.opening import open_archive
from treescout.edge.errors import InputError
from treescout.edge.files import require_unused, staged
from treescout.edge.geodesy import MapGrid, middle_place
from treescout.edge.species import spelt_as

Archive = Path | str
"""A .gpkg file, a run's folder or a postgresql:// URL."""

MAX_MOVE_M = 50.0
COMPARED: dict[str, type] = {"result": str, "asset_id": str, "tree_id": int, "species": str, "lat": float, "lon": float}
SCREENED: dict[str, type] = {"tree_id": int, "asset_id": str, "species": str}
SCREENED |= dict.fromkeys(("ratio", "major_m", "minor_m", "height_m", "lat", "lon"), float)


@dataclass(frozen=True)
class Inventory:
    by_species: list[Row]
    by_size: list[Row]


def import_register(
    archive: Archive,
    file: Path | str,
    *,
    id_column: str | None = None,
    species_column: str | None = None,
    crs: str | None = None,
    layer: str | None = None,
    replace: bool = False,
) -> list[Row]:
    """Add a register's entries, in place of any with the same IDs or with `replace` of all, and compare."""
    from treescout.archive import imports, register  # with GDAL and SciPy, which the other commands do not wait for

    found = imports.read_register(
        Path(file), id_column=id_column, species_column=species_column, crs=_crs(crs), layer=layer
    )
    with open_archive(archive, may_be_new=True) as store:
        if not store.exists():
            middle = found.lonlats[middle_place(found.lonlats.tolist())].tolist()
            found.rows(grid := MapGrid.around(*middle))  # a bad one must not leave an empty archive behind
            store.create(grid, middle)
        register.import_register(store, found.rows(store.grid), replace=replace)
        with store.reading():
            return register.compare_register(store)


def compare_register(archive: Archive, *, out: Path | str | None = None) -> list[Row]:
    """The register's entries and the trees that it lacks, each with its `result`. `out` is a CSV file for them."""
    from treescout.archive import register

    with open_archive(archive) as store, store.reading():
        if not store.number("SELECT count(*) FROM register"):
            raise InputError(f"{store.name} has no register; `treescout archive import` reads one")
        rows = register.compare_register(store)
    if out:
        exports.export_table(rows, COMPARED, Path(out))
    return rows


def summarise_archive(archive: Archive) -> Inventory:
    """The standing trees, by species and by crown diameter."""
    with open_archive(archive) as store, store.reading():
        measures = inventory.measures_of(inventory.current_trees(store, list(inventory.MEASURES)))
    return Inventory(inventory.by_species(measures), inventory.by_size(measures))


def screen_asymmetric(archive: Archive, *, min_ratio: float = 1.5, out: Path | str | None = None) -> list[Row]:
    """The standing crowns whose major diameter is at least `min_ratio` times their minor one."""
    with open_archive(archive) as store, store.reading():
        rows = inventory.asymmetric(store, min_ratio, SCREENED)
    if out:
        exports.export_table(rows, SCREENED, Path(out))
    return rows


def export_archive(archive: Archive, file: Path | str, *, crs: str | None = None, with_gone: bool = False) -> int:
    """Write the trees in the format that the file's suffix names, and return how many there are."""
    wanted = _crs(crs)
    with open_archive(archive) as store, store.reading():
        batches = inventory.current_batches(store, with_gone=with_gone)
        export = exports.gather_trees(batches, store.grid.crs, Path(file), wanted)
    return export.write()


def trace_tree(archive: Archive, tree_id: int, *, crops: Path | str | None = None) -> Trace:
    """A tree's record, history and best crops. `crops` is a folder to save those in."""
    with open_archive(archive) as store, store.reading():
        trace = inventory.trace(store, tree_id)
    if crops:
        require_unused(Path(crops))
        with staged(Path(crops)) as draft:
            draft.mkdir()
            for number, crop in enumerate(trace.crops, 1):
                (draft / f"tree{tree_id}-{number}.jpg").write_bytes(crop.jpeg)
    return trace


def edit_tree(
    archive: Archive,
    tree_id: int,
    *,
    species: str | None = None,
    note: str | None = None,
    outline: str | None = None,
    delete: bool = False,
) -> None:
    """Edit a tree as one would in QGIS. `outline` is WKT in the archive's CRS, and an empty text takes an edit back."""
    changes: Row = {"note": note or None} if note is not None else {}
    if species is not None:
        changes |= {"species": " ".join(species.split()) or None, "verified": bool(species.strip())}
    if outline is not None:
        changes["geom"] = _polygon(outline) if outline else None
    if bool(changes) == delete:
        raise InputError("give either --delete, or one or more of --species, --note and --outline")
    with open_archive(archive) as store, store.transaction():
        ledger = Ledger(store)
        (entry,) = ledger.entries([tree_id])
        if entry.row is None:
            raise InputError(f"{store.name} has no tree {tree_id}")
        if changes.get("geom") and entry.outline_m and not changes["geom"].dwithin(entry.outline_m, MAX_MOVE_M):
            raise InputError(f"that outline is far from the tree; give it in {store.grid.crs.name}")
        if changes.get("species"):
            in_use = store.query("SELECT DISTINCT species FROM trees WHERE tree_id <> ? AND species <> ''", [tree_id])
            changes["species"] = spelt_as(changes["species"], sorted(name for (name,) in in_use))
        if delete:
            store.delete("trees", "tree_id", [tree_id])
        else:
            ledger.edit({tree_id: changes})


def _polygon(wkt: str) -> shapely.Geometry:
    shape = shapely.from_wkt(wkt, on_invalid="ignore")
    if not isinstance(shape, shapely.Polygon) or not shape.is_valid or shape.is_empty:
        raise InputError("--outline must be a valid POLYGON in WKT")
    return shapely.force_2d(shape)


def _crs(name: str | None) -> CRS | None:
    try:
        return CRS(name) if name else None
    except CRSError as error:
        raise InputError(f"{name} is not a known CRS; name one as EPSG:25832 does") from error

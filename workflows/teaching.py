"""`teach`, `classify` and `relabel`: a site's own species, without PyTorch."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treescout.calibration.crop_files import list_crops, read_crop
from treescout.calibration.examples import Examples
from treescout.calibration.head import Taught, teach_head
from treescout.calibration.one_class import ONE_CLASS, OneClassModels
from treescout.edge.bundle import HEAD, Bundle
from treescout.edge.embedder import Embedder
from treescout.edge.engines.selection import EngineChoice, PrecisionChoice, check_choice
from treescout.edge.errors import InputError
from treescout.edge.files import require_new, require_unused, staged
from treescout.edge.images import resize
from treescout.edge.manifest import Credit
from treescout.edge.progress import Progress, silent
from treescout.edge.species import UNKNOWN
from treescout.workflows.engines import ready_engine
from treescout.workflows.pictures import read_pictures

if TYPE_CHECKING:
    from treescout.archive.naming import Relabelled

log = logging.getLogger(__name__)

CLASSIFIED: dict[str, type] = {"file": str, "species": str, "confidence": float, "best_guess": str}


def teach(
    labels: Path | str,
    out: Path | str,
    *,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> Taught:
    """Copy a bundle to `out`, with a head for the species of `labels`.

    `labels` is a folder of species folders, a CSV of crops, or an archive with verified trees.
    """
    bundle = Bundle.open(model)
    require_unused(Path(out))
    pictures = read_pictures(labels, only_for=bundle.manifest.treespecvit.backbone_id)
    examples = pictures.examples.teachable()
    with open_embedder(bundle, engine, precision, progress) as embedder:
        embeddings = pictures.embeddings(embedder)
    with staged(Path(out)) as draft:
        return teach_bundle(bundle, examples, embeddings, pictures.source, draft)


def classify(
    crops: Path | str,
    out: Path | str | None = None,
    *,
    place: tuple[float, float] | None = None,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Name each crop in a folder and below it. `out` is a CSV file for the rows.

    `place` is the trees' latitude and longitude. Without it they are taken to be where a head of your own was taught,
    and the head that ships only guesses.
    """
    from treescout.archive.exports import export_table

    bundle, root = Bundle.open(model), Path(crops)
    if out and Path(out).suffix.lower() != ".csv":
        raise InputError(f"--out is a table; end {out} in .csv")
    if out:
        require_new(Path(out))
    if place and not (abs(place[0]) <= 90 and abs(place[1]) <= 180):
        raise InputError(f"--place is a latitude and then a longitude, in degrees, and not {place[0]} {place[1]}")
    files = list_crops(root)
    with open_embedder(bundle, engine, precision, progress) as embedder:
        lonlat = np.tile(place[::-1], (len(files), 1)) if place else None
        names = bundle.head().name(embedder(files, read_crop), lonlat)
    if not place and bundle.manifest.head == Bundle.open().manifest.head:
        regions = " and ".join(region.name for region in bundle.manifest.head.regions)
        log.info("This model knows only the trees around %s, so without a --place there it only guesses.", regions)
        names = replace(names, species=np.full(len(files), UNKNOWN, object))
    relative = [path.relative_to(root if root.is_dir() else root.parent).as_posix() for path in files]
    columns = relative, names.species, names.confidence.astype(float).round(3).tolist(), names.best_guess
    rows = [dict(zip(CLASSIFIED, row, strict=True)) for row in zip(*columns, strict=True)]
    if ONE_CLASS in bundle.manifest.files:
        for row, opinion in zip(rows, _second_opinions(bundle, files, names.best_guess, progress), strict=True):
            row["second_opinion"] = opinion
    if out:
        export_table(rows, {column: CLASSIFIED.get(column, str) for column in rows[0]}, Path(out))
    return rows


def relabel(
    archive: Path | str,
    *,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> "Relabelled":
    """Name an archive's trees with a bundle's head. Verified names stay, as do trees outside the head's regions."""
    from treescout.archive.naming import relabel_archive
    from treescout.archive.stores.opening import open_archive

    bundle = Bundle.open(model)
    with open_archive(archive) as store, open_embedder(bundle, engine, precision, progress) as embedder:
        return relabel_archive(store, bundle.head(), embedder, progress)


def open_embedder(bundle: Bundle, engine: EngineChoice, precision: PrecisionChoice, progress: Progress) -> Embedder:
    check_choice(bundle, engine, precision)
    return Embedder(bundle, lambda: ready_engine(bundle, engine, precision, progress=progress), progress)


def teach_bundle(
    bundle: Bundle,
    examples: Examples,
    embeddings: np.ndarray,
    source: str,
    folder: Path,
    more_files: dict[str, bytes] | None = None,
) -> Taught:
    credit = Credit(name=source, licence="its owner's", credit="the labels that it was taught")
    taught = teach_head(examples, embeddings, bundle.manifest.treespecvit, credit)
    bundle.copy_files(folder)
    (folder / ONE_CLASS).unlink(missing_ok=True)  # it is of the species that the bundle knew before
    for name, content in {HEAD: taught.head.to_bytes(), **(more_files or {})}.items():
        (folder / name).write_bytes(content)
    Bundle.seal(folder, bundle.manifest.model_copy(update={"head": taught.head.card}))
    return taught


def _second_opinions(bundle: Bundle, files: list[Path], guesses: np.ndarray, progress: Progress) -> list[str | None]:
    """Whether the one-class model of each crop's best guess accepts it, if that model is good enough to be asked."""
    from treescout.calibration.statistics.table import measure_all

    models = OneClassModels.from_bytes(bundle.file(ONE_CLASS).read_bytes())
    side_px = int(models.side_px[0])

    def read(path: Path) -> np.ndarray:
        return resize(read_crop(path), side_px, side_px) if side_px else read_crop(path)

    strangeness, own = models.strangeness(measure_all(files, read, progress)), models.species == guesses[:, None]
    agrees, asked = (own & (strangeness <= 1)).any(axis=1), (own & models.trusted).any(axis=1)
    return [("doubts", "agrees")[yes] if able else None for yes, able in zip(agrees.tolist(), asked, strict=True)]

"""`review`: a local page for naming an archive's trees."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from threading import Event

from treescout.archive.pages.rendering import is_ours
from treescout.archive.review.desk import Desk, State
from treescout.archive.review.server import serving
from treescout.archive.stores.opening import archive_in, open_archive
from treescout.edge.bundle import Bundle
from treescout.edge.errors import InputError
from treescout.edge.progress import silent
from treescout.workflows.folders import REPORT, archive_title, beside_archive
from treescout.workflows.reporting import report, report_page
from treescout.workflows.teaching import open_embedder, relabel, teach

MODELS = "models"
POLL_S = 0.2  # on Windows, a wait without a timeout does not hear Ctrl-C


def review(
    archive: Path | str,
    *,
    out: Path | str | None = None,
    model: Path | str | None = None,
    port: int = 0,
    ready: Callable[[str], None] = print,
    stop: Event | None = None,
) -> None:
    """Serve the page until `stop` is set, and give its address to `ready`. Each teaching leaves a bundle in `out`."""
    archive, bundle, stop = archive_in(archive), Bundle.open(model), stop or Event()
    with open_archive(archive) as store:
        title = archive_title(archive, store.name)
        if not store.query("SELECT 1 FROM trees WHERE views > 0 LIMIT 1"):
            raise InputError(f"{store.name} has no tree that a flight has seen, so there is nothing to review")
    models = Path(out) if out else beside_archive(archive, MODELS)
    if models.exists() and not models.is_dir():
        raise InputError(f"{models} is not a folder; choose another --out")

    def teach_and_relabel() -> State:
        folder = next(each for each in (models / str(number) for number in count(1)) if not each.exists())
        taught = teach(archive, folder, model=model)
        relabel(archive, model=folder)
        figures = {name: getattr(taught, name) for name in ("macro_f1", "share_named", "precision_when_named")}
        species = [asdict(each) for each in taught.species]
        return {**figures, "species": species, "left_out": list(taught.left_out.items()), "model": str(folder)}

    with open_embedder(bundle, "auto", "auto", silent) as embedder:
        desk = Desk(partial(open_archive, archive), embedder, teach_and_relabel)
        with serving(desk, title, partial(report_page, archive), port) as address:
            ready(address)
            while not stop.wait(POLL_S):
                pass
    if desk.changed and isinstance(archive, Path) and is_ours(beside_archive(archive, REPORT)):
        report(archive)

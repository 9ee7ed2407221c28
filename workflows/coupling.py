"""`couple`: canopy and people on one grid."""

from pathlib import Path

from treescout.archive.coupling.analysis import Coupling, analyse
from treescout.archive.coupling.outputs import backdrop, require_own, write_outputs
from treescout.archive.coupling.settings import Activity
from treescout.archive.stores.opening import archive_in, open_archive
from treescout.edge.documents import settings
from treescout.edge.errors import InputError
from treescout.edge.progress import Progress, silent
from treescout.workflows.folders import archive_title


def couple(
    archive: Path | str, out: Path | str, *, activity: Activity | Path | str | None = None, progress: Progress = silent
) -> Coupling:
    """Analyse an archive into the folder `out`, in place of any earlier analysis there.

    Without `activity`, this gives the vegetation half alone.
    """
    archive, checked = archive_in(archive), check_coupling(out, activity)
    folder = Path(activity).parent if isinstance(activity, Path | str) else Path()
    with open_archive(archive) as store, store.reading():
        analysis = analyse(store, checked, folder, progress)
        mosaics, title = backdrop(store, analysis), archive_title(archive, store.name)
    write_outputs(analysis, mosaics, title, Path(out))
    return analysis.coupling


def check_coupling(out: Path | str, activity: Activity | Path | str | None) -> Activity:
    """What can be checked before there is an archive."""
    require_own(Path(out))
    checked = settings(activity, Activity)
    if isinstance(activity, Path | str) and not checked.model_fields_set:
        raise InputError(f"{activity} is empty; docs/coupling.md says what goes into it")
    return checked

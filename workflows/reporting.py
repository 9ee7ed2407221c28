"""`report`: one page about an archive."""

from pathlib import Path

from treescout.archive.pages.rendering import require_replaceable, write_page
from treescout.archive.report.page import render_report
from treescout.archive.stores.opening import archive_in, open_archive
from treescout.edge.errors import InputError
from treescout.workflows.folders import REPORT, archive_title, beside_archive


def report(archive: Path | str, out: Path | str | None = None) -> Path:
    """Write the report of an archive, or of a run's folder, and return its path. An older report is replaced."""
    archive = archive_in(archive)
    path = Path(out) if out else beside_archive(archive, REPORT)
    path = path / REPORT if path.is_dir() else path
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page; end {path.name} in .html")
    require_replaceable(path)
    write_page(path, report_page(archive))
    return path


def report_page(archive: Path | str) -> bytes:
    with open_archive(archive) as store, store.reading():
        return render_report(store, archive_title(archive, store.name))

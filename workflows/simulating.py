"""`simulate` and `demo`."""

from pathlib import Path

from treescout.edge.documents import settings
from treescout.edge.files import require_unused, staged
from treescout.edge.progress import Progress, silent
from treescout.simulation.flight import Survey, write_flight
from treescout.workflows.mapping import run
from treescout.workflows.summary import Summary


def simulate(
    out: Path | str,
    survey: Survey | Path | str | None = None,
    *,
    seed: int | None = None,
    progress: Progress = silent,
) -> Survey:
    """Render a flight over a made-up park into `out`: `images/` and `truth.geojson`."""
    survey = settings(survey, Survey)
    if seed is not None:
        survey = survey.model_copy(update={"seed": seed})
    require_unused(Path(out))
    with staged(Path(out)) as draft:
        write_flight(survey, draft, progress)
    return survey


def demo(out: Path | str = "treescout-demo", *, progress: Progress = silent) -> Summary:
    """Simulate a flight into `out/flight`, unless it is there already, and map it into `out`."""
    flight = Path(out) / "flight"
    if not (flight / "truth.geojson").exists():
        simulate(flight, progress=progress)
    return run(flight / "images", out, progress=progress)

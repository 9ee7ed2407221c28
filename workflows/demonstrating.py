"""`demo`: the whole story, on a made-up park."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import shapely

from treescout.archive.coupling.analysis import Coupling
from treescout.archive.inventory import current_trees
from treescout.archive.ledger import Ledger
from treescout.archive.stores.base import Row
from treescout.archive.stores.opening import TREES, open_archive
from treescout.edge.progress import Progress, silent
from treescout.edge.species import UNKNOWN
from treescout.simulation.site import ACTIVITY
from treescout.workflows.coupling import couple
from treescout.workflows.mapping import run
from treescout.workflows.reporting import report
from treescout.workflows.simulating import TRUTH, simulate
from treescout.workflows.summary import Summary
from treescout.workflows.teaching import relabel, teach

EXAMPLES = 5  # of each species


@dataclass(frozen=True)
class Demo:
    summary: Summary
    verified: int
    named: int  # by the model, of the other trees
    right: int  # of those, by the park's truth
    coupling: Coupling
    report: Path


def demo(out: Path | str = "treescout-demo", *, progress: Progress = silent) -> Demo:
    """Fly a made-up park into `out`, teach its species from a few trees, couple and report."""
    out = Path(out)
    flight, archive, model = out / "flight", out / TREES, out / "model"
    if not (flight / TRUTH).exists():
        simulate(flight, progress=progress)
    summary = run(flight / "images", out, progress=progress)
    trees = with_truth(archive, flight / TRUTH)
    if not model.exists():
        _name_a_few(archive, trees)
        teach(archive, model, progress=progress)
    if not any(row["best_guess"] for row in trees):
        relabel(archive, model=model, progress=progress)
    coupling = couple(archive, out / "coupling", activity=flight / "site" / ACTIVITY, progress=progress)

    trees = with_truth(archive, flight / TRUTH)
    named = [row for row in trees if not row["verified"] and row["species"] != UNKNOWN]
    verified, right = sum(bool(row["verified"]) for row in trees), sum(row["species"] == row["kind"] for row in named)
    return Demo(summary, verified, len(named), right, coupling, report(archive))


def with_truth(archive: Path, truth: Path) -> list[Row]:
    """The archive's trees, each with the `kind` of the true tree in which it lies, if any."""
    features = json.loads(truth.read_bytes())["features"]
    with open_archive(archive) as store, store.reading():
        trees = [row | {"kind": None} for row in current_trees(store) if row["views"]]
    index = shapely.STRtree([shapely.geometry.shape(each["geometry"]) for each in features])
    for found, true in index.query([shapely.Point(row["lon"], row["lat"]) for row in trees], "within").T:
        trees[found]["kind"] = features[true]["properties"]["kind"]
    return trees


def _name_a_few(archive: Path, trees: list[Row]) -> None:
    """As a person would on the review page."""
    counts, names = Counter[str](), {}
    for row in (row for row in trees if row["kind"]):
        counts[row["kind"]] += 1
        if counts[row["kind"]] <= EXAMPLES and not row["verified"]:
            names[row["tree_id"]] = {"species": row["kind"], "verified": True}
    with open_archive(archive) as store, store.transaction():
        Ledger(store).edit(names)

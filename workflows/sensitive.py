"""`sensitivity`: the image statistics that set each species apart."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from treescout.calibration.one_class import ONE_CLASS
from treescout.calibration.statistics.table import NAMES, measure_all
from treescout.edge.bundle import Bundle
from treescout.edge.files import require_unused, staged
from treescout.edge.progress import Progress, silent
from treescout.workflows.extras import require_torch
from treescout.workflows.pictures import read_pictures
from treescout.workflows.teaching import open_embedder, teach_bundle

if TYPE_CHECKING:
    from treescout.model.sensitive.analysis import Sensitivity


def sensitivity(
    labels: Path | str, out: Path | str, *, model: Path | str | None = None, progress: Progress = silent
) -> "Sensitivity":
    """Leave `features.csv`, `sensitivity.json`, `report.html` and `bundle/` in `out`. `labels` is as for `teach`."""
    require_torch("sensitivity")
    from treescout.archive.exports import export_table
    from treescout.model.sensitive.analysis import analyse
    from treescout.model.sensitive.report import render_report

    bundle = Bundle.open(model)
    require_unused(Path(out))
    pictures = read_pictures(labels)
    examples = pictures.examples.teachable()
    views = measure_all(range(len(pictures.names)), pictures.read, progress)
    trees = np.zeros((len(examples), len(NAMES)))
    np.add.at(trees, examples.owner, views[examples.view] / np.bincount(examples.owner)[examples.owner, None])
    result, models = analyse(examples, trees, NAMES, progress)
    models = replace(models, side_px=models.side_px + pictures.side_px)

    species = pictures.examples.species[pictures.examples.owner]
    rows = [
        {"file": name, "species": own, **dict(zip(NAMES, row, strict=True))}
        for name, own, row in zip(pictures.names, species, views.tolist(), strict=True)
    ]
    with staged(Path(out)) as draft, open_embedder(bundle, "auto", "auto", progress) as embedder:
        export_table(rows, {"file": str, "species": str} | dict.fromkeys(NAMES, float), draft / "features.csv")
        (draft / "sensitivity.json").write_text(result.model_dump_json(indent=2), encoding="utf-8")
        (draft / "report.html").write_text(render_report(result, examples.species, trees), encoding="utf-8")
        embeddings = pictures.embeddings(embedder)
        teach_bundle(bundle, examples, embeddings, pictures.source, draft / "bundle", {ONE_CLASS: models.to_bytes()})
    return result

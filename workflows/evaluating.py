"""`evaluate`: the crown finder against labels."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import shapely

from treescout.calibration.samples import spread
from treescout.edge.bundle import Bundle
from treescout.edge.config import Config
from treescout.edge.documents import Record, settings, validate
from treescout.edge.engines.selection import EngineChoice, PrecisionChoice
from treescout.edge.errors import InputError
from treescout.edge.files import require_unused, staged
from treescout.edge.finder import CrownFinder
from treescout.edge.images import encode_jpeg
from treescout.edge.progress import Progress, silent
from treescout.model.finder.overlays import draw_overlay
from treescout.model.finder.scoring import Score, score_image
from treescout.model.finder.sets import Images, read_set, split_set
from treescout.model.recipes import FinderRecipe, Labels
from treescout.workflows.engines import ready_engine
from treescout.workflows.modelling import read_recipe

Figures = dict[str, int | float]


class Evaluation(Record):
    """What `evaluation.json` holds. docs/training.md describes each figure."""

    model: str
    engine: str
    precision: str
    threshold: float
    pooled: Figures
    sites: dict[str, Figures]
    images: dict[str, Figures]

    def rows(self) -> list[tuple[str, Figures]]:
        return [*(self.sites.items() if len(self.sites) > 1 else ()), ("pooled", self.pooled)]


def evaluate(
    labelled: Path | str,
    out: Path | str,
    *,
    crowns: Path | str | None = None,
    layer: str | None = None,
    area: Path | str | None = None,
    area_layer: str | None = None,
    gsd_m: float | None = None,
    data: Path | str | None = None,
    pictures: int = 24,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    config: Config | Path | str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score a bundle's finder, and leave `evaluation.json` and `overlays/` in the folder `out`.

    `labelled` is a COCO set, GeoTIFFs with a layer of `crowns`, or a recipe, whose validation images are scored.
    """
    bundle, config, labelled, out = Bundle.open(model), settings(config, Config), Path(labelled), Path(out)
    card = bundle.manifest.finder
    require_unused(out)
    if labelled.suffix.lower() in (".yaml", ".yml"):
        images = _held_out(labelled, Path(data or labelled.parent))
    else:
        given = {"crowns": crowns, "layer": layer, "area": area, "area_layer": area_layer, "gsd_m": gsd_m}
        labels = validate({"path": labelled, "rgb_bands": config.rgb_bands, **given}, Labels, "the options")
        images = read_set(labels, Path(), card.gsd_m)

    drawn = set(spread(range(len(images)), pictures))
    sites, scores = defaultdict[str, Score](Score), {}
    with ready_engine(bundle, engine, precision, progress=progress) as networks, staged(out) as draft:
        (draft / "overlays").mkdir(parents=True)
        finder = CrownFinder(networks.crown_maps, card.gsd_m, config.crown_threshold or card.threshold)
        for number, each in enumerate(images):
            found = finder.find(each.image, each.gsd_m)
            outlines = shapely.polygons(found.outlines_px)
            scores[each.name] = score = score_image(each, outlines)
            sites[each.site or labelled.stem] += score
            if number in drawn:
                name = re.sub(r"[^\w-]+", "-", f"{number}-{each.name}")
                (draft / f"overlays/{name}.jpg").write_bytes(encode_jpeg(draw_overlay(each, outlines, found.canopy)))
            progress("Evaluating", number + 1, len(images))
        evaluation = Evaluation(
            model=bundle.id,
            engine=networks.name,
            precision=networks.precision,
            threshold=finder.threshold,
            pooled=sum(sites.values(), Score()).figures(),
            sites={name: score.figures() for name, score in sorted(sites.items())},
            images={name: score.figures() for name, score in scores.items()},
        )
        (draft / "evaluation.json").write_text(evaluation.model_dump_json(indent=2), encoding="utf-8")
    return evaluation


def _held_out(recipe: Path, data: Path) -> Images:
    """Split at the recipe's resolution, as in training, whichever bundle is scored."""
    plan = read_recipe(recipe)
    if not isinstance(plan, FinderRecipe):
        raise InputError(f"{recipe} trains TreeSpecViT; add --species to score that")
    entries = [each for each in plan.data if each.validation or each.validation_sites]
    images = [
        replace(image, name=f"{plan.name_of(entry)}/{image.name}", site=image.site or plan.name_of(entry))
        for entry in entries
        for image in split_set(entry.model_copy(update={"labels": None}), data, plan.gsd_m)[1]
    ]
    if not images:
        raise InputError(f"{recipe} keeps no image out of training, so there is nothing to score")
    return images

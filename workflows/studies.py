"""`evaluate` for species, `ablate` and `compare`: the measurements of the TreeSpecViT paper's section 4."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treescout.calibration.crop_files import list_examples, read_crop
from treescout.calibration.examples import Examples
from treescout.calibration.samples import spread
from treescout.calibration.scores import Confusion, calibration_error
from treescout.edge.bundle import MANIFEST, Bundle
from treescout.edge.documents import Record
from treescout.edge.engines.selection import EngineChoice, PrecisionChoice
from treescout.edge.errors import InputError
from treescout.edge.files import require_unused, staged
from treescout.edge.images import resize
from treescout.edge.manifest import HeadCard, TreeSpecViTCard
from treescout.edge.progress import Progress, silent
from treescout.edge.species import UNKNOWN, SpeciesHead, one_spelling
from treescout.edge.views import mean_of_views
from treescout.model.parts import claim_labels, read_part, resolve_default
from treescout.model.recipes import TreeSpecViTRecipe
from treescout.model.species.labels import TEST, read_labelled
from treescout.workflows.extras import require_torch
from treescout.workflows.modelling import claim, read_recipe
from treescout.workflows.teaching import open_embedder

if TYPE_CHECKING:
    from treescout.model.species.rivals import Entrants

MASKS = 8
SHOWN = 12  # names, in a message
Rows = list[dict[str, Any]]


class SpeciesEvaluation(Record):
    """What `evaluation.json` holds. docs/training.md describes each figure."""

    backbone: str
    trees: int
    pooled: dict[str, float]
    species: dict[str, dict[str, int | float]]
    confusion: list[list[int]]


def evaluate_species(
    labelled: Path | str,
    out: Path | str,
    *,
    model: Path | str | None = None,
    data: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> SpeciesEvaluation:
    """Score a bundle, or a folder left by `train`, and draw its confusion matrix, masks and losses into `out`.

    `labelled` is a folder of species folders, a CSV of crops, or a recipe, whose test part is scored.
    """
    require_torch("evaluate")
    from treescout.model.fitting import LOSSES
    from treescout.model.species import pictures
    from treescout.model.species.finetuning import outputs
    from treescout.model.treespecvit.network import TreeSpecViT
    from treescout.model.weights import load_weights

    folder, out = resolve_default(Path(model or "default")), Path(out)
    require_unused(out)
    card, weights = read_part(folder, "treespecvit", TreeSpecViTCard)
    head_card, layer = read_part(folder, "head", HeadCard)
    load_weights(network := TreeSpecViT(card.architecture), weights)
    examples, crops = _test_crops(Path(labelled), Path(data or Path(labelled).parent), card)
    if (folder / MANIFEST).exists():
        with open_embedder(Bundle.open(folder), engine, precision, progress) as embedder:
            embeddings = embedder(list(crops), np.asarray)
    else:
        embeddings = outputs(network, crops)
    head = SpeciesHead.from_bytes(head_card, layer.read_bytes())
    evaluation = _score(examples, mean_of_views(embeddings, examples.owner, examples.quality, len(examples)), head)

    shown = spread(np.argsort(examples.species[examples.owner], kind="stable").tolist(), MASKS)
    with staged(out) as draft:
        draft.mkdir()
        (draft / "evaluation.json").write_text(evaluation.model_dump_json(indent=2), encoding="utf-8")
        confusion = Confusion(np.array(evaluation.confusion))
        pictures.draw_confusion(confusion, list(evaluation.species), draft / "confusion.png")
        pictures.draw_masks(network, crops[shown], examples.species[examples.owner[shown]], draft / "masks.png")
        if (folder / LOSSES).exists():
            pictures.draw_losses(folder / LOSSES, draft / "losses.png")
    return evaluation


def ablate(
    recipe: Path | str, out: Path | str, *, data: Path | str | None = None, seeds: int = 3, progress: Progress = silent
) -> Rows:
    """Table 6: train with each set of BSM, FGF and GLF. The same call again resumes it."""
    require_torch("ablate")
    from treescout.model.species.rivals import ablations

    return _study(ablations, Path(recipe), Path(out), data, seeds, progress)


def compare_networks(
    recipe: Path | str, out: Path | str, *, data: Path | str | None = None, seeds: int = 1, progress: Progress = silent
) -> Rows:
    """Table 4: train TreeSpecViT and the recipe's `rivals` alike. The same call again resumes it."""
    require_torch("compare")
    from treescout.model.species.rivals import comparisons

    return _study(comparisons, Path(recipe), Path(out), data, seeds, progress)


def _study(
    entrants: "Callable[[TreeSpecViTRecipe], Entrants]",
    recipe: Path,
    out: Path,
    data: Path | str | None,
    seeds: int,
    progress: Progress,
) -> Rows:
    """One row a network, with the mean of each figure over the seeds, and the standard deviation of its F1."""
    from treescout.model.species.rivals import train_and_score

    plan = _species_recipe(recipe)
    if plan.distil or seeds < 1:
        raise InputError("a study trains on labels, with one seed or more; its recipe cannot have `distil`")
    networks, labelled = entrants(plan), read_labelled(plan, Path(data or recipe.parent))
    claim(out, plan, TreeSpecViTRecipe)
    claim_labels(out, labelled.id)
    rows: Rows = []
    for name, make in networks.items():
        runs: list[dict[str, float]] = []
        for seed in range(plan.schedule.seed, plan.schedule.seed + seeds):
            progress("Networks", len(rows) * seeds + len(runs), len(networks) * seeds)
            scores = out / re.sub(r"[^\w+-]", "-", f"{name}-{seed}") / "scores.json"
            if not scores.exists():
                figures = train_and_score(make, labelled, plan, seed, scores.parent, progress)
                with staged(scores) as draft:
                    draft.write_text(json.dumps(figures))
            runs.append(json.loads(scores.read_text()))
        means = {figure: round(float(np.mean([run[figure] for run in runs])), 3) for figure in runs[0]}
        spread_f1 = round(float(np.std([run["f1"] for run in runs], ddof=1)), 3) if seeds > 1 else None
        rows.append({"network": name, **means, "f1_sd": spread_f1})
    (out / "table.json").write_text(json.dumps(rows, indent=2), encoding="utf-8")
    return rows


def _species_recipe(path: Path) -> TreeSpecViTRecipe:
    if not isinstance(plan := read_recipe(path), TreeSpecViTRecipe):
        raise InputError(f"{path} trains the finder, which knows no species")
    return plan


def _test_crops(labelled: Path, data: Path, card: TreeSpecViTCard) -> tuple[Examples, np.ndarray]:
    """The trees to score, and the crop of each of their views."""
    if labelled.suffix.lower() not in (".yaml", ".yml"):
        examples, files = list_examples(labelled)
        return examples, np.stack([resize(read_crop(path), card.input_px, card.input_px) for path in files])
    plan = _species_recipe(labelled)
    if plan.distil:
        raise InputError(f"the head of {labelled} learns from all its labels, so it keeps none for a test")
    crops = read_labelled(plan.model_copy(update=card.model_dump(include={"input_px", "crop_margin"})), data)
    if card.labels_id not in (None, crops.id) and plan.labels.cited() in card.trained_on:
        raise InputError(f"{plan.labels.path} has changed since this model learnt from it, so its test part is unknown")
    test = crops.examples[crops.split(plan.labels, plan.schedule.seed) == TEST]
    return test, crops.crops[test.view]


def _score(examples: Examples, embeddings: np.ndarray, head: SpeciesHead) -> SpeciesEvaluation:
    names = head.name(embeddings)
    spelt = np.array(one_spelling([*examples.species, *names.answers(examples.species)]))
    species, numbers = np.unique(spelt, return_inverse=True)
    truth, guess = numbers.reshape(2, -1)
    confusion, named, correct = Confusion.of(truth, guess, len(species)), names.species != UNKNOWN, truth == guess
    if not (known := examples.species != UNKNOWN).any():
        raise InputError("every crop is labelled unknown, so there is no species to score")
    taught = one_spelling([*examples.species[known], *head.card.species])
    if set(taught[: known.sum()]).isdisjoint(taught[known.sum() :]):
        raise InputError(
            f"the labels name {', '.join(sorted(set(examples.species[known]))[:SHOWN])}, but the model knows only "
            f"{', '.join(head.card.species)}. Use its names, or `treescout teach` it yours and give that as --model"
        )
    pooled = {"calibration_error": calibration_error(names.confidence[known], correct[known])}
    pooled |= {"share_named": named[known].mean()}
    pooled |= {"precision_when_named": correct[named].mean()} if named.any() else {}
    figures = {"precision": confusion.precision, "recall": confusion.recall, "f1": confusion.f1}
    return SpeciesEvaluation(
        backbone=head.card.backbone_id,
        trees=len(examples),
        pooled=confusion.figures() | {name: round(float(value), 3) for name, value in pooled.items()},
        species={
            name: {"trees": int(confusion.counts[at].sum())} | {k: round(float(v[at]), 3) for k, v in figures.items()}
            for at, name in enumerate(species.tolist())
        },
        confusion=confusion.counts.tolist(),
    )

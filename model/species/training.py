"""Training TreeSpecViT from a recipe: its backbone, from a teacher or from labels, and then its species head."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from treescout.calibration.head import teach_head
from treescout.calibration.scores import Confusion
from treescout.edge.bundle import HEAD
from treescout.edge.documents import write_document
from treescout.edge.errors import InputError
from treescout.edge.files import sha256
from treescout.edge.manifest import Credit, TreeSpecViTCard
from treescout.edge.progress import Progress
from treescout.edge.views import mean_of_views
from treescout.model.fitting import fit
from treescout.model.parts import claim_labels, inherited_licence, read_part
from treescout.model.recipes import Distillation, TreeSpecViTRecipe
from treescout.model.species.distillation import DistillationLoss, DistillationSamples
from treescout.model.species.finetuning import fine_tune, outputs
from treescout.model.species.labels import TEST, VALIDATION, LabelledCrops, read_labelled
from treescout.model.species.scenes import Crops, Scene, cut_lessons
from treescout.model.species.teacher import Descriptions, describe
from treescout.model.treespecvit.network import VARIANTS, TreeSpecViT
from treescout.model.weights import load_weights, save_weights

log = logging.getLogger(__name__)

WEIGHTS = "treespecvit.safetensors"
MIN_LESSON_PX = 144


def train_treespecvit(
    recipe: TreeSpecViTRecipe, data: Path, scenes: Sequence[Sequence[Scene]], out: Path, progress: Progress
) -> TreeSpecViTCard:
    """Leave the weights, the head and a YAML card for each in `out`. `scenes` are those of each set to distil on."""
    torch.manual_seed(recipe.schedule.seed)
    network, credits, licence = start_network(recipe)
    labelled, parts = read_labelled(recipe, data), None
    if plan := recipe.distil:
        crops, descriptions = prepare_lessons(plan, scenes, recipe.input_px, out / "teacher", progress)
        loss, samples = (
            DistillationLoss(network, descriptions),
            DistillationSamples(crops, descriptions, recipe.input_px),
        )
        fit(loss, samples, recipe.schedule, out, progress, before_step=loss.settle)
        credits = [*(each.cited() for each in plan.data), plan.teacher, *credits]
    else:
        claim_labels(out, labelled.id)
        parts = labelled.split(recipe.labels, recipe.schedule.seed)
        fine_tune(network, labelled, parts, recipe.schedule, out, progress)
        credits = [recipe.labels.cited(), *credits]
    save_weights(network, out / WEIGHTS)
    card = TreeSpecViTCard(
        **recipe.model_dump(include={"architecture", "input_px", "crop_margin", "crop_gsd_m"}),
        licence=licence,
        trained_on=list(dict.fromkeys(credits)),
        embedding_size=network.embedding_size,
        backbone_id=sha256(out / WEIGHTS)[:16],
        labels_id=None if plan else labelled.id,
    )
    card = card.model_copy(update={"accuracy": _write_head(recipe, labelled, parts, network, card, out)})
    write_document(out / "treespecvit.yaml", card)
    return card


def start_network(recipe: TreeSpecViTRecipe) -> tuple[TreeSpecViT, list[Credit], str]:
    """The network that training starts from, what went into it, and the licence that the result will have."""
    if not recipe.start:
        credit = VARIANTS[recipe.architecture.variant].credit
        if isinstance(recipe.pretrained, str):
            credit = credit.model_copy(update={"name": Path(recipe.pretrained).name})
        return TreeSpecViT(recipe.architecture, recipe.pretrained), [credit] * bool(recipe.pretrained), recipe.licence
    card, weights = read_part(recipe.start, "treespecvit", TreeSpecViTCard)
    if card.architecture != recipe.architecture:
        raise InputError(f"start: {recipe.start} has another `architecture`: {card.architecture}")
    network = TreeSpecViT(card.architecture)
    load_weights(network, weights)
    return network, card.trained_on, inherited_licence(recipe.licence, card)


def prepare_lessons(
    plan: Distillation, scenes: Sequence[Sequence[Scene]], input_px: int, folder: Path, progress: Progress
) -> tuple[Crops, Descriptions]:
    sets = [(own, each.crowns, each.patches) for own, each in zip(scenes, plan.data, strict=True)]
    crops = cut_lessons(sets, max(MIN_LESSON_PX, input_px * 9 // 8))
    return crops, describe(plan.teacher.name, plan.teacher_px, crops.images, folder, progress)


def _write_head(
    recipe: TreeSpecViTRecipe,
    labelled: LabelledCrops,
    parts: np.ndarray | None,
    network: TreeSpecViT,
    card: TreeSpecViTCard,
    out: Path,
) -> dict[str, float]:
    """Returns the figures on the test part, if the labels were split."""
    examples, embeddings = labelled.examples, outputs(network, labelled.crops)
    learnt = examples if parts is None else examples[parts != TEST]
    held_out = None if parts is None else parts[parts != TEST] == VALIDATION
    taught = teach_head(learnt, embeddings, card, recipe.labels.cited(), recipe.labels.regions, held_out)
    head = taught.head
    if unproved := [each.species for each in taught.species if not each.named]:
        log.warning("Too few trees that were kept out prove these, so they are only guessed: %s.", ", ".join(unproved))
    (out / HEAD).write_bytes(head.to_bytes())
    write_document(out / "head.yaml", head.card)
    if parts is None:
        return {}
    test = examples[parts == TEST]
    guess = head.name(mean_of_views(embeddings[test.view], test.owner, test.quality, len(test))).answers(test.species)
    numbers = np.unique([test.species, guess], return_inverse=True)[1].reshape(2, -1)
    return {f"test {name}": value for name, value in Confusion.of(*numbers).figures().items()}

"""Training TreeSpecViT from a recipe: distil the backbone, then fit a species head on it."""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely
import torch

from treescout.calibration.head import fit_head
from treescout.edge.crops import cut_crops
from treescout.edge.documents import write_document
from treescout.edge.files import IMAGE_SUFFIXES, find_files, sha256
from treescout.edge.images import read_image, resize
from treescout.edge.manifest import HeadCard, TreeSpecViTCard
from treescout.edge.progress import Progress
from treescout.edge.species import UNKNOWN, SpeciesHead
from treescout.model.finder.coco import is_coco, read_coco
from treescout.model.fitting import fit
from treescout.model.recipes import SpeciesSet, TreeSpecViTRecipe
from treescout.model.species.distillation import DistillationLoss, DistillationSamples, teacher_features
from treescout.model.tables import read_columns
from treescout.model.treespecvit.network import TreeSpecViT
from treescout.model.trunk import TRUNK_CREDIT
from treescout.model.weights import save_weights


def train_treespecvit(recipe: TreeSpecViTRecipe, data: Path, out: Path, progress: Progress) -> TreeSpecViTCard:
    """Leave `treespecvit.safetensors`, `head.npz` and a YAML card for each in `out`."""
    labelled, labels, groups = _read_species(data / recipe.head.path, recipe.head)
    crops = [crop for entry in recipe.data for crop in _read_crops(data / entry.path, recipe)]
    cache = out / "teacher.npy"
    if not cache.exists():
        np.save(cache, teacher_features(recipe.teacher.name, recipe.teacher_px, crops, progress))
    features = np.load(cache)

    torch.manual_seed(recipe.schedule.seed)
    network = TreeSpecViT(recipe.architecture, recipe.pretrained)
    samples = DistillationSamples(crops, features, recipe.input_px)
    fit(DistillationLoss(network, features.shape[1]), samples, recipe.schedule, out, progress)
    save_weights(network, out / "treespecvit.safetensors")
    grafted = recipe.pretrained and recipe.architecture.variant == "lite"
    card = TreeSpecViTCard(
        **recipe.model_dump(include={"licence", "architecture", "input_px", "crop_margin", "crop_gsd_m"}),
        trained_on=[*(entry.cited() for entry in recipe.data), recipe.teacher, *[TRUNK_CREDIT] * grafted],
        embedding_size=network.embedding_size,
        backbone_id=sha256(out / "treespecvit.safetensors")[:16],
    )

    batch = torch.from_numpy(np.stack([resize(crop, card.input_px, card.input_px) for crop in labelled]))
    with torch.no_grad():
        head = fit_head(torch.cat([network(part) for part in batch.split(64)]).numpy(), labels, groups)
    head_card = HeadCard(
        licence=recipe.licence,
        trained_on=[recipe.head.cited()],
        accuracy=head.accuracy,
        backbone_id=card.backbone_id,
        species=head.species,
        temperature=head.temperature,
        min_confidence=head.min_confidence,
        regions=recipe.head.regions,
    )
    SpeciesHead(head_card, head.weights, head.bias).save(out / "head.npz")
    write_document(out / "head.yaml", head_card)
    write_document(out / "treespecvit.yaml", card)
    return card


def _read_crops(folder: Path, recipe: TreeSpecViTRecipe) -> list[np.ndarray]:
    """The labelled crowns of a COCO folder, or else every image in the folder."""
    if not is_coco(folder):
        return [read_image(path) for path in find_files(folder, IMAGE_SUFFIXES)]
    return [
        crop
        for each in read_coco(folder)
        for crop in cut_crops(each.image, shapely.bounds(each.crowns_px), recipe.input_px, recipe.crop_margin)
    ]


def _read_species(path: Path, table: SpeciesSet) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The crops that a CSV lists, their species and their groups."""
    rows = read_columns(path, ("file", table.species_column, table.group_column))
    counts = Counter(species for _, species, _ in rows)
    return (
        [read_image(path.parent / name) for name, _, _ in rows],
        np.array([species if species and counts[species] >= table.min_crops else UNKNOWN for _, species, _ in rows]),
        np.array([group for _, _, group in rows]),
    )

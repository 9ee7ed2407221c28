"""Training the finder from a recipe."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely
import torch

from treescout.edge.documents import write_document
from treescout.edge.errors import InputError
from treescout.edge.finder import CrownFinder
from treescout.edge.manifest import FinderCard
from treescout.edge.matching import Tally, tally_matches
from treescout.edge.progress import Progress
from treescout.model.finder.labels import LabelledImage, read_coco
from treescout.model.finder.loss import FinderLoss
from treescout.model.finder.network import FinderNetwork
from treescout.model.finder.samples import FinderSamples, TrainingSet
from treescout.model.fitting import fit
from treescout.model.recipes import FinderRecipe
from treescout.model.trunk import TRUNK_CREDIT
from treescout.model.weights import load_weights, save_weights
from treescout.simulation.flight import Survey, plan_shots
from treescout.simulation.render import render, silhouettes

THRESHOLDS = np.arange(20, 71, 2) / 100
BOX_IOU = 0.4
F1_GIVEN_UP = 0.02
FIRST_PARK_SEED = 1_000_000  # far from the seeds that the demo, tests and users take


def train_finder(recipe: FinderRecipe, data: Path, out: Path, progress: Progress) -> FinderCard:
    """Leave `finder.safetensors` and `finder.yaml` in `out`."""
    sets, validation = [], {}
    for entry in recipe.data:
        training, held_out = split_by_group(read_coco(data / entry.path), entry.validation)
        sets.append(TrainingSet(training, entry))
        if held_out:
            validation[entry.path.name] = held_out
    if not validation:
        raise InputError("no image is kept for validation: a set needs two groups and `validation` above 0")
    if recipe.simulated:
        sets.append(TrainingSet(list(_simulated_images(recipe.simulated.parks)), recipe.simulated))

    torch.manual_seed(recipe.schedule.seed)
    network = FinderNetwork(recipe.pretrained and not recipe.start)
    if recipe.start:
        load_weights(network, recipe.start / "finder.safetensors")
    fit(
        FinderLoss(network),
        FinderSamples(sets, recipe.gsd_m, recipe.crop_px, recipe.pasted),
        recipe.schedule,
        out,
        progress,
    )
    save_weights(network, out / "finder.safetensors")

    scores = {name: _box_f1(network, recipe.gsd_m, images) for name, images in validation.items()}
    # Validation images come from the training sites. Elsewhere scores run lower, so lean towards finding crowns.
    mean = np.mean(list(scores.values()), axis=0)
    best = int((mean >= mean.max() - F1_GIVEN_UP).argmax())
    card = FinderCard(
        licence=recipe.licence,
        trained_on=[entry.cited() for entry in recipe.data] + [TRUNK_CREDIT] * recipe.pretrained,
        accuracy={f"validation box F1, {name}": round(f1[best], 3) for name, f1 in scores.items()},
        gsd_m=recipe.gsd_m,
        threshold=THRESHOLDS[best],
    )
    write_document(out / "finder.yaml", card)
    return card


def split_by_group(images: Sequence[LabelledImage], share: float) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Training and validation images. Groups are ordered by hash, so the split depends on no seed."""
    groups = sorted({image.group for image in images}, key=lambda group: zlib.crc32(group.encode()))
    held_out = groups[: min(int(np.ceil(share * len(groups))), len(groups) - 1)]
    return [i for i in images if i.group not in held_out], [i for i in images if i.group in held_out]


def _simulated_images(parks: int) -> Iterator[LabelledImage]:
    for seed in range(FIRST_PARK_SEED, FIRST_PARK_SEED + parks):
        survey = Survey(seed=seed, size_m=(90, 90), trees_per_ha=40 + 25 * (seed % 5), image_px=(1200, 900))
        park, shots = survey.park(), plan_shots(survey)
        view = shots[len(shots) // 2].truth
        crowns = shapely.clip_by_rect(silhouettes(park, view), 0, 0, *view.size_px)
        crowns = crowns[~shapely.is_empty(crowns)]
        yield LabelledImage(render(park, view), view.gsd_m, crowns, np.ones(len(crowns), bool), str(seed))


@torch.no_grad()
def _box_f1(network: FinderNetwork, gsd_m: float, images: Sequence[LabelledImage]) -> list[float]:
    """Pooled box F1 at each of THRESHOLDS."""
    finder = CrownFinder(lambda batch: network(torch.from_numpy(batch)).contiguous().numpy(), gsd_m, THRESHOLDS[0])
    tallies = [Tally()] * len(THRESHOLDS)
    for labelled in images:
        crowns = finder.find(labelled.image, labelled.gsd_m)
        found, expected = shapely.box(*crowns.boxes_px.T), shapely.envelope(labelled.crowns_px)
        for index, threshold in enumerate(THRESHOLDS):
            tallies[index] += tally_matches(found[crowns.scores > threshold], expected, BOX_IOU)
    return [tally.f1 for tally in tallies]

"""Training the finder from a recipe."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import shapely
import torch

from treescout.calibration.crop_files import read_crop
from treescout.edge.documents import write_document
from treescout.edge.errors import InputError
from treescout.edge.finder import CrownFinder
from treescout.edge.manifest import FinderCard
from treescout.edge.matching import Tally
from treescout.edge.progress import Progress
from treescout.edge.tables import read_table
from treescout.model.finder import sprites
from treescout.model.finder.labelling import credits_of
from treescout.model.finder.labels import LabelledImage, labels_id
from treescout.model.finder.loss import FinderLoss
from treescout.model.finder.network import FinderNetwork
from treescout.model.finder.pasting import Planter
from treescout.model.finder.samples import FinderSamples, TrainingSet
from treescout.model.finder.scoring import f1_if_complete, tally_boxes
from treescout.model.finder.sets import Images, split_set
from treescout.model.fitting import fit
from treescout.model.parts import claim_labels, inherited_licence, read_part
from treescout.model.recipes import FinderRecipe, Pasting, Sampling
from treescout.model.trunk import TRUNK_CREDIT
from treescout.model.weights import load_weights, save_weights
from treescout.simulation.flight import Survey, plan_shots
from treescout.simulation.render import render, silhouettes

WEIGHTS, CARD = "finder.safetensors", "finder.yaml"
THRESHOLDS = np.arange(20, 71, 2) / 100
FIRST_PARK_SEED = 1_000_000  # far from the seeds that the demo, tests and users take
MADE_UP = 300  # of each kind of sprite, and of grounds; fewer in a short run
GROUND_PX = 384
FOLIAGE_COLUMNS = ("file", "site", "label")
MIN_CROP_PX = 40  # smaller pictures of crowns are only blurs


def train_finder(recipe: FinderRecipe, data: Path, out: Path, progress: Progress) -> FinderCard:
    """Leave `finder.safetensors` and `finder.yaml` in `out`."""
    torch.manual_seed(recipe.schedule.seed)
    network = FinderNetwork(recipe.pretrained and not recipe.start)
    inherited = _start_from(recipe.start, network) if recipe.start else None
    samples, validation = finder_samples(recipe, data)
    claim_labels(out, labels_id(image for own in samples.sets[: len(recipe.data)] for image in own.images))
    if inherited or recipe.pretrained:
        network.freeze_stem()
    fit(FinderLoss(network), samples, recipe.schedule, out, progress)
    save_weights(network, out / WEIGHTS)

    threshold, accuracy = _validate(network, recipe, validation)
    foliage = [recipe.pasting.foliage.cited()] if recipe.pasting and recipe.pasting.foliage else []
    earlier = inherited.trained_on if inherited else [TRUNK_CREDIT] * recipe.pretrained
    card = FinderCard(
        licence=inherited_licence(recipe.licence, inherited) if inherited else recipe.licence,
        trained_on=list(dict.fromkeys([*credits_of(recipe.data), *foliage, *earlier])),
        accuracy=accuracy,
        gsd_m=recipe.gsd_m,
        threshold=threshold,
    )
    write_document(out / CARD, card)
    return card


def _start_from(start: Path, network: FinderNetwork) -> FinderCard:
    card, weights = read_part(start, "finder", FinderCard)
    load_weights(network, weights)
    return card


def finder_samples(recipe: FinderRecipe, data: Path) -> tuple[FinderSamples, dict[str, Images]]:
    """What a recipe trains on, and each set's validation images."""
    pasting, sets, validation = recipe.pasting, [], {}
    for entry in recipe.data:
        training, held_out = split_set(entry, data, recipe.gsd_m)
        sets.append(TrainingSet(training, entry, pasting.share if pasting else 0))
        if any(each.answers_for(each.crowns_px).any() for each in held_out):
            validation[recipe.name_of(entry)] = held_out
    if not validation:
        raise InputError(
            "no crown is kept for validation: a set needs two groups or 40 m of ground, and a larger `validation`"
        )
    rng, count = np.random.default_rng(recipe.schedule.seed), min(MADE_UP, recipe.schedule.steps)
    planter = _planter(pasting, sets, data, recipe.gsd_m, count, rng) if pasting else None
    if recipe.simulated:
        sets.append(TrainingSet(list(_simulated_images(recipe.simulated.parks)), recipe.simulated))
    if pasting and pasting.made_up:
        share = sum(each.sampling.share for each in sets) * pasting.made_up / (1 - pasting.made_up)
        grounds = [LabelledImage("", sprites.ground(GROUND_PX, rng), recipe.gsd_m) for _ in range(count)]
        sets.append(TrainingSet(grounds, Sampling(share=share, zoom=(0.8, 1.4)), pasted=1))
    return FinderSamples(sets, recipe.gsd_m, recipe.crop_px, planter), validation


def _planter(
    pasting: Pasting, sets: list[TrainingSet], data: Path, gsd_m: float, count: int, rng: np.random.Generator
) -> Planter:
    bare, rocks, patches = (
        [draw(rng) for _ in range(count)] for draw in (sprites.bare_tree, sprites.rock, sprites.patch)
    )
    main = [each for each in sets if each.sampling.share >= np.mean([one.sampling.share for one in sets]) / 2]
    crowns = [[crown for image in each.images for crown in sprites.cut_crowns(image, gsd_m)] for each in main]
    if table := pasting.foliage:
        path, alive = data / table.path, []
        for row in read_table(path, {column: (column,) for column in FOLIAGE_COLUMNS}):
            name, site, state = map(row.text, FOLIAGE_COLUMNS)
            if site not in table.skip_sites and min((crop := read_crop(path.parent / name)).shape[:2]) >= MIN_CROP_PX:
                if state.lower() != "dead":
                    alive.append(sprites.crop_crown(crop, rng))
                elif dead := sprites.dead_crown(crop):
                    bare.append(dead)
        crowns.append(alive)
    return Planter([each for each in crowns if each], bare, rocks, patches, pasting)


def _simulated_images(parks: int) -> Iterator[LabelledImage]:
    for seed in range(FIRST_PARK_SEED, FIRST_PARK_SEED + parks):
        survey = Survey(seed=seed, size_m=(90, 90), trees_per_ha=40 + 25 * (seed % 5), image_px=(1200, 900))
        park, shots = survey.park(), plan_shots(survey)
        view = shots[len(shots) // 2].truth
        crowns = shapely.clip_by_rect(silhouettes(park, view), 0, 0, *view.size_px)
        crowns = crowns[~shapely.is_empty(crowns)]
        yield LabelledImage(str(seed), render(park, view), view.gsd_m, crowns, np.ones(len(crowns), bool))


@torch.no_grad()
def _validate(
    network: FinderNetwork, recipe: FinderRecipe, validation: Mapping[str, Images]
) -> tuple[float, dict[str, float]]:
    """The threshold with the best box F1 on average over the sets, and each set's F1 there.

    A crown that nobody labelled is no false find, so the choice allows for how much of each set is labelled.
    """

    def infer(batch: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(batch)).contiguous().numpy()

    finder = CrownFinder(infer, recipe.gsd_m, THRESHOLDS[0])
    tallies = {name: [Tally()] * len(THRESHOLDS) for name in validation}
    for name, images in validation.items():
        for labelled in images:
            crowns = finder.find(labelled.image, labelled.gsd_m)
            found = shapely.box(*crowns.boxes_px.T)
            for index, threshold in enumerate(THRESHOLDS):
                tallies[name][index] += tally_boxes(labelled, found[crowns.scores > threshold])
    shares = {recipe.name_of(entry): entry.labelled for entry in recipe.data}
    mean = np.mean([[f1_if_complete(each, shares[name]) for each in own] for name, own in tallies.items()], axis=0)
    # The curve is flat and noisy at its top, so each threshold is judged with its neighbours.
    best = int(np.convolve(mean, (1, 2, 3, 2, 1), "same").argmax())
    accuracy = {f"validation box F1, {name}": round(own[best].f1, 3) for name, own in tallies.items()}
    return float(THRESHOLDS[best]), accuracy

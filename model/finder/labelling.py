"""Making model-labelled sets from a recipe."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import shapely

from treescout.edge.documents import Record, read_document, write_document
from treescout.edge.files import staged
from treescout.edge.manifest import Credit
from treescout.edge.progress import Progress
from treescout.model.finder.coco import write_coco
from treescout.model.finder.features import Features
from treescout.model.finder.labels import LabelledImage, labels_id
from treescout.model.finder.outlining import Outliner
from treescout.model.finder.samples import TrainingSet
from treescout.model.finder.scoring import Score, score_image
from treescout.model.finder.sets import Images, split_set
from treescout.model.finder.teacher import Teacher
from treescout.model.parts import claim_labels
from treescout.model.recipes import CrownSet, LabelRecipe

CARD = "labels.yaml"


class LabelCard(Record):
    made_from: list[Credit]
    accuracy: dict[str, float] = {}  # the teacher's


def label_sets(
    recipe: LabelRecipe, data: Path, flights: Mapping[str, Images], out: Path, progress: Progress
) -> LabelCard:
    """Leave in `out` a COCO folder for each set's training images, and for each flight's frames."""
    splits = {entry.path.name: split_set(entry, data, recipe.gsd_m) for entry in recipe.data}
    images = {name: training for name, (training, _) in splits.items()}
    claim_labels(out, labels_id(chain(*images.values(), *flights.values())))
    made_from, accuracy = credits_of(recipe.data), {}
    if recipe.outliner:
        outliner = Outliner(recipe.outliner.name)
        images = {name: _each(outliner, own, f"Outlining {name}", progress) for name, own in images.items()}
        made_from.append(recipe.outliner)
    if plan := recipe.teacher:
        sets = [TrainingSet(images[entry.path.name], entry) for entry in recipe.data]
        teacher = Teacher.train(Features(plan.name, out / "features"), recipe.gsd_m, sets, plan.schedule, out, progress)
        for name, (_, held_out) in splits.items():
            if held_out:
                found = (teacher.find(each.image, each.gsd_m, plan.threshold)[0].outlines_px for each in held_out)
                score = sum(map(score_image, held_out, map(shapely.polygons, found)), Score())
                accuracy[f"validation box F1, {name}"] = round(score.boxes.f1, 3)
        partly = {entry.path.name: images[entry.path.name] for entry in recipe.data if entry.background_weight < 1}
        complete = partial(teacher.complete, threshold=plan.threshold)
        images |= {
            name: _each(complete, own, f"Labelling {name}", progress) for name, own in {**partly, **flights}.items()
        }
        made_from += [Credit(**plan.model_dump(include=set(Credit.model_fields))), *(e.cited() for e in plan.flights)]

    for name, own in images.items():
        if not (out / name).exists():
            with staged(out / name) as draft:
                write_coco(own, draft, f"{name}, model-labelled")
    card = LabelCard(made_from=list(dict.fromkeys(made_from)), accuracy=accuracy)
    write_document(out / CARD, card)
    return card


def credits_of(entries: Iterable[CrownSet]) -> list[Credit]:
    """The sets, and then all that went into their model-made labels."""
    entries = list(entries)
    cards = [read_document(entry.labels / CARD, LabelCard) for entry in entries if entry.labels]
    return [*(entry.cited() for entry in entries), *(credit for card in cards for credit in card.made_from)]


def _each(change: Callable[[LabelledImage], LabelledImage], images: Images, task: str, progress: Progress) -> Images:
    done = []
    for image in images:
        done.append(change(image))
        progress(task, len(done), len(images))
    return done

"""`label`, `train`, `export` and `calibrate`: from data to a bundle."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from treescout.calibration.bundles import calibrate_bundle
from treescout.calibration.crop_files import read_crop
from treescout.calibration.ranges import RangeMethod
from treescout.calibration.samples import MAX_CROPS, MAX_SCENES, Samples, flight_scenes, sample_scenes, spread
from treescout.edge.bundle import DEFAULT_BUNDLE, Bundle
from treescout.edge.config import Config
from treescout.edge.documents import Record, read_document, read_yaml, settings, write_document
from treescout.edge.engines.offline import import_onnxruntime
from treescout.edge.engines.selection import open_engine
from treescout.edge.errors import InputError
from treescout.edge.files import IMAGE_SUFFIXES, find_files, require_unused, staged
from treescout.edge.finder import CrownFinder, to_resolution
from treescout.edge.frame import Frame, Skipped
from treescout.edge.images import resize
from treescout.edge.manifest import NETWORKS, Card, FinderCard, Manifest, TreeSpecViTCard
from treescout.edge.progress import Progress, silent
from treescout.edge.sources.discovery import open_source
from treescout.edge.sources.stills import StillsSource
from treescout.model.finder.coco import is_coco, read_coco
from treescout.model.finder.labels import LabelledImage
from treescout.model.parts import read_part, resolve_default
from treescout.model.recipes import FinderRecipe, Flight, LabelRecipe, Recipe
from treescout.simulation.park import make_park
from treescout.workflows.extras import require_torch
from treescout.workflows.summary import count_reasons

if TYPE_CHECKING:
    from treescout.model.finder.labelling import LabelCard

REFERENCE_PX, REFERENCE_CROPS = 320, 8
MAX_CROP_FILE_PX = 1024
INHERITED = {"gsd_m", "architecture", "input_px", "crop_margin", "crop_gsd_m"}


def train(recipe: Path | str, out: Path | str, *, data: Path | str | None = None, progress: Progress = silent) -> Card:
    """Train one network into the folder `out`. The same call again resumes it.

    The recipe's paths are relative to `data`, or by default to the recipe's own folder.
    """
    require_torch("train")
    recipe, out, data = Path(recipe), Path(out), Path(data or Path(recipe).parent)
    plan = read_recipe(recipe)
    claim(out, plan, Recipe)
    if isinstance(plan, FinderRecipe):
        from treescout.model.finder.training import train_finder

        return train_finder(plan, data, out, progress)
    from treescout.model.species.training import train_treespecvit
    from treescout.workflows.scenes import read_scenes

    sets, finder = (plan.distil.data, resolve_default(plan.distil.finder)) if plan.distil else ([], None)
    scenes = [read_scenes(data / each.path, each.validation, Bundle.open(finder), progress) for each in sets]
    return train_treespecvit(plan, data, scenes, out, progress)


def label(
    recipe: Path | str, out: Path | str, *, data: Path | str | None = None, progress: Progress = silent
) -> "LabelCard":
    """Write model-labelled COCO sets into the folder `out`: outlines for boxes, and a teacher's crowns and canopy.

    The same call again resumes it. The recipe's paths are relative to `data`, or by default to its own folder.
    """
    require_torch("label")
    from treescout.model.finder.labelling import label_sets

    plan, data = read_document(Path(recipe), LabelRecipe), Path(data or Path(recipe).parent)
    claim(Path(out), plan, LabelRecipe)
    flights = {each.path.name: _frames(each, data, plan.gsd_m) for each in plan.teacher.flights} if plan.teacher else {}
    return label_sets(plan, data, flights, Path(out), progress)


def read_recipe(path: Path) -> Recipe:
    """What it does not say of the network and its input is as in the model that it starts from."""
    plan: Recipe = read_document(path, Recipe)  # type: ignore[arg-type]
    if not plan.start:
        return plan
    card, _ = read_part(plan.start, plan.network, FinderCard if isinstance(plan, FinderRecipe) else TreeSpecViTCard)
    unsaid = (INHERITED & type(plan).model_fields.keys()) - plan.model_fields_set
    return plan.model_copy(update={key: getattr(card, key) for key in unsaid})


def claim(out: Path, plan: Record, schema: Any) -> None:
    """Note the recipe in its folder. Once there is work to lose, no other recipe may use that folder."""
    kept = out / "recipe.yaml"
    if not any(any(out.glob(pattern)) for pattern in ("**/checkpoint.safetensors", "labels.yaml")):
        if not kept.exists():
            require_unused(out)
        out.mkdir(parents=True, exist_ok=True)
        write_document(kept, plan)
    elif read_yaml(kept).keys() - type(plan).model_fields.keys() or read_document(kept, schema) != plan:
        raise InputError(f"{out} holds a run of another recipe; choose another --out")


def _frames(flight: Flight, data: Path, gsd_m: float) -> list[LabelledImage]:
    """The chosen frames of a flight at twice the finder's resolution, so that training can zoom in on them."""
    source = open_source(data / flight.path, Config(), Bundle.open().manifest)
    others = {name for name in source.names if not any(fnmatch(name, pattern) for pattern in flight.frames)}
    frames = [
        LabelledImage(each.name, to_resolution(each.image, each.canopy_gsd_m, gsd_m / 2), gsd_m / 2)
        for each in source.frames(others)
        if isinstance(each, Frame)
    ]
    if not frames:
        raise InputError(f"no usable frame of {data / flight.path} matches {', '.join(flight.frames)}")
    return frames


def export(
    trained: Sequence[Path | str],
    out: Path | str,
    *,
    model: Path | str | None = None,
    progress: Progress = silent,
) -> Manifest:
    """Make a bundle in `out` from folders that `train` left. What they lack is taken from `model`."""
    require_torch("export")
    import_onnxruntime()  # before the exporter does, with its reporting on
    from treescout.export.bundling import export_bundle

    folders = [Path(each) for each in trained]
    for folder in folders:
        if not any((folder / f"{network}.yaml").exists() for network in NETWORKS):
            raise InputError(f"{folder} holds no finished training run; `treescout train` makes or resumes one")
    require_unused(Path(out))
    park = make_park((REFERENCE_PX / 10, REFERENCE_PX / 10), seed=0, gsd_m=0.1, trees_per_ha=200)
    boxes_px = shapely.bounds(shapely.transform([tree.outline_m for tree in park.trees], park.to_pixels))
    with staged(Path(out)) as draft:
        sources = [*folders, Path(model or DEFAULT_BUNDLE)]
        return export_bundle(sources, draft, park.orthophoto(), boxes_px[:REFERENCE_CROPS], progress).manifest


def calibrate(
    sources: Sequence[Path | str],
    out: Path | str,
    *,
    model: Path | str | None = None,
    ranges: RangeMethod | None = None,
    gsd_m: float | None = None,
    config: Config | Path | str | None = None,
    progress: Progress = silent,
) -> Manifest:
    """Copy a bundle to `out` with INT8 graphs fitted to flights, GeoTIFFs, COCO sets or folders of crops."""
    bundle, config = Bundle.open(model), settings(config, Config)
    require_unused(Path(out))
    if gsd_m is not None and not gsd_m > 0:
        raise InputError("--gsd is in metres a pixel, and must be above zero")
    with open_engine(bundle, "onnxruntime", "fp32") as engine:
        finder = CrownFinder(engine.crown_maps, bundle.manifest.finder.gsd_m, bundle.manifest.finder.threshold)
        samples = [_sample(Path(source), finder, bundle.manifest, config, gsd_m) for source in sources]
    with staged(Path(out)) as draft:
        return calibrate_bundle(bundle, samples, draft, ranges, progress).manifest


def _sample(source: Path, finder: CrownFinder, manifest: Manifest, config: Config, gsd_m: float | None) -> Samples:
    card = manifest.treespecvit
    if is_coco(source):
        return sample_scenes(
            [(each.image, each.gsd_m) for each in spread(read_coco(source, gsd_m), MAX_SCENES)], finder, card
        )
    files = find_files(source, IMAGE_SUFFIXES)
    if any(path.suffix.lower() != ".png" for path in files):
        flight = open_source(source, config, manifest)
        if (samples := sample_scenes(flight_scenes(flight), finder, card)).tiles:
            return samples
        if not isinstance(flight, StillsSource) or flight.places:  # geotagged, so these are no crops
            causes = count_reasons([each for each in flight.frames() if isinstance(each, Skipped)])
            raise InputError("\n  ".join([f"nothing in {source} can be used:", *causes]))
    crops: list[np.ndarray] = []
    for path in spread(files, MAX_CROPS):
        image = read_crop(path)
        if max(image.shape) > MAX_CROP_FILE_PX:
            raise InputError(
                f"{source} has no geotags, and {path.name} is too large for a crop "
                f"of one crown (the limit is {MAX_CROP_FILE_PX} pixels)"
            )
        crops.append(resize(image, card.input_px, card.input_px))
    return Samples(crops=crops)

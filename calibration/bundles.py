"""Adding INT8 graphs to a bundle."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from treescout.calibration.gates import EMBEDDING_CRITERION, finder_criterion
from treescout.calibration.int8 import quantize
from treescout.calibration.ranges import RangeMethod
from treescout.calibration.samples import MAX_CROPS, Samples, split_samples, spread
from treescout.edge.bundle import REFERENCE, Bundle, graph_name
from treescout.edge.engines.onnxruntime import open_session
from treescout.edge.engines.reference import Reference, relative_error
from treescout.edge.errors import InputError
from treescout.edge.manifest import NETWORKS
from treescout.edge.progress import Progress

MIN_CROWNS = 32
CROP_BATCH = 16


def calibrate_bundle(
    bundle: Bundle, sources: Sequence[Samples], folder: Path, ranges: RangeMethod | None, progress: Progress
) -> Bundle:
    """Copy `bundle` to `folder` with new INT8 graphs. With crops alone, the finder stays as it is."""
    halves = split_samples(sources)
    if (crowns := sum(len(half.crops) for half in halves)) < MIN_CROWNS:
        raise InputError(f"these images show {crowns} crowns, and calibrating needs at least {MIN_CROWNS}")
    if not halves[0].tiles and graph_name("finder", "int8") not in bundle.manifest.files:
        raise InputError("the finder has no INT8 graph yet, and needs a flight or orthomosaic of 80 m or more for one")
    bundle.copy_files(folder)

    criteria = {
        "finder": finder_criterion(bundle.manifest.finder.threshold),
        "treespecvit": EMBEDDING_CRITERION,
    }
    batches = {
        "finder": [[tile[None] for tile in half.tiles] for half in halves],
        "treespecvit": [_batched(spread(half.crops, MAX_CROPS)) for half in halves],
    }
    gates = dict(bundle.manifest.gates)
    for network in NETWORKS:
        calibration, held_out = batches[network]
        if calibration:
            name, original = graph_name(network, "int8"), bundle.graph(network, "fp32")
            model, gate = quantize(original, calibration, held_out, criteria[network], ranges, progress)
            onnx.save(model, folder / name)
            inputs, expected = Reference.load(bundle.file(REFERENCE)).cases()[network]
            (output,) = open_session(model.SerializeToString(), literal=True).run(None, {"images": inputs})
            gates[name] = gate.model_copy(update={"reference_error": round(relative_error(output, expected), 4)})
    return Bundle.seal(folder, bundle.manifest.model_copy(update={"gates": gates}))


def _batched(crops: list[np.ndarray]) -> list[np.ndarray]:
    return [np.stack(crops[start : start + CROP_BATCH]) for start in range(0, len(crops), CROP_BATCH)]

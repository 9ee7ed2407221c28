"""`bench`: the size and speed of the networks on this machine."""

import math
import platform
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from treescout.calibration.layers import count_multiply_adds
from treescout.edge.bundle import Bundle
from treescout.edge.documents import Record
from treescout.edge.engines.base import MAX_BATCH, TYPICAL_BATCH, TYPICAL_TILE_PX, EngineName
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.offline import import_onnxruntime
from treescout.edge.engines.selection import (
    BACK_ENDS,
    EngineChoice,
    PrecisionChoice,
    back_ends,
    check_choice,
    precision_steps,
)
from treescout.edge.engines.timing import Latency, measure
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.manifest import NETWORKS, Network, Precision
from treescout.edge.progress import Progress, silent
from treescout.edge.threads import cores
from treescout.export.plans import build_plans
from treescout.workflows.engines import plan_builder, self_check
from treescout.workflows.extras import require_torch

BATCHES = (1, TYPICAL_BATCH, MAX_BATCH)

Candidate = tuple[EngineName, Precision]


class Timing(Latency):
    engine: EngineName
    precision: Precision


class ModelResult(Record):
    name: str
    input_px: tuple[int, int]  # rows, columns
    parameters: int
    multiply_adds: int  # for one image
    timings: list[Timing]


class Benchmark(Record):
    machine: str
    engines: list[str]
    models: list[ModelResult]
    faults: list[str]  # why something is missing from the results


def bench(
    *,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    batches: Sequence[int] | None = None,
    seconds: float = 1.0,
    compare: bool = False,
    out: Path | str | None = None,
    progress: Progress = silent,
) -> Benchmark:
    """Time each engine, precision and batch size for `seconds`, and write the results to `out` as JSON.

    `auto` means all that `run` could choose. `compare` adds the models of the paper's Table 5.
    """
    bundle, batches = Bundle.open(model), batches or BATCHES
    check_choice(bundle, engine, precision)
    _check_request(batches, seconds, out)
    if compare:
        require_torch("bench --compare")
    session = _Session(batches, seconds, progress)
    session.admit(bundle, engine, precision)
    models = [session.time(bundle, network, _own_name(bundle, network)) for network in NETWORKS]
    result = Benchmark(
        machine=f"{platform.platform()}, {cores()} cores",
        engines=[BACK_ENDS[name].describe() for name in dict(session.candidates)],
        models=[*models, *(session.time_comparisons(bundle) if compare else [])],
        faults=session.faults,
    )
    if out is not None:
        with staged(Path(out)) as draft:
            draft.write_text(result.model_dump_json(indent=2), encoding="utf-8")
    return result


def _check_request(batches: Sequence[int], seconds: float, out: Path | str | None) -> None:
    if not all(1 <= batch <= MAX_BATCH for batch in batches):
        raise InputError(f"each --batch must be from 1 to {MAX_BATCH}")
    if not 0 <= seconds < math.inf:
        raise InputError(f"--seconds must be a finite number that is not negative, not {seconds}")
    if out is not None and Path(out).is_dir():
        raise InputError(f"{out} is a folder; give --out a file, such as bench.json")


def _own_name(bundle: Bundle, network: Network) -> str:
    return "Crown finder" if network == "finder" else f"TreeSpecViT {bundle.manifest.treespecvit.architecture.variant}"


class _Session:
    def __init__(self, batches: Sequence[int], seconds: float, progress: Progress) -> None:
        self._batches, self._seconds, self._progress = batches, seconds, progress
        self.candidates: list[Candidate] = []
        self.faults: list[str] = []

    def admit(self, bundle: Bundle, engine: EngineChoice, precision: PrecisionChoice) -> None:
        """Only an engine that gives the right answers is worth timing."""
        builder = plan_builder(bundle, self._progress, retry=precision != "auto")
        for name in back_ends(engine):
            for each in chain(*precision_steps(bundle, name, precision)):
                fault = self_check(bundle, name, each, builder if name == "tensorrt" else None).fault
                if fault is None:
                    self.candidates.append((name, each))
                elif fault not in self.faults:
                    self.faults.append(fault)
        if not self.candidates:
            raise InputError("\n  ".join(["there is no engine to time:", *self.faults]))

    def time(self, bundle: Bundle, network: Network, name: str, parameters: int | None = None) -> ModelResult:
        side = bundle.manifest.treespecvit.input_px
        input_px, batches = (TYPICAL_TILE_PX, [1]) if network == "finder" else ((side, side), self._batches)
        images = np.random.default_rng(0).integers(256, size=(max(batches), *input_px, 3), dtype=np.uint8)
        timings: list[Timing] = []
        for done, candidate in enumerate(self.candidates, 1):
            try:
                timings += self._time_one(bundle, network, candidate, [images[:batch] for batch in batches])
            except EngineError as error:
                self.faults.append(f"{name}: {error}")
            self._progress(f"Timing {name}", done, len(self.candidates))
        graph = onnx.load(bundle.graph(network, "fp32"), load_external_data=False)
        weights = (each for each in graph.graph.initializer if each.data_type == onnx.TensorProto.FLOAT)
        return ModelResult(
            name=name,
            input_px=input_px,
            parameters=parameters or sum(math.prod(each.dims) for each in weights),
            multiply_adds=sum(count_multiply_adds(graph, images[:1]).values()),
            timings=timings,
        )

    def time_comparisons(self, bundle: Bundle) -> Iterator[ModelResult]:
        import_onnxruntime()  # before the exporter does, with its reporting on
        from treescout.export.comparisons import COMPARISONS, comparison_bundle

        precisions = {precision for _, precision in self.candidates}
        for name in COMPARISONS:
            self._progress(f"Timing {name} (random weights)", 0, len(self.candidates))
            with TemporaryDirectory() as folder:
                stand_in, parameters = comparison_bundle(name, bundle, precisions, Path(folder))
                yield self.time(stand_in, "treespecvit", f"{name} (random weights)", parameters)

    def _time_one(
        self, bundle: Bundle, network: Network, candidate: Candidate, batches: Sequence[np.ndarray]
    ) -> Iterator[Timing]:
        name, precision = candidate
        if name == "tensorrt":
            build_plans(bundle, precision, self._progress, retry=False)
        with BACK_ENDS[name](bundle, precision) as engine:
            for images in batches:
                latency = measure(engine.crown_maps if network == "finder" else engine.embed, images, self._seconds)
                yield Timing(engine=name, precision=precision, **latency.model_dump())

"""Choosing an engine and precision that agree with FP32 on this machine, stepping down until one does."""

import json
import logging
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Literal

from treescout.edge.bundle import REFERENCE, Bundle
from treescout.edge.cache import CacheEntry
from treescout.edge.engines.base import PRECISIONS, Engine, EngineName
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.jetson import jetson_release
from treescout.edge.engines.onnxruntime import OnnxRuntimeEngine
from treescout.edge.engines.openvino import OpenVinoEngine
from treescout.edge.engines.reference import Reference
from treescout.edge.engines.tensorrt import TensorRtEngine
from treescout.edge.engines.timing import frame_seconds
from treescout.edge.errors import InputError
from treescout.edge.manifest import Precision

log = logging.getLogger(__name__)

BACK_ENDS: dict[EngineName, type[Engine]] = {
    "tensorrt": TensorRtEngine,
    "openvino": OpenVinoEngine,
    "onnxruntime": OnnxRuntimeEngine,
}
# The steps down within a back end. Precisions on one step are timed, since INT8 is not always the faster.
STEPS: dict[EngineName, list[list[Precision]]] = {
    "tensorrt": [["int8", "fp16"], ["fp32"]],
    "openvino": [["int8", "fp32"]],  # a CPU gains nothing from FP16
    "onnxruntime": [["int8", "fp32"]],
}

EngineChoice = Literal["auto", EngineName]
PrecisionChoice = Literal["auto", Precision]
Build = Callable[[Precision], object]
"""Builds what TensorRT lacks at one precision, or raises an `EngineError`."""


def open_engine(
    bundle: Bundle, engine: EngineChoice = "auto", precision: PrecisionChoice = "auto", *, build: Build | None = None
) -> Engine:
    """A loaded engine that has just passed its self-check. What the user names is used, or is an error.

    Without `build`, TensorRT is used only at the precisions that are built already.
    """
    check_choice(bundle, engine, precision)
    if precision != "auto" and not bundle.trusts(precision):
        log.warning("This bundle's %s graphs missed their gate, so results may differ from FP32's.", precision)
    search = _Search(bundle, build)
    for name, target in search.targets(back_ends(engine)):
        for step in precision_steps(bundle, name, precision):
            if chosen := search.fastest(name, target, step):
                if search.faults:
                    log.warning("%s", "\n  ".join([f"Using {name} at {chosen.precision}, because:", *search.faults]))
                return chosen
    raise InputError("\n  ".join(["no engine can run this model as asked:", *search.faults]))


def check_choice(bundle: Bundle, engine: EngineChoice, precision: PrecisionChoice) -> None:
    if engine not in ("auto", *BACK_ENDS):
        raise InputError(f"there is no engine called {engine}; choose from auto, {', '.join(BACK_ENDS)}")
    if precision not in ("auto", *PRECISIONS):
        raise InputError(f"there is no precision called {precision}; choose from auto, {', '.join(PRECISIONS)}")
    if precision != "auto" and not bundle.has(precision):
        remedy = "calibrate" if precision == "int8" else "export"
        raise InputError(f"the bundle has no {precision} graphs; `treescout {remedy}` makes them")


def back_ends(engine: EngineChoice = "auto") -> list[EngineName]:
    """The one named, or those that this machine is meant to have, best first."""
    if engine != "auto":
        return [engine]
    return [name for name in BACK_ENDS if find_spec(name) or (name == "tensorrt" and jetson_release())]


def precision_steps(bundle: Bundle, name: EngineName, precision: PrecisionChoice = "auto") -> list[list[Precision]]:
    if precision != "auto":
        return [[precision]]
    return [trusted for step in STEPS[name] if (trusted := [each for each in step if bundle.trusts(each)])]


def open_checked(bundle: Bundle, name: EngineName, precision: Precision) -> tuple[Engine, float]:
    """The engine, and its error against the bundle's reference."""
    reference = Reference.load(bundle.file(REFERENCE))
    with ExitStack() as on_failure:
        engine = on_failure.enter_context(BACK_ENDS[name](bundle, precision))
        error = reference.check(engine)
        on_failure.pop_all()
    return engine, error


class _Search:
    """Tries engines, and keeps the reason for each one that it passes over."""

    def __init__(self, bundle: Bundle, build: Build | None) -> None:
        self._bundle, self._build = bundle, build
        self.faults: list[str] = []

    def targets(self, names: Sequence[EngineName]) -> Iterator[tuple[EngineName, str]]:
        for name in names:
            with self._noting_faults():
                yield name, BACK_ENDS[name].describe()

    def fastest(self, name: EngineName, target: str, precisions: Sequence[Precision]) -> Engine | None:
        """Of those that work. They are timed once on a machine, and the order is remembered."""
        entry = CacheEntry("timings.json", self._bundle.id, platform.node(), platform.machine(), target, precisions)
        if remembered := entry.read():
            return next(self._working(name, sorted(precisions, key=json.loads(remembered).get)), None)
        with self._noting_faults(), ExitStack() as on_failure:
            engines = [on_failure.enter_context(engine) for engine in self._working(name, precisions)]
            if len(engines) > 1:
                seconds = frame_seconds(engines, Reference.load(self._bundle.file(REFERENCE)))
                engines.sort(key=lambda engine: seconds[engine.precision])
                entry.offer(json.dumps(seconds).encode())
            on_failure.pop_all()
            for slower in engines[1:]:
                slower.close()
            return next(iter(engines), None)
        return None

    def _working(self, name: EngineName, precisions: Sequence[Precision]) -> Iterator[Engine]:
        for precision in precisions:
            with self._noting_faults():
                if name == "tensorrt" and self._build:
                    self._build(precision)
                yield open_checked(self._bundle, name, precision)[0]

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            if str(error) not in self.faults:
                self.faults.append(str(error))

"""Choosing the fastest engine and precision that agree with FP32 on this machine."""

import hashlib
import json
import logging
import os
import platform
import timeit
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

import numpy as np
from platformdirs import user_cache_path

from treescout.edge.bundle import REFERENCE, Bundle
from treescout.edge.engines.base import Engine, EngineError, EngineName
from treescout.edge.engines.onnxruntime import OnnxRuntimeEngine
from treescout.edge.engines.openvino import OpenVinoEngine
from treescout.edge.engines.reference import Reference
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.manifest import Precision

log = logging.getLogger(__name__)

BACK_ENDS: dict[EngineName, type[Engine]] = {"openvino": OpenVinoEngine, "onnxruntime": OnnxRuntimeEngine}
CPU_PRECISIONS: tuple[Precision, ...] = ("int8", "fp32")  # a CPU gains nothing from FP16

EngineChoice = Literal["auto", EngineName]
PrecisionChoice = Literal["auto", Precision]
Candidate = tuple[EngineName, Precision]


def cache_folder() -> Path:
    return Path(os.environ.get("TREESCOUT_CACHE") or user_cache_path("treescout", appauthor=False))


def open_engine(bundle: Bundle, engine: EngineChoice = "auto", precision: PrecisionChoice = "auto") -> Engine:
    """A loaded engine that has just passed its self-check. What the user names is used, or is an error."""
    reference = Reference.load(bundle.file(REFERENCE))
    candidates = _candidates(bundle, engine, precision)
    faults = []
    for candidate in _fastest_first(bundle, reference, candidates):
        try:
            return _open_checked(bundle, reference, candidate)
        except EngineError as error:
            faults.append(str(error))
            log.warning("%s", error)
    raise InputError(f"no engine can run this model as asked: {'; '.join(faults)}")


def _candidates(bundle: Bundle, engine: EngineChoice, precision: PrecisionChoice) -> list[Candidate]:
    installed = [name for name in BACK_ENDS if _version(name)]
    if engine != "auto" and engine not in installed:
        raise InputError(f"the engine {engine} is not installed here; choose from auto, {', '.join(installed)}")
    if precision != "auto" and not bundle.has(precision):
        remedy = "calibrate" if precision == "int8" else "export"
        raise InputError(f"the bundle has no {precision} graphs; `treescout {remedy}` makes them")
    precisions = [each for each in CPU_PRECISIONS if bundle.trusts(each)] if precision == "auto" else [precision]
    return [(name, each) for name in installed if engine in ("auto", name) for each in precisions]


def _open_checked(bundle: Bundle, reference: Reference, candidate: Candidate) -> Engine:
    name, precision = candidate
    engine = BACK_ENDS[name](bundle, precision)
    try:
        reference.check(engine)
    except BaseException:
        engine.close()
        raise
    return engine


def _fastest_first(bundle: Bundle, reference: Reference, candidates: list[Candidate]) -> list[Candidate]:
    """Time the candidates once on this machine, and remember."""
    if len(candidates) == 1:
        return candidates
    facts = [bundle.id, platform.node(), platform.machine(), candidates, *map(_version, BACK_ENDS)]
    path = cache_folder() / f"timings-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.json"
    try:
        seconds = json.loads(path.read_bytes())
    except (OSError, ValueError):
        seconds = {" ".join(each): _frame_seconds(bundle, reference, each) for each in candidates}
        with suppress(OSError), staged(path) as draft:  # with nowhere to remember, time them again next run
            draft.write_text(json.dumps(seconds))
    return sorted(candidates, key=lambda each: seconds[" ".join(each)])


def _frame_seconds(bundle: Bundle, reference: Reference, candidate: Candidate) -> float:
    """What the networks cost for a typical frame; infinite if the candidate cannot be used."""
    images = np.tile(reference.images, (1, 2, 2, 1))
    try:
        with _open_checked(bundle, reference, candidate) as engine:
            return min(timeit.repeat(lambda: (engine.crown_maps(images), engine.embed(reference.crops)), number=1))
    except EngineError as error:
        log.warning("%s", error)
        return np.inf


def _version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None

"""`build`, and the engine that `run` flies on."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from treescout.edge.bundle import Bundle
from treescout.edge.engines.base import Engine, EngineName
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.selection import (
    Build,
    EngineChoice,
    PrecisionChoice,
    check_choice,
    open_checked,
    open_engine,
    precision_steps,
)
from treescout.edge.engines.tensorrt import TensorRtEngine
from treescout.edge.errors import InputError
from treescout.edge.manifest import Precision
from treescout.edge.progress import Progress, silent
from treescout.export.kernel import build_kernel
from treescout.export.plans import build_plans

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SelfCheck:
    """One engine's error against the bundle's reference, or why it cannot be used."""

    engine: EngineName
    precision: Precision
    error: float | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Built:
    target: str
    checks: list[SelfCheck]
    chosen: Precision  # what `run` will use


def ready_engine(
    bundle: Bundle,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    *,
    live: bool = False,
    progress: Progress = silent,
) -> Engine:
    """The best engine that passes its self-check. Missing TensorRT engines are built, but never for `live` input."""
    builder = None if live else plan_builder(bundle, progress, retry=precision != "auto")
    return open_engine(bundle, engine, precision, build=builder)


def build(
    *,
    model: Path | str | None = None,
    precision: PrecisionChoice = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> Built:
    """Build, check and time this GPU's TensorRT engines, so that no run has to. `force` builds them afresh."""
    bundle = Bundle.open(model)
    check_choice(bundle, "tensorrt", precision)
    try:
        target = TensorRtEngine.describe()
    except EngineError as error:
        raise InputError(f"{error}. Only an NVIDIA GPU needs `build`: on a CPU, `run` works without it") from error
    builder = plan_builder(bundle, progress, retry=True, force=force)
    checks: list[SelfCheck] = []
    for step in precision_steps(bundle, "tensorrt", precision):
        checks += [self_check(bundle, "tensorrt", each, builder) for each in step]
        if not all(check.fault for check in checks):
            with open_engine(bundle, "tensorrt", precision) as engine:
                return Built(target, checks, engine.precision)
    raise InputError("\n  ".join([f"no engine works with {target}:", *(str(check.fault) for check in checks)]))


def self_check(bundle: Bundle, name: EngineName, precision: Precision, builder: Build | None = None) -> SelfCheck:
    try:
        if builder:
            builder(precision)
        engine, error = open_checked(bundle, name, precision)
    except EngineError as fault:
        return SelfCheck(name, precision, fault=str(fault))
    engine.close()
    return SelfCheck(name, precision, error)


def plan_builder(bundle: Bundle, progress: Progress, *, retry: bool, force: bool = False) -> Build:
    @cache
    def try_kernel() -> None:
        try:
            build_kernel(force=force)
        except EngineError as error:  # TensorRT works without it
            log.warning("%s", error)

    def build_all(precision: Precision) -> None:
        build_plans(bundle, precision, progress, retry=retry, force=force)
        try_kernel()

    return build_all

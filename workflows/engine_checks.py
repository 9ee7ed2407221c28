"""The part of `doctor` that examines the bundle, the cache and the engines."""

import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from treescout.edge.bundle import Bundle
from treescout.edge.cache import cache_folder, require_writable_cache
from treescout.edge.engines.base import EngineName
from treescout.edge.engines.crop_kernel import kernel_entry
from treescout.edge.engines.cuda import open_gpu
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.plans import plan_entry
from treescout.edge.engines.selection import BACK_ENDS, back_ends, open_engine, precision_steps
from treescout.edge.errors import InputError
from treescout.edge.manifest import NETWORKS, Precision
from treescout.export.kernel import NVCC_REMEDY, find_nvcc
from treescout.workflows.engines import self_check
from treescout.workflows.findings import Finding

REMEDIES: dict[EngineName, str] = {
    "tensorrt": "run `treescout build --force`",
    "openvino": "run pip install --upgrade openvino",
    "onnxruntime": "run pip install --upgrade onnxruntime",
}


def check_engines(model: Path | str | None) -> Iterator[Finding]:
    bundle = Bundle.open(model)
    try:
        for name in bundle.manifest.files:
            bundle.file(name)
    except InputError as error:
        yield Finding("model", str(error), "fault")
        return
    yield Finding("model", f"{bundle.id} in {bundle.folder}")
    if not bundle.trusts("int8"):
        yield Finding("model", "has no INT8 graphs that pass their gate; `treescout calibrate` fits them", "note")
    try:
        require_writable_cache()
        yield Finding("cache", str(cache_folder()))
    except EngineError as error:
        yield Finding("cache", str(error), "fault")

    if "tensorrt" not in back_ends() and shutil.which("nvidia-smi"):
        yield Finding("tensorrt", 'is not installed; to use this NVIDIA GPU, run pip install ".[tensorrt]"', "note")
    for back_end in back_ends():
        yield from _back_end(bundle, back_end)
    try:
        with open_engine(bundle) as engine:
            yield Finding("ready to fly on", f"{engine.name} at {engine.precision}")
    except InputError:
        yield Finding("ready to fly on", "nothing, until the faults above are put right", "fault")


def _back_end(bundle: Bundle, name: EngineName) -> Iterator[Finding]:
    try:
        yield Finding(name, BACK_ENDS[name].describe())
    except EngineError as error:
        yield Finding(name, str(error), "fault")
        return
    steps = precision_steps(bundle, name)
    for precision in chain(*steps):
        subject = f"{name} {precision}"
        if name == "tensorrt" and not all(plan_entry(bundle, each, precision).read() for each in NETWORKS):
            if precision in steps[0]:  # later steps are built only when these fail
                yield _unbuilt(bundle, subject, precision)
        elif fault := (check := self_check(bundle, name, precision)).fault:
            yield Finding(subject, f"{fault}; {REMEDIES[name]}", "fault")
        else:
            yield Finding(subject, f"self-check error {check.error:.4f}, within its limit")
    if name == "tensorrt":
        yield _crop_kernel()


def _unbuilt(bundle: Bundle, subject: str, precision: Precision) -> Finding:
    for network in NETWORKS:
        if failure := plan_entry(bundle, network, precision, "failure").read():
            return Finding(subject, f"{failure.decode()}; close other programs and run `treescout build`", "fault")
    return Finding(subject, "not built; run `treescout build` before you fly", "note")


def _crop_kernel() -> Finding:
    gpu = open_gpu()
    if kernel_entry(gpu).read():
        return Finding("crop kernel", f"compiled for {gpu.architecture}")
    remedy = "run `treescout build`" if find_nvcc() else f"{NVCC_REMEDY}, then run `treescout build`"
    return Finding("crop kernel", f"not compiled, so crops are cut on the CPU; {remedy}", "note")

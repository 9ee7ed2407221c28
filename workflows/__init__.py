"""The Python API: one function a command. Each is imported on first use, so that `--help` stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treescout.archive.coupling.analysis import Coupling as Coupling
    from treescout.archive.coupling.settings import Activity as Activity
    from treescout.archive.sync import Synced as Synced
    from treescout.calibration.head import SpeciesScore as SpeciesScore
    from treescout.calibration.head import Taught as Taught
    from treescout.edge.config import Config as Config
    from treescout.edge.errors import InputError as InputError
    from treescout.edge.errors import StoppedError as StoppedError
    from treescout.simulation.flight import Survey as Survey
    from treescout.workflows.archiving import compare_register as compare_register
    from treescout.workflows.archiving import edit_tree as edit_tree
    from treescout.workflows.archiving import export_archive as export_archive
    from treescout.workflows.archiving import import_register as import_register
    from treescout.workflows.archiving import screen_asymmetric as screen_asymmetric
    from treescout.workflows.archiving import summarise_archive as summarise_archive
    from treescout.workflows.archiving import trace_tree as trace_tree
    from treescout.workflows.benchmarking import Benchmark as Benchmark
    from treescout.workflows.benchmarking import bench as bench
    from treescout.workflows.coupling import couple as couple
    from treescout.workflows.demonstrating import Demo as Demo
    from treescout.workflows.demonstrating import demo as demo
    from treescout.workflows.diagnosis import doctor as doctor
    from treescout.workflows.engines import Built as Built
    from treescout.workflows.engines import build as build
    from treescout.workflows.evaluating import Evaluation as Evaluation
    from treescout.workflows.evaluating import evaluate as evaluate
    from treescout.workflows.findings import Finding as Finding
    from treescout.workflows.mapping import run as run
    from treescout.workflows.modelling import calibrate as calibrate
    from treescout.workflows.modelling import export as export
    from treescout.workflows.modelling import label as label
    from treescout.workflows.modelling import train as train
    from treescout.workflows.reporting import report as report
    from treescout.workflows.reviewing import review as review
    from treescout.workflows.sensitive import sensitivity as sensitivity
    from treescout.workflows.simulating import simulate as simulate
    from treescout.workflows.studies import ablate as ablate
    from treescout.workflows.studies import compare_networks as compare_networks
    from treescout.workflows.studies import evaluate_species as evaluate_species
    from treescout.workflows.summary import Summary as Summary
    from treescout.workflows.syncing import prune as prune
    from treescout.workflows.syncing import sync as sync
    from treescout.workflows.teaching import classify as classify
    from treescout.workflows.teaching import relabel as relabel
    from treescout.workflows.teaching import teach as teach

_HOMES = {
    "Activity": "archive.coupling.settings",
    "Benchmark": "workflows.benchmarking",
    "Built": "workflows.engines",
    "Config": "edge.config",
    "Coupling": "archive.coupling.analysis",
    "Demo": "workflows.demonstrating",
    "Evaluation": "workflows.evaluating",
    "Finding": "workflows.findings",
    "InputError": "edge.errors",
    "SpeciesScore": "calibration.head",
    "StoppedError": "edge.errors",
    "Summary": "workflows.summary",
    "Survey": "simulation.flight",
    "Synced": "archive.sync",
    "Taught": "calibration.head",
    "ablate": "workflows.studies",
    "bench": "workflows.benchmarking",
    "build": "workflows.engines",
    "calibrate": "workflows.modelling",
    "classify": "workflows.teaching",
    "compare_networks": "workflows.studies",
    "compare_register": "workflows.archiving",
    "couple": "workflows.coupling",
    "demo": "workflows.demonstrating",
    "doctor": "workflows.diagnosis",
    "edit_tree": "workflows.archiving",
    "evaluate": "workflows.evaluating",
    "evaluate_species": "workflows.studies",
    "export": "workflows.modelling",
    "export_archive": "workflows.archiving",
    "import_register": "workflows.archiving",
    "label": "workflows.modelling",
    "prune": "workflows.syncing",
    "relabel": "workflows.teaching",
    "report": "workflows.reporting",
    "review": "workflows.reviewing",
    "run": "workflows.mapping",
    "screen_asymmetric": "workflows.archiving",
    "sensitivity": "workflows.sensitive",
    "simulate": "workflows.simulating",
    "summarise_archive": "workflows.archiving",
    "sync": "workflows.syncing",
    "teach": "workflows.teaching",
    "trace_tree": "workflows.archiving",
    "train": "workflows.modelling",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"treescout.{_HOMES[name]}"), name)

"""The training loop that both networks share: seeded, resumable, with averaged weights."""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate

from treescout.edge.progress import Progress
from treescout.edge.threads import cores
from treescout.model.muon import Muon, suits_muon
from treescout.model.recipes import Schedule

CHECKPOINT_STEPS = 200
LOSSES, LOSS_ROWS = "loss.csv", 20
MAX_LOADERS = 16

Sampler = Callable[[np.random.Generator], dict[str, np.ndarray]]


@dataclass
class _Batches(Dataset):
    """Each step's batch follows from the seed and the step alone, so a resumed run sees the same data."""

    sampler: Sampler
    schedule: Schedule

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self.schedule.seed, step])
        return default_collate([self.sampler(rng) for _ in range(self.schedule.batch)])


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    loss: nn.Module,
    sampler: Sampler,
    schedule: Schedule,
    folder: Path,
    progress: Progress,
    validate: Callable[[nn.Module], float] | None = None,
    before_step: Callable[[float], None] = lambda done: None,
) -> None:
    """Minimise `loss`, a module from a batch to a number, and leave it holding the averaged weights.

    Each row of `loss.csv` has a step, the mean loss since the last row, and what `validate` makes of the average.
    `before_step` is told the share of the steps that are done.
    """
    device = training_device()
    loss.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    average = ModelEmaV3(loss, decay=0.998, use_warmup=True)
    optimisers = _optimisers(loss, schedule)
    checkpoint = _Checkpoint(folder / "checkpoint.safetensors", nn.ModuleList([loss, average]), optimisers)
    steps = range(checkpoint.restore(), schedule.steps)
    loaders = min(cores(), MAX_LOADERS) if device.type == "cuda" else 0
    batches = DataLoader(_Batches(sampler, schedule), batch_size=None, sampler=steps, num_workers=loaders)

    recent, rows, every = [], [], np.clip(schedule.steps // LOSS_ROWS, 1, CHECKPOINT_STEPS)
    for step, batch in zip(steps, batches, strict=True):
        for group in (group for each in optimisers for group in each.param_groups):
            group["lr"] = schedule.learning_rate * _warm_cosine(step / schedule.steps)
        before_step(step / schedule.steps)
        value = loss({name: tensor.to(device) for name, tensor in batch.items()})
        loss.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(loss.parameters(), 5.0)
        for optimiser in optimisers:
            optimiser.step()
        average.update(loss, step=step)
        recent.append(value.item())
        if (step + 1) % every == 0 or step + 1 == schedule.steps:
            rows.append([step + 1, f"{np.mean(recent):.5f}", f"{validate(average.module):.5f}" if validate else "nan"])
            recent.clear()
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == schedule.steps:
            checkpoint.save(step + 1)
            with (folder / LOSSES).open("a", newline="") as log:
                csv.writer(log).writerows(rows)
            rows.clear()
        progress("Training", step + 1, schedule.steps)
    loss.load_state_dict(average.module.state_dict())
    loss.cpu().eval()


def _optimisers(loss: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    muon = schedule.optimiser == "muon"
    others = [p for p in loss.parameters() if not (muon and suits_muon(p))]
    groups = [
        {"params": [p for p in others if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, fused=True)
    return [adam, Muon(filter(suits_muon, loss.parameters()), schedule.weight_decay)] if muon else [adam]


def _warm_cosine(done: float) -> float:
    return min(1.0, 0.02 + done / 0.03) * (1 + math.cos(math.pi * done)) / 2


@dataclass(frozen=True)
class _Checkpoint:
    """All the state of a run in one safetensors file, so that resuming unpickles nothing."""

    path: Path
    modules: nn.Module
    optimisers: list[torch.optim.Optimizer]

    def save(self, step: int) -> None:
        tensors = {"step": torch.tensor(step), **self.modules.state_dict(prefix="module/")}
        for optimiser in self.optimisers:
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{type(optimiser).__name__}/{index}/{name}": moment for name, moment in moments.items()}
        partial = self.path.with_suffix(".partial")
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial)
        partial.replace(self.path)

    def restore(self) -> int:
        """Load the state if there is any, and return the next step."""
        if not self.path.exists():
            return 0
        tensors = load_file(self.path)
        self.modules.load_state_dict({name: tensors[f"module/{name}"] for name in self.modules.state_dict()})
        for optimiser in self.optimisers:
            _restore_moments(optimiser, tensors)
        return int(tensors["step"])


def _restore_moments(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, Any] = {}
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    for key in (key for key in tensors if key.startswith(f"{type(optimiser).__name__}/")):
        _, index, name = key.split("/")
        # The fused optimiser needs each moment laid out in memory like its parameter.
        moment = tensors[key] if name == "step" else torch.empty_like(parameters[int(index)]).copy_(tensors[key])
        state.setdefault(int(index), {})[name] = moment
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})

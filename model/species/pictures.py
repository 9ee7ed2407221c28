"""Pictures of how a species classifier learnt, where it errs and what it looks at."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from treescout.calibration.scores import Confusion
from treescout.model.treespecvit.modules import BackgroundSuppression, FineGrainedGuidance
from treescout.model.treespecvit.network import TreeSpecViT

MAX_NUMBERED = 40  # species, beyond which a cell is too small for its count


def draw_confusion(confusion: Confusion, species: Sequence[str], path: Path) -> None:
    side = min(4 + 0.35 * len(species), 30)
    axes = (figure := Figure((side + 1, side), layout="constrained")).subplots()
    shares = confusion.counts / confusion.counts.sum(axis=1, keepdims=True).clip(min=1)
    figure.colorbar(axes.imshow(shares, cmap="Greens", vmin=0, vmax=1), shrink=0.7, label="share of the true species")
    for row, column in np.argwhere(confusion.counts * (len(species) <= MAX_NUMBERED)):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(confusion.counts[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(species)), species, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(species)), species, parse_math=False)
    axes.set(xlabel="best guess", ylabel="true species", title=f"macro-F1 {confusion.macro_f1:.3f}")
    figure.savefig(path)


def draw_losses(log: Path, path: Path) -> None:
    step, training, validation = np.loadtxt(log, delimiter=",", ndmin=2).T
    axes = (figure := Figure((6, 4), layout="constrained")).subplots()
    axes.plot(step, training, label="training")
    if np.isfinite(validation).any():
        axes.plot(step, validation, label="validation")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    figure.savefig(path)


def draw_masks(network: TreeSpecViT, crops: np.ndarray, species: Sequence[str], path: Path) -> None:
    """A row for each crop, and in it a column for each mask, on one scale."""
    masks = _masks(network, crops)
    figure = Figure((1.7 * (1 + len(masks)) + 0.5, 1.6 * len(crops) + 1), layout="constrained")
    grid = figure.subplots(len(crops), 1 + len(masks), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, crop, name in zip(grid[:, 0], crops, species, strict=True):
        axes.imshow(crop[..., ::-1])
        axes.set_ylabel(name, fontsize=7, parse_math=False)
    for column, (title, own) in zip(grid.T[1:], masks.items(), strict=True):
        column[0].set_title(title, fontsize=9)
        shown = [axes.imshow(mask, vmin=own.min(), vmax=own.max()) for axes, mask in zip(column, own, strict=True)]
        figure.colorbar(shown[-1], ax=column[-1], location="bottom", format="%.2f").ax.tick_params(labelsize=6)
    figure.savefig(path)


@torch.no_grad()
def _masks(network: TreeSpecViT, crops: np.ndarray) -> dict[str, np.ndarray]:
    """Crops x rows x columns for each module. FGF's are averaged over its channels."""
    masks, hooks = {}, []
    for name, module in network.named_modules():
        if isinstance(module, BackgroundSuppression | FineGrainedGuidance):
            title = "BSM" if name == "bsm" else f"FGF, stage {name.split('.')[1][-1]}"

            def keep(own: BackgroundSuppression, inputs: tuple[torch.Tensor], title: str = title) -> None:
                masks[title] = own.mask(*inputs).mean(dim=1).numpy()

            hooks.append(module.register_forward_pre_hook(keep))
    network.eval()(torch.from_numpy(crops))
    for hook in hooks:
        hook.remove()
    return masks

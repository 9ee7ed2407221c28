"""The paper's Figures 2 to 5, for one analysis."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from treescout.model.sensitive.analysis import Machine
from treescout.model.sensitive.subsets import Figures

GREEN = "#2f7d4f"
SIZE = (5.2, 3.2)


def violins(values: Mapping[str, np.ndarray]) -> Figure:
    """One feature, for each species. The wildest 1% at each end would flatten the rest, and is drawn at the edge."""
    axes = (figure := Figure((SIZE[0], 0.9 + 0.3 * len(values)), layout="constrained")).subplots()
    low, high = np.percentile(np.concatenate(list(values.values())), (1, 99))
    parts = axes.violinplot(
        [each.clip(low, high) for each in values.values()], orientation="horizontal", showextrema=False, widths=0.9
    )
    for body in parts["bodies"]:
        body.set(facecolor=GREEN, alpha=0.45)
    quartiles = np.array([np.percentile(each, (25, 50, 75)) for each in values.values()]).clip(low, high)
    rows = np.arange(1, len(values) + 1)
    axes.hlines(rows, quartiles[:, 0], quartiles[:, 2], color="black")
    axes.plot(quartiles[:, 1], rows, "o", color="black", markersize=4)
    axes.set_yticks(rows, [name[:32] for name in values], parse_math=False)
    axes.invert_yaxis()
    return _plain(figure, axes)


def by_count(scores: Sequence[Figures], chosen: int) -> Figure:
    axes = (figure := Figure(SIZE, layout="constrained")).subplots()
    for name in scores[0]:
        style = {"color": GREEN, "linewidth": 2.5, "zorder": 3} if name == "f1" else {"linewidth": 1, "alpha": 0.6}
        axes.plot(range(1, len(scores) + 1), [each[name] for each in scores], ".-", label=name.capitalize(), **style)
    axes.axvline(chosen, color="grey", linestyle=":")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Features", ylabel="On validation trees", ylim=(0, 1.03))
    axes.legend(ncols=4, fontsize=8, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    return _plain(figure, axes)


def grid_search(machine: Machine) -> Figure:
    axes = (figure := Figure(SIZE, layout="constrained")).subplots()
    figure.colorbar(axes.pcolormesh(machine.powers, machine.powers, machine.grid, cmap="Greens"), label="Macro-F1")
    axes.plot(np.log2(machine.gamma), np.log2(machine.c), "*", color="orange", markersize=13)
    axes.set(xlabel="log2 gamma", ylabel="log2 C")
    return figure


def _plain(figure: Figure, axes: Axes) -> Figure:
    axes.spines[["top", "right"]].set_visible(False)
    return figure

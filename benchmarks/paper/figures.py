"""Figures 2 and 3."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .jobs import MEASURES, METHODS, select
from .tasks import SYNTHETIC, TASKS

# Okabe and Ito's colours, each with a marker of its own. TabCBM comes first, and is drawn on top.
_STYLES = [
    {"color": colour, "marker": marker, "markersize": 4, "zorder": 6 - i}
    for i, (colour, marker) in enumerate(
        [("#D55E00", "o"), ("#0072B2", "s"), ("#009E73", "^"), ("#CC79A7", "D")]
    )
]
_SUPERVISED = ["tabcbm", "cem", "hybrid", "cbm"]
_CORRECTED = {"discovered": "Discovered concepts", "supervised": "Supervised concepts", "all": "Both kinds"}


def _grid(row_titles: list[str], x_title: str) -> tuple[Figure, np.ndarray]:
    """A column for each synthetic task."""
    figure = Figure(figsize=(11, 2.3 * len(row_titles) + 0.7), dpi=110, layout="constrained")
    axes = figure.subplots(len(row_titles), len(SYNTHETIC), sharex="col")
    figure.supxlabel(x_title, fontsize="medium")
    for ax, task in zip(axes[0], SYNTHETIC, strict=True):
        ax.set_title(TASKS[task].title)
    for ax, title in zip(axes[:, 0], row_titles, strict=True):
        ax.set_ylabel(title)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        ax.ticklabel_format(axis="y", useOffset=False)
    return figure, axes


def _line(ax: Axes, values: pd.DataFrame, label: str, style: dict[str, object]) -> None:
    """The mean over seeds, which are the rows, with a band from their lowest to their highest."""
    values = values.astype(float).dropna(axis=1, how="all")
    if not values.empty:
        ax.plot(values.columns, values.mean(), label=label, **style)
        ax.fill_between(values.columns, values.min(), values.max(), color=style["color"], alpha=0.15, lw=0)


def supervision(runs: pd.DataFrame) -> Figure:
    measures = ["accuracy", "concept_auc"]
    figure, axes = _grid([f"{MEASURES[one]} (%)" for one in measures], "Concepts supervised")
    for task, column in zip(SYNTHETIC, axes.T, strict=True):
        levels = TASKS[task].supervised
        column[1].sharey(axes[1, 0])  # scales of their own would blow up gaps of 0.01
        # Seeds differ by more than methods do, so all lines stand on the same ones.
        ran = runs[(runs["task"] == task) & runs["method"].isin(_SUPERVISED)]
        shared = ran.groupby("seed").filter(lambda one: one["method"].nunique() == len(_SUPERVISED))
        for measure, ax, shown in zip(measures, column, [(0, *levels), levels], strict=True):
            for method, style in zip(_SUPERVISED, _STYLES, strict=True):
                values = pd.DataFrame({n: select(shared, method, task, n)[measure] for n in shown})
                _line(ax, values, METHODS[method], style)
            ax.set_xticks([0, *levels])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def interventions(runs: pd.DataFrame) -> Figure:
    figure, axes = _grid([f"{title}\nAccuracy (%)" for title in _CORRECTED.values()], "Concepts corrected")
    for task, column in zip(SYNTHETIC, axes.T, strict=True):
        for kind, ax in zip(_CORRECTED, column, strict=True):
            for n, style in zip((0, *TASKS[task].supervised), _STYLES, strict=False):
                curves = pd.DataFrame([one[kind] for one in select(runs, "tabcbm", task, n)["curves"]])
                if curves.shape[1] > 1:
                    # A seed with fewer concepts to correct stays where it ended.
                    _line(ax, curves.ffill(axis=1), f"{n} supervised", style)
        if column[-1].lines:
            column[-1].legend(fontsize="small", frameon=False, loc="lower right")
    return figure

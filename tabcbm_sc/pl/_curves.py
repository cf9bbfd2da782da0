"""Performance along training, corrections and folds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice, listing
from .._store.read import read_uns
from .._store.slots import DEFAULT_KEY
from ._figure import BLUE, GREY, PALE, PALETTE, RED, Drawn, documented, finish, label, legend, notice, panel
from ._text import PLAIN, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "r2": "R²",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}
_TERMS = {"loss": "Total, training", "task": "Task, training", "validation_loss": "Task, validation"}
_MODELS = {"tabcbm": "TabCBM", "logistic_regression": "Logistic regression", "ridge": "Ridge regression"}
_SIZE = (3.4, 2.6)
_ABOVE: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "borderaxespad": 0}


def check_table(table: Any, columns: Sequence[str], source: str) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"`table` must be the DataFrame that `{source}` returns, not {type(table).__name__}.")
    if missing := [name for name in columns if name not in table]:
        raise ValueError(f"`table` lacks the columns {listing(missing)}. Pass the result of `{source}`.")
    if table.empty:
        raise ValueError(f"`table` has no rows. Pass the result of `{source}`.")


@documented
def history(
    adata: AnnData,
    *,
    terms: str | Sequence[str] = ("loss", "task", "validation_loss"),
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the losses along training, stage by stage.

    Parameters
    ----------
    adata
        A fitted AnnData.
    terms
        Any of ``loss`` (the total), ``task``, ``coherence``, ``diversity``, ``specificity``,
        ``supervision`` and ``validation_loss``.
    key
        The fit to use.
    """
    table = read_uns(adata, key)["history"].reset_index(drop=True)
    options = table.columns.drop(["stage", "step"])
    terms = [choice("terms", term, options) for term in ([terms] if isinstance(terms, str) else terms)]
    terms = [term for term in terms if table[term].notna().any()]
    ax = panel((5.8, 2.9), ax)
    if not terms:
        return finish(notice(ax, "No such losses were recorded"), show, return_fig)
    # Stages have different objectives, so no line joins them.
    stages = [part for _, part in table.groupby((table["stage"] != table["stage"].shift()).cumsum())]
    handles = []
    # Open marks of different sizes keep both in sight where two curves coincide.
    for term, colour, marker, size in zip(terms, cycle(PALETTE), cycle("os^Dv<>"), cycle([6, 3, 4])):
        style: dict[str, Any] = {"color": colour, "marker": marker, "ms": size, "mfc": "none", "lw": 1}
        for part in stages:
            (line,) = ax.plot(part["step"], part[term], markevery=ceil(len(table) / 25), **style)
        handles.append(line)
    edges = [0, *(part["step"].iloc[-1] for part in stages)]
    for part, start, end in zip(stages, edges, edges[1:], strict=False):
        words = str(part["stage"].iloc[0]).split()
        roomy = text_width(words) < 5 * (end - start) / edges[-1]
        name = ("\n" if roomy else " ").join(words)
        ax.annotate(
            name, ((start + end) / 2, 1), xycoords=("data", "axes fraction"), ha="center", va="bottom",
            rotation=0 if roomy else 90, fontsize=7, color=GREY,
        )  # fmt: skip
        if start:
            ax.axvline(start, color=PALE, linewidth=0.8, zorder=0)
    ax.set_xlim(left=0)
    names = [_TERMS.get(term, term.capitalize()) for term in terms]
    legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    label(ax, x="Step", y="Loss")
    return finish(ax, show, return_fig)


@documented
def interventions(
    adata: AnnData,
    *,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw accuracy, or R², against the number of concepts corrected: the trials' mean and range.

    Parameters
    ----------
    adata
        An AnnData after :func:`~tabcbm_sc.tl.intervention_curve`.
    key
        The fit to use.
    """
    from matplotlib.ticker import MaxNLocator

    table = read_uns(adata, key).get("intervention_curve")
    if table is None:
        raise ValueError(f"uns[{key!r}] has no intervention curve. Run `tl.intervention_curve` first.")
    metric, trials = "accuracy" if "accuracy" in table else "r2", table["trial"].nunique()
    curve = table.groupby("n_corrected")[metric].agg(["mean", "min", "max"])
    ax = panel(_SIZE, ax)
    (line,) = ax.plot(curve.index, curve["mean"], color=BLUE, marker="o", markersize=3, linewidth=1.2)
    if trials > 1:
        band = ax.fill_between(curve.index, curve["min"], curve["max"], color=BLUE, alpha=0.2, linewidth=0)
        legend(ax, [line, band], [f"Mean of {trials} trials", "Range"], **_ABOVE)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    label(ax, x="Concepts corrected", y=METRICS[metric])
    return finish(ax, show, return_fig)


@documented
def cross_validation(
    table: pd.DataFrame,
    *,
    metric: str | None = None,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw each fold's result beside the linear model's, or after a sweep against the number of concepts.

    Parameters
    ----------
    table
        The result of :func:`~tabcbm_sc.tl.cross_validate`.
    metric
        One of its columns. By default ``accuracy``, or ``r2`` for a regression.
    """
    check_table(table, ["model", "n_concepts", "fold"], "tl.cross_validate")
    options = table.select_dtypes("number").columns.difference(["n_concepts", "fold"], sort=False)
    metric = choice("metric", metric or ("r2" if "r2" in table else "accuracy"), options)
    ax = panel(_SIZE, ax)
    (_sweep if table.duplicated(["model", "fold"]).any() else _paired)(ax, table, metric)
    label(ax, y=METRICS.get(metric, metric.replace("_", " ").capitalize()))
    return finish(ax, show, return_fig)


def _paired(ax: Axes, table: pd.DataFrame, metric: str) -> None:
    models = sorted(table["model"].unique(), key=lambda model: model != "tabcbm")
    folds = table.pivot(index="model", columns="fold", values=metric).loc[models]
    places = np.arange(len(models))
    lines = ax.plot(places, folds.to_numpy(float), color=PALE, marker="o", markersize=3, mfc=GREY, mec=GREY)
    (mean,) = ax.plot(places, folds.mean(axis=1), "_", color=RED, markersize=28, markeredgewidth=2)
    ax.set_xticks(places, [_MODELS.get(model, model) for model in models], **PLAIN)
    ax.set_xlim(-0.5, len(models) - 0.5)
    legend(ax, [lines[0], mean], ["Fold", "Mean"], **_ABOVE).legend_handles[1].set(markersize=14)  # type: ignore[union-attr]


def _sweep(ax: Axes, table: pd.DataFrame, metric: str) -> None:
    from matplotlib.ticker import MaxNLocator

    ours = table[table["model"] == "tabcbm"]
    # "auto" gives folds different numbers, and a mean over some folds is not comparable with the others.
    settings = ours.groupby("n_concepts")
    means = settings[metric].mean()[settings["fold"].nunique() == ours["fold"].nunique()]
    ax.scatter(ours["n_concepts"], ours[metric], s=9, color=BLUE, alpha=0.4, linewidths=0)
    handles = {"TabCBM": ax.plot(means.index, means, color=BLUE, marker="o", markersize=4, linewidth=1.2)[0]}
    for model, values in table[table["model"] != "tabcbm"].dropna(subset=metric).groupby("model")[metric]:
        ax.axhspan(values.min(), values.max(), color=RED, alpha=0.12, linewidth=0)
        handles[_MODELS.get(model, model)] = ax.axhline(
            values.mean(), color=RED, linestyle="--", linewidth=1.2
        )
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    legend(ax, list(handles.values()), list(handles), **_ABOVE)
    label(ax, x="Concepts (lines: means; dots and band: folds)")

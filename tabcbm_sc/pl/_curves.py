"""Performance along training, corrections and folds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice
from .._store.read import model_in, read_uns, require_label
from .._store.slots import DEFAULT_KEY
from ._figure import (
    BLUE,
    GREY,
    PALE,
    PALETTE,
    RED,
    Drawn,
    Inches,
    caption,
    documented,
    finish,
    legend,
    notice,
    panel,
)
from ._inputs import check_table
from ._text import PLAIN, Style, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "sample_auc": "Sample AUC",
    "r2": "R²",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}
_TERMS = {"loss": "Total, training", "task": "Task, training", "validation_loss": "Task, validation"}
_TERMS_WITHOUT_A_LABEL = {"supervision": "Usage, training", "validation_loss": "Usage, validation"}
_MODELS = {"tabcbm": "TabCBM", "logistic_regression": "Logistic regression", "ridge": "Ridge regression"}
_SWEPT = {"n_concepts": "Concepts", "n_genes": "Genes"}
# A fold has too few samples for this metric, so all rows of a model and setting hold one value.
_POOLED = "sample_auc"
_CHANCE_AUC = 0.5
_SIZE = Inches(3.4, 2.6)
_LEGEND_ABOVE: Style = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "borderaxespad": 0}

_HISTORY_SIZE = Inches(5.8, 2.9)
# About how many inches of that the curves take, which the stages' names share.
_STAGES_WIDTH = 5
# Open marks of different shapes and sizes keep both in sight where two curves coincide.
_MARKS = "os^Dv<>"
_MARK_SIZES = (6, 3, 4)
_MARKS_PER_CURVE = 25


@documented
def history(
    adata: AnnData,
    *,
    terms: str | Sequence[str] | None = None,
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
        ``supervision`` and ``validation_loss``. By default the task's loss in training and validation, and
        the total. Without a label the task is ``supervision``, by each program's usage, and the total is left
        out: it sums over the concepts what that averages.
    key
        The fit to use.
    """
    uns = read_uns(adata, key)
    table = uns["history"].reset_index(drop=True)
    usual = _TERMS if model_in(uns, key).has_label else _TERMS_WITHOUT_A_LABEL
    options = table.columns.drop(["stage", "step"])
    if terms is None:
        terms = list(usual)
    elif isinstance(terms, str):
        terms = [terms]
    terms = [choice("terms", term, options) for term in terms]
    terms = [term for term in terms if table[term].notna().any()]
    ax = panel(_HISTORY_SIZE, ax)
    if not table["step"].any():
        return finish(notice(ax, "Nothing was found to train"), show, return_fig)
    if not terms:
        return finish(notice(ax, "No such losses were recorded"), show, return_fig)

    # Stages have different objectives, so no line joins them.
    starts_stage = table["stage"] != table["stage"].shift()
    stages = [stage for _, stage in table.groupby(starts_stage.cumsum())]
    every = ceil(len(table) / _MARKS_PER_CURVE)
    handles = []
    for term, colour, mark, size in zip(terms, cycle(PALETTE), cycle(_MARKS), cycle(_MARK_SIZES)):
        style: Style = {"color": colour, "marker": mark, "ms": size, "mfc": "none", "lw": 1}
        for stage in stages:
            (line,) = ax.plot(stage["step"], stage[term], markevery=every, **style)
        handles.append(line)
    _name_stages(ax, stages)
    ax.set_xlim(left=0)
    titles = _TERMS | usual
    names = [titles.get(term, term.capitalize()) for term in terms]
    legend(ax, handles, names, {"loc": "upper left", "bbox_to_anchor": (1, 1)})
    caption(ax, x="Step", y="Loss")
    return finish(ax, show, return_fig)


def _name_stages(ax: Axes, stages: list[pd.DataFrame]) -> None:
    """Write each name above its stage, turned if the stage is too short for it."""
    ends = [stage["step"].iloc[-1] for stage in stages]
    starts = [0, *ends[:-1]]
    for stage, start, end in zip(stages, starts, ends, strict=True):
        words = str(stage["stage"].iloc[0]).split()
        fits_across = text_width(words) < _STAGES_WIDTH * (end - start) / ends[-1]
        ax.annotate(
            "\n".join(words) if fits_across else " ".join(words),
            xy=((start + end) / 2, 1),
            xycoords=("data", "axes fraction"),
            ha="center",
            va="bottom",
            rotation=0 if fits_across else 90,
            fontsize=7,
            color=GREY,
        )
        if start:
            ax.axvline(start, color=PALE, linewidth=0.8, zorder=0)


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
    uns = read_uns(adata, key)
    require_label(model_in(uns, key), "`pl.interventions`")
    table = uns.get("intervention_curve")
    if table is None:
        raise ValueError(f"uns[{key!r}] has no intervention curve. Run `tl.intervention_curve` first.")
    metric = "accuracy" if "accuracy" in table else "r2"
    n_trials = table["trial"].nunique()
    curve = table.groupby("n_corrected")[metric].agg(["mean", "min", "max"])

    ax = panel(_SIZE, ax)
    (line,) = ax.plot(curve.index, curve["mean"], color=BLUE, marker="o", markersize=3, linewidth=1.2)
    if n_trials > 1:
        band = ax.fill_between(curve.index, curve["min"], curve["max"], color=BLUE, alpha=0.2, linewidth=0)
        legend(ax, [line, band], [f"Mean of {n_trials} trials", "Range"], _LEGEND_ABOVE)
    _tick_whole_numbers(ax)
    caption(ax, x="Concepts corrected", y=METRICS[metric])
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
        One of its columns. By default ``accuracy``, or ``r2`` for a regression. ``sample_auc`` is pooled
        over the folds, so each model has one value.
    """
    check_table(table, ["model", "n_concepts", "fold"], "tl.cross_validate")
    if "n_genes" in table and table["n_genes"].nunique() > 1:
        raise ValueError("This table has several values of `n_genes`. Draw it with `pl.panel_sizes`.")
    metric = metric_of(table, metric)
    ax = panel(_SIZE, ax)
    if table.duplicated(["model", "fold"]).any():
        sweep(ax, table, metric, "n_concepts")
        _tick_whole_numbers(ax)
    elif metric == _POOLED:
        _pooled(ax, table, metric)
    else:
        _paired(ax, table, metric)
    caption(ax, y=metric_title(metric))
    return finish(ax, show, return_fig)


def metric_of(table: pd.DataFrame, metric: str | None) -> str:
    options = table.select_dtypes("number").columns.difference([*_SWEPT, "fold"], sort=False)
    return choice("metric", metric or ("r2" if "r2" in table else "accuracy"), options)


def metric_title(metric: str) -> str:
    return METRICS.get(metric, metric.replace("_", " ").capitalize())


def _name_models(ax: Axes, table: pd.DataFrame) -> list[str]:
    """Put the models along x, ours first."""
    models = sorted(table["model"].unique(), key=lambda model: model != "tabcbm")
    ax.set_xticks(range(len(models)), [_MODELS.get(model, model) for model in models], **PLAIN)
    ax.set_xlim(-0.5, len(models) - 0.5)
    return models


def _pooled(ax: Axes, table: pd.DataFrame, metric: str) -> None:
    models = _name_models(ax, table)
    values = table.groupby("model")[metric].mean()[models]
    drawn = ax.bar(range(len(models)), values, width=0.5, color=BLUE)
    ax.bar_label(drawn, fmt="%.2f", padding=2, **PLAIN)
    chance = ax.axhline(_CHANCE_AUC, color=GREY, linestyle="--", linewidth=1)
    ax.set_ylim(0, 1.1)  # with room for the number above a full bar
    legend(ax, [drawn[0], chance], ["All folds pooled", "Chance"], _LEGEND_ABOVE)


def _paired(ax: Axes, table: pd.DataFrame, metric: str) -> None:
    models = _name_models(ax, table)
    folds = table.pivot(index="model", columns="fold", values=metric).loc[models]
    places = np.arange(len(models))
    lines = ax.plot(places, folds.to_numpy(float), color=PALE, marker="o", markersize=3, mfc=GREY, mec=GREY)
    (mean,) = ax.plot(places, folds.mean(axis=1), "_", color=RED, markersize=28, markeredgewidth=2)
    key = legend(ax, [lines[0], mean], ["Fold", "Mean"], _LEGEND_ABOVE)
    key.get_lines()[1].set_markersize(14)


def sweep(ax: Axes, table: pd.DataFrame, metric: str, setting: str, of_rival: str = "") -> None:
    """Draw against a column of the table. ``of_rival`` follows the linear model's name."""
    ours = table[table["model"] == "tabcbm"]
    baselines = table[table["model"] != "tabcbm"].dropna(subset=metric)
    by_setting = ours.groupby(setting)
    # "auto" gives folds different numbers, and a mean over some folds is not comparable with the others.
    has_all_folds = by_setting["fold"].nunique() == ours["fold"].nunique()
    means = by_setting[metric].mean()[has_all_folds]

    ax.scatter(ours[setting], ours[metric], s=9, color=BLUE, alpha=0.4, linewidths=0)
    lines = ax.plot(means.index, means, color=BLUE, marker="o", markersize=4, linewidth=1.2)
    names = [_MODELS["tabcbm"]]
    for model, values in baselines.groupby("model")[metric]:
        ax.axhspan(values.min(), values.max(), color=RED, alpha=0.12, linewidth=0)
        lines.append(ax.axhline(values.mean(), color=RED, linestyle="--", linewidth=1.2))
        names.append(_MODELS.get(model, model) + of_rival)
    legend(ax, lines, names, _LEGEND_ABOVE)
    marks = "all folds pooled" if metric == _POOLED else "lines: means; dots and band: folds"
    caption(ax, x=f"{_SWEPT[setting]} ({marks})")


def _tick_whole_numbers(ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

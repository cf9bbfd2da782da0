"""True against predicted labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._data.labels import MAX_CLASSES
from .._stats.prediction import regression_metrics
from .._store.read import Result, read, require_label
from .._store.slots import DEFAULT_KEY
from ._figure import BLUE, GREY, Drawn, Inches, caption, documented, dot_area, finish, panel
from ._grouping import Grouping, shown_rows, true_grouping
from ._inputs import is_query
from ._matrix import DARK, frame, heat_map, write_in_tiles
from ._text import shorten, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# With more classes, tiles that hold a number would make the figure too large.
_MOST_WRITTEN = 45
# Inches: the side of a tile without a number, and the least of one with a number.
_BLANK_SIDE = 0.14
_WRITTEN_SIDE = 0.23
_DIGIT_WIDTH = 0.065
# More dots would take longer and only cover one another.
_MOST_DOTS = 20_000


class Judged(NamedTuple):
    """The rows that predictions are judged on."""

    rows: np.ndarray
    description: str  # such as "300 validation cells"


@documented
def confusion(
    adata: AnnData,
    label_key: str | Sequence[str] | None = None,
    *,
    normalize: bool = True,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw true against predicted labels: of a fit's validation cells, or of all labelled cells of a query.

    A regression gives a scatter plot.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`~tabcbm_sc.tl.predict`.
    label_key
        The ``obs`` columns with the true labels, if they are not those of the fit.
    normalize
        Show percentages of each true class. With ``False``, counts.
    key
        The fit to use.
    """
    result = read(adata, key)
    require_label(result.model, "`pl.confusion`")
    normalize = flag("normalize", normalize)
    if label_key is None and not is_query(result) and not result.model.is_regression:
        # The stored counts stay whole when cells are removed.
        classes = list(result.model.classes)
        counts = pd.DataFrame(result.uns["confusion"], index=classes, columns=classes)
        description = f"{counts.to_numpy().sum():,} validation {result.row_noun}s"
        return finish(_heat_map(counts, description, normalize, ax), show, return_fig)

    truth = _required_truth(result, label_key)
    judged = choose_judged(result, truth)
    if not len(judged.rows):
        raise ValueError("`adata` has no labelled validation cells. Plot the whole fit, or a query.")
    if result.model.is_regression:
        return finish(_scatter(result, truth, judged, ax), show, return_fig)
    counts = count_pairs(result, truth, judged.rows)
    return finish(_heat_map(counts, judged.description, normalize, ax), show, return_fig)


def _required_truth(result: Result, label_key: str | Sequence[str] | None) -> Grouping:
    truth = true_grouping(result, label_key)
    if truth is None or len(truth.names) > MAX_CLASSES:
        wanted = "numbers" if result.model.is_regression else f"up to {MAX_CLASSES} classes"
        keys = result.model.params.label_key if label_key is None else np.atleast_1d(label_key)
        raise ValueError(
            f"obs has no true labels in {listing(keys)}. Pass a column of {wanted} as `label_key`."
        )
    return truth


def choose_judged(result: Result, truth: Grouping) -> Judged:
    """All labelled rows of a query. Of a fit the validation rows, or without any the training rows."""
    labelled = truth.codes >= 0
    if is_query(result):
        rows = np.flatnonzero(labelled)
        n_trained = result.trained[rows].sum()
        remark = f" ({n_trained:,} trained on)" if n_trained else ""
        return Judged(rows, f"{len(rows):,} query {result.row_noun}s{remark}")
    # Cells that had no label in the fit are in neither split.
    is_validation = result.adata.obs.get(result.slots("split")) == "validation"
    rows = result.judged_rows(labelled & (result.trained | is_validation), enough=1)
    split = "training" if result.trained[rows].any() else "validation"
    return Judged(rows, f"{len(rows):,} {split} {result.row_noun}s")


def count_pairs(result: Result, truth: Grouping, rows: np.ndarray) -> pd.DataFrame:
    """True × predicted labels. Those that both sides have come first, so that they form a diagonal."""
    predicted = pd.Categorical(result.adata.obs[result.slots("pred")])
    n_predicted = len(predicted.categories)
    pairs = truth.codes[rows] * n_predicted + predicted.codes[rows]
    counts = np.bincount(pairs, minlength=len(truth.names) * n_predicted)
    table = pd.DataFrame(counts.reshape(-1, n_predicted), index=truth.names, columns=predicted.categories)

    shared = pd.Index(result.model.classes).intersection(table.index, sort=False)
    only_true = table.index.difference(shared, sort=False)
    only_predicted = table.columns[table.any()].difference(shared, sort=False)
    return table.reindex(index=[*shared, *only_true], columns=[*shared, *only_predicted], fill_value=0)


def accuracy(counts: pd.DataFrame) -> float | None:
    """``None`` if the true and the predicted labels have no name in common."""
    is_hit = counts.index.to_numpy(object)[:, None] == counts.columns.to_numpy(object)
    if not is_hit.any():
        return None
    values = counts.to_numpy()
    return float(values[is_hit].sum() / values.sum())


def r_squared(result: Result, truth: Grouping, rows: np.ndarray) -> float:
    true, predicted = _true_and_predicted(result, truth, rows)
    return regression_metrics(true, predicted)["r2"]


def _true_and_predicted(result: Result, truth: Grouping, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    predicted = result.adata.obs[result.slots("pred")].to_numpy(float)
    return np.asarray(truth.values)[rows], predicted[rows]


def _heat_map(table: pd.DataFrame, description: str, normalize: bool, ax: Axes | None) -> Axes:
    counts = table.to_numpy()
    totals = counts.sum(axis=1)
    values = 100 * counts / totals.clip(1)[:, None] if normalize else counts
    top = 100 if normalize else counts.max()
    is_written = max(counts.shape) <= _MOST_WRITTEN
    number_width = _DIGIT_WIDTH * len(str(top)) + 0.04
    side = max(_WRITTEN_SIDE, number_width) if is_written else _BLANK_SIDE
    # The totals tell a class without errors from one without cells.
    rows = [f"{name} ({total:,})" for name, total in zip(shorten(table.index), totals, strict=True)]

    ax = frame(rows, table.columns, ax, tile=Inches(side, side))
    heat_map(ax, values, "% of true label" if normalize else "Count", cmap="Blues", vmin=0, vmax=top)
    if is_written:
        texts = np.where(values < 1, "<1", np.char.mod("%.0f", values))
        write_in_tiles(ax, np.where(counts > 0, texts, ""), dark=values > DARK * top)
    share = accuracy(table)
    title = description if share is None else f"{description}\nAccuracy {share:.1%}"
    caption(ax, x="Predicted", y="True (count)", title=title)
    return ax


def _scatter(result: Result, truth: Grouping, judged: Judged, ax: Axes | None) -> Axes:
    shown = judged.rows[shown_rows(truth.codes[judged.rows], _MOST_DOTS)]
    true, predicted = _true_and_predicted(result, truth, shown)
    area = dot_area(len(shown), low=1.5, high=12)

    ax = panel(Inches(width=3, height=3.2), ax)
    ax.scatter(true, predicted, s=area, color=BLUE, alpha=0.6, linewidths=0, rasterized=True)
    ax.axline((true[0], true[0]), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    low = min(ax.get_xlim()[0], ax.get_ylim()[0])
    high = max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=(low, high), ylim=(low, high), box_aspect=1)
    name = shortened(truth.title)
    title = f"{judged.description}\nR² {r_squared(result, truth, judged.rows):.3f}"
    caption(ax, x=f"True {name}", y=f"Predicted {name}", title=title)
    return ax

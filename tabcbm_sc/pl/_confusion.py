from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._data.labels import MAX_CLASSES
from .._stats.prediction import regression_metrics
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from ._cells import Groups, is_query, is_regression, known_labels, sample
from ._figure import BLUE, GREY, Drawn, documented, finish, label, panel
from ._matrix import frame, heat_map, write_cells
from ._text import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN, _MOST_POINTS = 45, 20_000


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
    result, normalize = read(adata, key), flag("normalize", normalize)
    if label_key is None and not is_query(result) and not is_regression(result):
        # The stored counts stay whole when cells are removed.
        classes = list(result.model.classes)
        counts = pd.DataFrame(result.uns["confusion"], index=classes, columns=classes)
        subject = f"{counts.to_numpy().sum():,} validation {result.row_noun}s"
        return finish(_heat_map(counts, subject, normalize, ax), show, return_fig)
    truth = known_labels(result, label_key)
    if truth is None or len(truth.names) > MAX_CLASSES:
        wanted = "numbers" if is_regression(result) else f"up to {MAX_CLASSES} classes"
        keys = np.atleast_1d(result.uns["params"]["label_key"] if label_key is None else label_key)
        raise ValueError(
            f"obs has no true labels in {listing(keys)}. Pass a column of {wanted} as `label_key`."
        )
    rows, subject = judged_rows(result, truth)
    if not len(rows):
        raise ValueError("`adata` has no labelled validation cells. Plot the whole fit, or a query.")
    if truth.values is None:
        return finish(_heat_map(count_pairs(result, truth, rows), subject, normalize, ax), show, return_fig)
    return finish(_scatter(result, truth, rows, subject, ax), show, return_fig)


def judged_rows(result: Result, truth: Groups) -> tuple[np.ndarray, str]:
    """The rows that predictions are judged on, and what to call them."""
    split = result.adata.obs.get(result.slots("split"), pd.Series(np.nan, range(len(truth.codes))))
    if not is_query(result):
        rows = np.flatnonzero((truth.codes >= 0) & (split == "validation"))
        return rows, f"{len(rows):,} validation {result.row_noun}s"
    rows = np.flatnonzero(truth.codes >= 0)
    trained = (split.iloc[rows] == "train").sum()
    return rows, f"{len(rows):,} query {result.row_noun}s" + f" ({trained:,} trained on)" * bool(trained)


def count_pairs(result: Result, truth: Groups, rows: np.ndarray) -> pd.DataFrame:
    """True × predicted labels. Those that both sides have come first, so that they form a diagonal."""
    predicted = pd.Categorical(result.adata.obs[result.slots("pred")])
    size = len(predicted.categories)
    counts = np.bincount(truth.codes[rows] * size + predicted.codes[rows], minlength=len(truth.names) * size)
    table = pd.DataFrame(counts.reshape(-1, size), index=truth.names, columns=predicted.categories)
    shared = pd.Index(result.model.classes).intersection(table.index, sort=False)
    called = table.columns[table.any()]
    return table.reindex(
        index=[*shared, *table.index.difference(shared, sort=False)],
        columns=[*shared, *called.difference(shared, sort=False)],
        fill_value=0,
    )


def accuracy(counts: pd.DataFrame) -> float:
    hits = counts.index.to_numpy(object)[:, None] == counts.columns.to_numpy(object)
    return float(counts.to_numpy()[hits].sum() / counts.to_numpy().sum())


def _heat_map(table: pd.DataFrame, subject: str, normalize: bool, ax: Axes | None) -> Axes:
    counts = table.to_numpy()
    totals = counts.sum(axis=1)
    values = 100 * counts / totals.clip(1)[:, None] if normalize else counts
    top, written = 100 if normalize else counts.max(), max(counts.shape) <= _MOST_WRITTEN
    # The sizes tell a class without errors from one without cells.
    rows = [f"{name} ({total:,})" for name, total in zip(shorten(table.index), totals, strict=True)]
    side = max(0.23, 0.065 * len(str(top)) + 0.04) if written else 0.14
    ax = frame(rows, table.columns, ax, cell=(side, side))
    heat_map(ax, values, "% of true label" if normalize else "Count", cmap="Blues", vmin=0, vmax=top)
    if written:
        texts = np.where(values < 1, "<1", np.char.mod("%.0f", values))
        write_cells(ax, np.where(counts > 0, texts, ""), values > 0.55 * top)
    comparable = len(table.index.intersection(table.columns))
    title = f"{subject}\nAccuracy {accuracy(table):.1%}" if comparable else subject
    label(ax, x="Predicted", y="True (count)", title=title)
    return ax


def _scatter(result: Result, truth: Groups, rows: np.ndarray, subject: str, ax: Axes | None) -> Axes:
    points = np.column_stack([np.asarray(truth.values), result.adata.obs[result.slots("pred")]])[rows]
    shown = points[sample(truth.codes[rows], _MOST_POINTS)]
    ax = panel((3, 3.2), ax)
    size = np.clip(5000 / len(shown), 1.5, 12)
    ax.scatter(shown[:, 0], shown[:, 1], s=size, color=BLUE, alpha=0.6, linewidths=0, rasterized=True)
    ax.axline((shown[0, 0], shown[0, 0]), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits, box_aspect=1)
    (name,), r2 = shorten([truth.title]), regression_metrics(*points.T)["r2"]
    label(ax, x=f"True {name}", y=f"Predicted {name}", title=f"{subject}\nR² {r2:.3f}")
    return ax

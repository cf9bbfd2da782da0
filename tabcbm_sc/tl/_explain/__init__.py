from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import choice, listing, whole_number
from ..._data.table import category_name
from ..._store.read import read, require_label
from ..._store.slots import DEFAULT_KEY
from .selection import cell_positions


def explain(
    adata: AnnData,
    cells: str | int | Sequence[str] | Sequence[int] | np.ndarray | pd.Series | None = None,
    *,
    versus: str | int | None = None,
    level: Literal["concept", "feature"] = "concept",
    n_top: int | None = None,
    key: str = DEFAULT_KEY,
) -> pd.DataFrame:
    """Say why each cell got its prediction, as contributions that add up to its log-odds.

    Contributions are integrated gradients from the average training cell, or from that of the cell's
    stratum in a model with ``within``. A positive one speaks for the predicted class. An extra concept's
    is 0. A fit without a label has nothing to explain.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    cells
        Names, positions or a boolean mask. By default all cells.
    versus
        The class to compare the prediction with. By default each cell's runner-up. Where it is the
        predicted class itself, everything is 0.
    level
        ``"concept"``, or ``"feature"`` for the genes or columns in the masks. Only the latter reads the
        matrix.
    n_top
        Keep this many of each cell's contributions, the largest in absolute value, and sum the others
        into a last row named ``"(other)"``.
    key
        The fit to use.

    Returns
    -------
    A long table for :func:`~tabcbm_sc.pl.explanation`, with the columns ``cell``, ``predicted``,
    ``versus``, ``concept`` or ``feature``, ``contribution``, ``baseline`` and ``log_odds``. Cells come in
    the order given, each with the same number of rows, the largest contribution first. A cell's
    contributions and its ``baseline`` add up to its calibrated ``log_odds``. In a regression that column
    holds the predicted value, and ``versus`` is missing.
    """
    from .contributions import explained  # loads autograd

    result = read(adata, key)
    require_label(result.model, "`tl.explain`")
    by_feature = choice("level", level, ("concept", "feature")) == "feature"
    n_top = None if n_top is None else whole_number("n_top", n_top)
    classes = np.asarray(result.model.classes, object)
    chosen = cell_positions(adata.obs_names, cells)
    versus_code = _class_code(classes, versus)

    # Each cell is explained once, however often and in whatever order it was chosen.
    rows, order = np.unique(chosen, return_inverse=True)
    found, names = explained(result, rows, versus_code, n_top, by_feature=by_feature)
    owners = np.repeat(order, found.terms.shape[1])  # for each row of the table, its cell among `rows`
    is_regression = result.model.is_regression
    table = {
        "cell": adata.obs_names[rows].take(owners),
        "predicted": found.log_odds[owners] if is_regression else _spelled(classes, found.predicted[owners]),
        "versus": np.nan if is_regression else _spelled(classes, found.versus[owners]),
        level: _spelled(names, found.terms[order].ravel()),
        "contribution": found.contributions[order].ravel(),
        "baseline": found.baseline[owners],
        "log_odds": found.log_odds[owners],
    }
    frame = pd.DataFrame(table, copy=False)
    if not by_feature:  # for `pl.explanation`
        frame.attrs["titles"] = dict(zip(result.names, result.titles, strict=True))
    return frame


def _spelled(names: np.ndarray, codes: np.ndarray) -> pd.Index:
    """Taking from an index spares pandas a look at each of millions of strings."""
    return pd.Index(names).take(codes)


def _class_code(classes: np.ndarray, versus: object) -> int | None:
    if versus is None:
        return None
    if not len(classes):
        raise ValueError(f"`versus={versus!r}` does not apply to a regression, whose value is explained.")
    if category_name(versus) not in classes:
        raise ValueError(f"`versus` must be one of the classes ({listing(classes)}), not {versus!r}.")
    return classes.tolist().index(category_name(versus))

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import choice, listing, whole_number
from ..._data.table import category_name
from ..._store.read import read
from ..._store.slots import DEFAULT_KEY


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
    stratum in a model with ``within``. A positive one speaks for the predicted class.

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
    result = read(adata, key)
    by_feature = choice("level", level, ("concept", "feature")) == "feature"
    n_top = None if n_top is None else whole_number("n_top", n_top)
    classes = np.asarray(result.model.classes, object)
    chosen, against = _positions(adata.obs_names, cells), _class_code(classes, versus)

    from .contributions import explained

    rows, order = np.unique(chosen, return_inverse=True)
    found, names = explained(result, rows, against, n_top, by_feature=by_feature)
    each = np.repeat(order, found.terms.shape[1])
    table = {
        "cell": adata.obs_names[rows].take(each),
        "predicted": _spelled(classes, found.predicted[each]) if len(classes) else found.log_odds[each],
        "versus": _spelled(classes, found.versus[each]) if len(classes) else np.nan,
        level: _spelled(names, found.terms[order].ravel()),
        "contribution": found.contributions[order].ravel(),
        "baseline": found.baseline[each],
        "log_odds": found.log_odds[each],
    }
    return pd.DataFrame(table, copy=False)


def _spelled(names: np.ndarray, codes: np.ndarray) -> pd.Index:
    """Taking from an index spares pandas a look at each of millions of strings."""
    return pd.Index(names).take(codes)


def _class_code(classes: np.ndarray, versus: Any) -> int | None:
    if versus is None:
        return None
    if not len(classes):
        raise ValueError(f"`versus={versus!r}` does not apply to a regression, whose value is explained.")
    if category_name(versus) not in classes:
        raise ValueError(f"`versus` must be one of the classes ({listing(classes)}), not {versus!r}.")
    return classes.tolist().index(category_name(versus))


def _positions(names: pd.Index, cells: Any) -> np.ndarray:
    if cells is None or isinstance(cells, slice):
        chosen = pd.Index(np.arange(len(names))[cells or slice(None)])
    else:
        chosen = pd.Index(cells if pd.api.types.is_list_like(cells) else [cells]).infer_objects()
    if pd.api.types.is_bool_dtype(chosen):
        if len(chosen) != len(names) or chosen.hasnans:
            raise ValueError(f"`cells`: a mask needs True or False for each of the {len(names)} cells.")
        if isinstance(cells, pd.Series) and not cells.index.equals(names) and cells.index.isin(names).all():
            raise ValueError("`cells`: the mask has the cells in another order. Reindex it by `obs_names`.")
        chosen = pd.Index(np.flatnonzero(chosen.to_numpy(bool)))
    if chosen.empty:
        raise ValueError("`cells` selects no cell.")
    if pd.api.types.is_numeric_dtype(chosen):
        positions = chosen.to_numpy(float, na_value=np.nan)
        bad = ~((positions >= -len(names)) & (positions < len(names)) & (positions == np.round(positions)))
        if bad.any():
            raise ValueError(
                f"`cells`: positions must be whole numbers below {len(names)}, not "
                f"{listing(chosen[bad], most=3)}. Give names as text."
            )
        return positions.astype(np.intp) % len(names)
    single = ~names.duplicated(keep=False)
    found = names[single].get_indexer(chosen)
    if len(repeated := chosen[found < 0].intersection(names)):
        raise ValueError(f"`cells`: several cells are named {listing(repeated, most=3)}. Give positions.")
    if (found < 0).any():
        raise ValueError(f"`cells`: there is no cell named {listing(chosen[found < 0], most=3)}.")
    return np.flatnonzero(single)[found]

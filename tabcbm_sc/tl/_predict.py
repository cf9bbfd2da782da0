from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, number
from .._core.codes import look_up
from .._core.log import announce
from .._data.matrix import var_positions
from .._model.bound import BoundModel, Scored
from .._model.model import Model
from .._model.query import QueryOptions, bind
from .._store.model_file import carried, read_model
from .._store.read import model_in, read, read_uns, require_label
from .._store.slots import DEFAULT_KEY, Slots, Uns, check_key
from .._store.write import UNASSIGNED, check_free, check_writable, write

# With a smaller share of the training cells, a query was cut from a fitted object to be held out.
_MOST_OF_A_FIT = 0.75


def predict(
    query: AnnData,
    reference: AnnData | str | PathLike[str],
    *,
    key: str = DEFAULT_KEY,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    preprocess: Literal["auto", "counts", "log", "scaled", "table"] = "auto",
    batch_key: str | Sequence[str] | None = None,
    within: str | Sequence[str] | None = None,
    reject: bool = True,
    min_confidence: float | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Score and label other cells with a fitted model.

    Genes are matched by ID, name or symbol, and counts or logs are brought to the reference's scale.
    A fit without a label only scores the cells.

    Parameters
    ----------
    query
        The cells to score.
    reference
        An AnnData that holds a fit, or a file from :func:`~tabcbm_sc.io.write_model`.
    key
        The fit to use.
    layer, use_raw
        Read a layer or ``query.raw`` in place of ``X``. If ``X`` is empty or scaled and so cannot be used,
        the layer that the fit read or else ``raw`` takes its place.
    gene_symbols
        A ``var`` column of the query with other names to match by. Conventional ones are read unasked.
    preprocess
        What the query's values are, as in :func:`tabcbm`. ``"auto"`` decides, or refuses where it cannot.
        ``"scaled"`` states that they were scaled by the reference's means and deviations.
    batch_key, within
        The query's columns, if the model was fitted with these options and they are named differently.
        A batch that the fit did not see gets offsets estimated from its own cells.
    reject
        Label a cell ``Unassigned`` if it does not show the markers of its predicted class, as a type that
        the reference lacks does not. ``obsm["tabcbm_proba"]`` keeps the guess. Tables are never rejected.
    min_confidence
        Also label cells with a lower confidence ``Unassigned``.
    key_added
        The name of the slots to write, by default ``key``. A query needs another if it has a fit of its own,
        with three quarters of that fit's training cells.
    copy
        Return a changed copy, and leave ``query`` as it is.

    Returns
    -------
    ``None``, or the copy. The slots are those of :func:`tabcbm`, with a split only for cells of that fit.
    ``uns[key]["concepts"]`` gains ``coverage``, the share of each concept's genes that the query has.
    ``metrics`` and ``alignment`` still describe the reference.
    """
    uns = _read_reference(reference, check_key("key", key))
    model = model_in(uns, key)
    if min_confidence is not None:
        min_confidence = number("min_confidence", min_confidence, high=1)
        require_label(model, "`min_confidence`")
        if model.is_regression:
            raise ValueError("`min_confidence` does not apply to a regression.")
    options = QueryOptions(layer, use_raw, gene_symbols, batch_key, within, preprocess)
    bound = bind(model, query, options, is_own=_were_scored(query, Slots(key), model))
    check_writable(query, flag("copy", copy))
    key = key if key_added is None else check_key("key_added", key_added)
    check_free(query, "key_added", key)
    if not copy:
        _check_no_own_fit(query, key, model)
    can_reject = flag("reject", reject) and len(model.classes) and not model.is_table
    scored = _with_rejections(bound) if can_reject else bound.score_all()

    query = query.copy() if copy else query
    write(
        query,
        key,
        model,
        scored,
        uns={**uns, "concepts": uns["concepts"].assign(coverage=bound.coverage)},
        features=_features_of_var(query, bound),
        options=options,
        unmeasured=bound.unmeasured,
        split=_own_split(query, Slots(key), model),
        min_confidence=min_confidence,
    )
    return query if copy else None


def _read_reference(reference: object, key: str) -> Uns:
    if isinstance(reference, AnnData):
        return deepcopy(carried(read_uns(reference, key)))
    if isinstance(reference, str | PathLike):
        return read_model(reference)
    raise TypeError(f"`reference` must be a fitted AnnData or a model file, not {type(reference).__name__}.")


def _with_rejections(bound: BoundModel) -> Scored:
    scored = bound.rejecting().score_all()
    rejected = scored.rejected | scored.empty
    if bound.model.markers is None:
        announce(
            f"This fit has no markers to call a cell {UNASSIGNED} by: it is from release 0.1.0, or has only "
            "ribosomal and mitochondrial genes."
        )
    elif rejected.any():
        announce(f"{rejected.sum()} cells do not show their predicted class, and are {UNASSIGNED}.")
    return scored._replace(rejected=rejected)


def _were_scored(query: object, slots: Slots, model: Model) -> bool:
    fit = query.obs.get(slots("fit")) if isinstance(query, AnnData) else None
    return fit is not None and bool((np.asarray(fit, object) == model.id).all())


def _check_no_own_fit(query: AnnData, key: str, model: Model) -> None:
    """Predictions may be replaced, as may what concatenation left of fits, or a part cut from one."""
    try:
        earlier = read(query, key)
    except ValueError:
        return
    is_its_own = earlier.trained.sum() > _MOST_OF_A_FIT * earlier.uns["metrics"]["n_train"]
    if earlier.model.id != model.id and is_its_own:
        raise ValueError(
            f"The query has a fit of its own under {key!r}, which these predictions would replace. Pass "
            "another name as `key_added`."
        )


def _features_of_var(query: AnnData, bound: BoundModel) -> np.ndarray:
    """For each row of ``query.var``, the model's feature that it was matched with, or -1."""
    matched = np.flatnonzero(bound.columns >= 0)
    by_column = np.full(len(bound.matrix.var), -1)
    by_column[bound.columns[matched]] = matched
    return look_up(by_column, var_positions(query, bound.matrix))


def _own_split(query: AnnData, slots: Slots, model: Model) -> pd.Categorical | None:
    """Cells that this very model was trained on stay marked as such."""
    fit = query.obs.get(slots("fit"))
    split = query.obs.get(slots("split"))
    if fit is None or split is None:
        return None
    split = split.where(fit.astype(object) == model.id)
    return split.array if split.notna().any() else None

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, number
from .._data.matrix import var_positions
from .._store.model_file import NOT_CARRIED
from .._store.read import read_uns
from .._store.slots import DEFAULT_KEY, Slots, check_key
from .._store.write import check_free, check_writable, write


def predict(
    query: AnnData,
    reference: AnnData | str | PathLike[str],
    *,
    key: str = DEFAULT_KEY,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    within: str | Sequence[str] | None = None,
    min_confidence: float | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Score and label other cells with a fitted model.

    Genes are matched by name or symbol, and counts or logs are brought to the reference's scale.

    Parameters
    ----------
    query
        The cells to score.
    reference
        An AnnData that holds a fit, or a file from :func:`~tabcbm_sc.io.write_model`.
    key
        The fit to use, and the name of the slots to write.
    layer, use_raw
        Read a layer or ``query.raw`` in place of ``X``. If ``X`` is empty or scaled and so cannot be used,
        the layer that the fit read or else ``raw`` takes its place.
    gene_symbols
        A ``var`` column of the query with other names to match by.
    batch_key, within
        The query's columns, if the model was fitted with these options and they are named differently.
        A batch that the fit did not see gets offsets estimated from its own cells.
    min_confidence
        Label cells with a lower confidence ``Unassigned``.
    copy
        Return a changed copy, and leave ``query`` as it is.

    Returns
    -------
    ``None``, or the copy. The slots are those of :func:`tabcbm`, with a split only for cells of that fit.
    ``uns[key]["concepts"]`` gains ``coverage``, the share of each concept's genes that the query has.
    ``metrics`` and ``alignment`` still describe the reference.
    """
    check_key("key", key)
    if isinstance(reference, AnnData):
        uns = {
            name: deepcopy(one) for name, one in read_uns(reference, key).items() if name not in NOT_CARRIED
        }
    elif isinstance(reference, str | PathLike):
        from .._model.load import load_model

        uns = load_model(reference)
    else:
        raise TypeError(
            f"`reference` must be a fitted AnnData or a model file, not {type(reference).__name__}."
        )
    if min_confidence is not None:
        min_confidence = number("min_confidence", min_confidence, high=1)
        if not len(uns["classes"]):
            raise ValueError("`min_confidence` does not apply to a regression.")

    from .._model.query import query_scorer

    source = {
        "layer": layer,
        "use_raw": use_raw,
        "gene_symbols": gene_symbols,
        "batch_key": batch_key,
        "within": within,
    }
    scorer = query_scorer(query, uns, **source)
    check_writable(query, flag("copy", copy))
    check_free(query, "key", key)
    scored = scorer.all_rows()
    uns["concepts"] = uns["concepts"].assign(coverage=scorer.coverage)
    uns["source"] = {
        name: np.array(one, object) if pd.api.types.is_list_like(one) else one
        for name, one in source.items()
        if one is not None
    }

    matched = np.flatnonzero(scorer.columns >= 0)
    features = np.full(len(scorer.reader.matrix.var) + 1, -1)
    features[scorer.columns[matched]] = matched
    features = features[var_positions(query, scorer.reader.matrix)]
    # Cells that this very model was trained on stay marked as such.
    fit, split = (query.obs.get(Slots(key)(name)) for name in ("fit", "split"))
    if fit is not None and split is not None:
        split = split.where(fit.astype(object) == uns["model"]["id"])
    kept = split.array if fit is not None and split is not None and split.notna().any() else None
    query = query.copy() if copy else query
    write(query, key, uns, scored, features, split=kept, min_confidence=min_confidence)
    return query if copy else None

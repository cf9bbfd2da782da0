from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag
from .._store.gene_lists import gene_lists, gene_weights
from .._store.read import read
from .._store.slots import DEFAULT_KEY


def scores_df(adata: AnnData, *, activity: bool = False, key: str = DEFAULT_KEY) -> pd.DataFrame:
    """Return the scores as cells × concepts, by name.

    Parameters
    ----------
    adata
        A fitted AnnData.
    activity
        Return the activity instead: the scores before they saturate, for graded questions.
    key
        The fit to use.
    """
    result = read(adata, key)
    values = result.activity if flag("activity", activity) else result.scores
    return pd.DataFrame(values, index=adata.obs_names, columns=result.names, copy=True)


def features_df(
    adata: AnnData, concept: str | int | Sequence[str | int] | None = None, *, key: str = DEFAULT_KEY
) -> pd.DataFrame:
    """Return the genes of each concept, from the most raised to the most lowered.

    The lists come from the model, so they stay whole when genes are removed from ``adata``.

    Parameters
    ----------
    adata
        A fitted AnnData.
    concept
        One or several concepts, by name or position. By default all.
    key
        The fit to use.

    Returns
    -------
    A row for each gene in a mask: ``concept`` (its name), ``title``, ``feature``, ``mask``, ``loading``,
    ``weight`` and ``qval``. The loading is the gene's association with the score. The weight is what one
    standardised unit of the gene adds to the activity, and NaN if ReLU coordinates make that no weighted sum.
    ``qval`` is the gene's least q-value in the comparisons of the label that its concept explains, and NaN in
    a concept that explains none. After a fit with ``n_runs``, also ``frequency``, the share of runs that
    chose the gene.
    """
    result = read(adata, key)
    model = result.model
    positions = np.array(result.positions(concept), int)
    lists = gene_lists(model)
    features = np.concatenate([np.zeros(0, int), *(lists[position] for position in positions)])
    concepts = np.repeat(positions, model.members.sum(axis=0)[positions])
    columns = {
        "concept": np.array(result.names, object)[concepts],
        "title": np.array(result.titles, object)[concepts],
        "feature": model.features.symbols[features],
        "mask": model.masks[features, concepts],
        "loading": model.loadings[features, concepts],
        "weight": gene_weights(model)[features, concepts],
    }
    if model.qvals is not None:
        columns["qval"] = model.qvals[features, concepts]
    if model.frequency is not None:
        columns["frequency"] = model.frequency[features, concepts]
    return pd.DataFrame(columns)

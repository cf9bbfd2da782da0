from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag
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
    A row for each gene in a mask: ``concept`` (its name), ``feature``, ``mask``, ``loading`` and ``qval``.
    That is the gene's least q-value in the comparisons of the label that its concept explains, and NaN in
    a concept that explains none. After a fit with ``n_runs``, also ``frequency``, the share of runs that
    chose the gene.
    """
    result = read(adata, key)
    model = result.model
    positions = np.array(result.positions(concept), int)
    # Each listed pair of concept and feature, by the concept's place in the request and then by loading.
    places, features = np.nonzero(model.members[:, positions].T)
    concepts = positions[places]
    order = np.lexsort((-model.loadings[features, concepts], places))
    features = features[order]
    concepts = concepts[order]
    columns = {
        "concept": np.array(result.names, object)[concepts],
        "feature": model.features.symbols[features],
        "mask": model.masks[features, concepts],
        "loading": model.loadings[features, concepts],
    }
    if model.qvals is not None:
        columns["qval"] = model.qvals[features, concepts]
    if model.frequency is not None:
        columns["frequency"] = model.frequency[features, concepts]
    return pd.DataFrame(columns)

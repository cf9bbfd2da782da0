from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.read import read
from .._store.slots import DEFAULT_KEY


def panel_df(adata: AnnData, *, key: str = DEFAULT_KEY) -> pd.DataFrame:
    """Return the genes that a fit with ``n_genes`` needs: those to measure.

    Parameters
    ----------
    adata
        An AnnData that was fitted with ``n_genes``, or scored by such a model.
    key
        The fit to use.

    Returns
    -------
    A row for each gene, indexed by its name in the fit's ``var_names``:

    ``feature``
        Its symbol, as in :func:`features_df`.
    ``n_concepts``
        How many concepts list it. A gene in no list still counts in each cell's total.
    ``included``
        Whether ``include_genes`` named it.
    """
    model = read(adata, key).model
    if model.panel is None:
        raise ValueError(f"The fit {key!r} has no panel. Pass `n_genes` to `tl.tabcbm`.")
    genes = np.flatnonzero(model.panel)
    columns = {
        "feature": model.features.symbols[genes],
        "n_concepts": model.members[genes].sum(axis=1),
        "included": model.included[genes],
    }
    return pd.DataFrame(columns, index=model.features.names[genes])

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import whole_number
from .._model.model import ON
from .._store.proposals import PROPOSALS_KEY, read_proposals


def proposal_df(adata: AnnData, proposal: int, *, key: str = PROPOSALS_KEY) -> pd.DataFrame:
    """Return one proposal as cells × concepts of 0 and 1, ready for ``given`` or ``known_concepts``.

    Parameters
    ----------
    adata
        An AnnData that :func:`~tabcbm_sc.tl.propose_concepts` has run on.
    proposal
        The proposal's number, from 0.
    key
        The proposals to use.
    """
    stored = read_proposals(adata, key)
    columns = stored.columns(proposal)
    names = stored.table["name"].to_numpy(object)[columns]
    is_on = stored.scores[:, columns] > ON
    return pd.DataFrame(is_on.astype(np.int32), index=adata.obs_names, columns=names)


def proposal_features_df(
    adata: AnnData, proposal: int | None = None, *, n_features: int = 20, key: str = PROPOSALS_KEY
) -> pd.DataFrame:
    """Return the genes of each proposed concept, from the largest absolute weight down.

    Parameters
    ----------
    adata
        An AnnData that :func:`~tabcbm_sc.tl.propose_concepts` has run on.
    proposal
        One proposal's number. By default all.
    n_features
        The most genes to list for a concept. Up to 64 are stored; ``varm`` has all weights.
    key
        The proposals to use.

    Returns
    -------
    A row for each gene of each concept: ``proposal``, ``concept`` (its name), ``feature`` and ``weight``.
    """
    stored = read_proposals(adata, key)
    most = whole_number("n_features", n_features)
    listed = stored.features.groupby("column").head(most)
    if proposal is not None:
        listed = listed[listed["column"].isin(stored.columns(proposal))]
    owners = stored.table.iloc[listed["column"]]
    return pd.DataFrame(
        {
            "proposal": owners["proposal"].to_numpy(),
            "concept": owners["name"].to_numpy(object),
            "feature": listed["feature"].to_numpy(object),
            "weight": listed["weight"].to_numpy(),
        }
    )

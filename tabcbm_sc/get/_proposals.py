from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._model.model import ON
from .._store.proposals import PROPOSALS_KEY, Replaced, read_proposals
from .._store.read import read

# A chain's 64 genes overlap with those of the other chains. Its leading 20 seldom do.
_SAMPLED_GENES = 20


def proposal_gene_sets(
    adata: AnnData, proposal: int, *, n_features: int | None = None, key: str = PROPOSALS_KEY
) -> dict[str, dict[str, float]]:
    """Return one proposal as ``{concept: {gene: weight}}``, to put exactly those genes into a model.

    Pass it to :func:`~tabcbm_sc.tl.edit_concepts` as ``genes``, or to :func:`~tabcbm_sc.tl.tabcbm` as
    ``gene_sets`` with ``gene_set_mode="fixed"``. The model learns weights of its own.

    Parameters
    ----------
    adata
        An AnnData that :func:`~tabcbm_sc.tl.propose_concepts` has run on.
    proposal
        The proposal's number, from 0.
    n_features
        The most genes for a concept. By default 20, or with ``instead_of`` the whole list.
    key
        The proposals to use.

    Returns
    -------
    Each concept's leading genes: those with at least a fifth of its largest weight. A list that was proposed
    ``instead_of`` a concept is not cut so, and has that concept's name, so that an edit replaces its genes.
    """
    stored = read_proposals(adata, key)
    most = stored.n_listed(n_features, _SAMPLED_GENES)
    columns = stored.columns(proposal)
    names = stored.table["name"].iloc[columns].astype(str).tolist()
    if stored.instead_of is not None:
        names = [_present_name(adata, stored.instead_of)]
    lists = [stored.leading(column, most) for column in columns]
    return {
        name: dict(zip(listed["feature"].astype(str), listed["weight"].tolist(), strict=True))
        for name, listed in zip(names, lists, strict=True)
    }


def _present_name(adata: AnnData, concept: Replaced) -> str:
    """The concept may have been renamed. In another model, its name may stand for anything."""
    if concept.key not in adata.uns:
        return concept.name
    result = read(adata, concept.key)
    if result.model.id != concept.fit:
        raise ValueError(
            f"These lists were proposed for {concept.title!r}, but the fit in uns[{concept.key!r}] has been "
            "edited or replaced since. Propose again. To try several lists, edit with `copy=True`."
        )
    return result.names[concept.position]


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
    adata: AnnData, proposal: int | None = None, *, n_features: int | None = None, key: str = PROPOSALS_KEY
) -> pd.DataFrame:
    """Return the genes of each proposed concept, from the largest absolute weight down.

    Parameters
    ----------
    adata
        An AnnData that :func:`~tabcbm_sc.tl.propose_concepts` has run on.
    proposal
        One proposal's number. By default all.
    n_features
        The most genes to list for a concept. By default 20, or with ``instead_of`` the whole list. Up to
        64 are stored; ``varm`` has all weights.
    key
        The proposals to use.

    Returns
    -------
    A row for each gene of each concept: ``proposal``, ``concept`` (its name), ``feature`` and ``weight``.
    """
    stored = read_proposals(adata, key)
    most = stored.n_listed(n_features, _SAMPLED_GENES)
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

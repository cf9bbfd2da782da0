from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import Seed, flag, generator
from .._core.log import info
from .._proposals.inputs import read_inputs
from .._proposals.request import read_proposal_request
from .._store.proposals import PROPOSALS_KEY, check_proposals_key, write_proposals
from .._store.slots import Slots
from .._store.write import check_writable
from .._study.read import StudyOptions


def propose_concepts(
    adata: AnnData,
    label_key: str | Sequence[str] | None = None,
    *,
    n_concepts: int = 3,
    n_proposals: int = 20,
    unit: Literal["set", "concept"] = "set",
    given: str | Sequence[str] | pd.DataFrame | None = None,
    selection: Literal["greedy", "kmeans"] = "greedy",
    distance: Literal["disagreement", "euclidean", "cosine", "absolute"] = "disagreement",
    min_accuracy: float | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    gene_symbols: str | None = None,
    preprocess: Literal["auto", "counts", "log", "scaled", "table"] = "auto",
    group_key: str | Sequence[str] | None = "auto",
    covariates: str | Sequence[str] | None = None,
    control: str | float | None = None,
    fdr: float = 0.05,
    key_added: str = PROPOSALS_KEY,
    copy: bool = False,
    rng: Seed = 0,
) -> AnnData | None:
    """Propose different sets of concepts that all explain a label, for an expert to choose from.

    Short chains of Hamiltonian Monte Carlo sample a logistic concept bottleneck. They explore separate
    modes and need not mix between them, so the proposals are alternatives, without probabilities.

    Parameters
    ----------
    adata
        Cells × genes, or a table from :func:`~tabcbm_sc.pp.from_dataframe`. ``X`` is never changed.
    label_key
        An ``obs`` column of two or more classes, or several columns, as in :func:`tabcbm`.
    n_concepts
        The size of the bottleneck, given concepts included; at most 8. A proposal has fewer concepts
        if it needs fewer.
    n_proposals
        The most to return; at most 200. Copies of one explanation count once, so there may be fewer.
    unit
        Propose whole sets, or single concepts out of the accurate sets.
    given
        Concepts to keep and complete: an ``obsm`` key, ``obs`` columns or a DataFrame, holding 0, 1 or
        missing values. They are the first columns of every proposal.
    selection
        ``"greedy"`` starts from the most accurate candidate and keeps adding the farthest one.
        ``"kmeans"`` clusters the candidates and takes the most central of each cluster.
    distance
        Between the concepts' probabilities. It ignores their order and their negation.
    min_accuracy
        What a set's concepts must reach on held-out cells, once rounded to 0 and 1. By default the best
        accuracy, less 0.01 and one standard error, if that is clearly better than chance. If no set
        passes, an error gives the best accuracy.
    use_rep
        An ``obsm`` key such as ``"X_pca"``, to build the concepts from in place of screened genes.
    layer
        Read a layer in place of ``X``.
    mask_var
        The genes that may be used and listed, as booleans or a ``var`` column. By default all.
    gene_symbols
        A ``var`` column of symbols, for the gene lists.
    preprocess
        What the values are, as in :func:`tabcbm`.
    group_key
        The donor or sample column, whose groups are held out whole, as in :func:`tabcbm`.
    covariates, control, fdr
        How genes are tested, as in :func:`tabcbm`. Concepts read only those that pass, and a label without
        evidence is an error.
    key_added
        Replaces ``proposals`` in the name of every slot.
    copy
        Return a changed copy, and leave ``adata`` as it is.
    rng
        Seed or generator.

    Returns
    -------
    ``None``, or the copy. These slots are written:

    ``obsm["X_proposals"]``
        Cells × the concepts of all proposals: probabilities.
    ``varm["proposals_weights"]``
        Genes × those concepts: logistic weights of the standardised genes. With ``use_rep``, each
        gene's correlation with the concept.
    ``obs["proposals_fit"]``
        An identifier of the run.
    ``uns["proposals"]``
        ``table``, with a row for each column of the scores (``proposal``, ``concept``, ``accuracy``,
        ``name``, ``given``); the sampler's ``diagnostics``; ``features`` and ``params``.
    """
    started = time.perf_counter()
    random = generator(rng)
    request = read_proposal_request(
        adata,
        label_key=label_key,
        n_concepts=n_concepts,
        n_proposals=n_proposals,
        unit=unit,
        given=given,
        selection=selection,
        distance=distance,
        min_accuracy=min_accuracy,
        use_rep=use_rep,
        layer=layer,
        mask_var=mask_var,
        gene_symbols=gene_symbols,
        preprocess=preprocess,
        study_options=StudyOptions(group_key, covariates=covariates, control=control),
        fdr=fdr,
    )
    key = check_proposals_key(adata, key_added)
    check_writable(adata, flag("copy", copy))
    inputs = read_inputs(request, random)

    # These load TensorFlow, which bad input should not have to wait for.
    from .._proposals.describe import describe
    from .._proposals.search import accurate_pool, choose, sample_chains

    sample = sample_chains(inputs, random)
    pool = accurate_pool(inputs, sample)
    chosen = choose(inputs, pool, request)
    proposed = describe(inputs, chosen)
    adata = adata.copy() if copy else adata
    write_proposals(adata, key, proposed)
    info(f"Stored the proposals in obsm[{Slots(key).scores!r}] ({time.perf_counter() - started:.1f} s).")
    return adata if copy else None

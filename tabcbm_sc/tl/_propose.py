from __future__ import annotations

import inspect
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import Seed, flag, generator, whole_number
from .._core.log import info
from .._proposals.inputs import read_inputs
from .._proposals.instead.propose import propose_instead
from .._proposals.request import MAX_PROPOSALS, ProposalRequest, read_proposal_request
from .._store.proposals import MOST_LISTED, PROPOSALS_KEY, Proposed, check_proposals_key, write_proposals
from .._store.read import read
from .._store.scored import ScoredMatrix
from .._store.slots import DEFAULT_KEY, Slots
from .._store.write import check_writable

_USUAL_GENES = 10  # a list to take in at a glance, and to stain for


def propose_concepts(
    adata: AnnData,
    label_key: str | Sequence[str] | None = None,
    *,
    instead_of: str | int | None = None,
    n_genes: int | None = None,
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
    key: str = DEFAULT_KEY,
    key_added: str = PROPOSALS_KEY,
    copy: bool = False,
    rng: Seed = 0,
) -> AnnData | None:
    """Propose different sets of concepts that all explain a label, for an expert to choose from.

    Short chains of Hamiltonian Monte Carlo sample a logistic concept bottleneck. They explore separate
    modes and need not mix between them, so the proposals are alternatives, without probabilities.

    With ``instead_of``, propose other short lists for one concept of a fit, whose other concepts stay as
    they are. Either way, :func:`~tabcbm_sc.get.proposal_gene_sets` takes the one you choose into a model.

    Parameters
    ----------
    adata
        Cells × genes, or a table from :func:`~tabcbm_sc.pp.from_dataframe`. ``X`` is never changed.
    label_key
        An ``obs`` column of two or more classes, or several columns, as in :func:`tabcbm`.
    instead_of
        A concept of the fit under ``key``: its name, title or position. The lists share no gene with each
        other. The fit decides the label, the split, the study and the genes with evidence, so of the
        arguments down to ``fdr`` only ``n_genes``, ``n_proposals`` and ``mask_var`` apply.
    n_genes
        With ``instead_of``, the most genes in a list; by default 10, and at most 64.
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
    key
        With ``instead_of``, the fit.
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
        ``name``, ``given``); the sampler's ``diagnostics``; ``features`` and ``params``. With ``instead_of``,
        ``table`` has each list's figures on the fit's validation cells, and ``baselines`` the same for the
        concept's own list and for dropping it.
    """
    started = time.perf_counter()
    random = generator(rng)
    of_sampling: dict[str, Any] = {
        "label_key": label_key,
        "n_concepts": n_concepts,
        "unit": unit,
        "given": given,
        "selection": selection,
        "distance": distance,
        "min_accuracy": min_accuracy,
        "use_rep": use_rep,
        "layer": layer,
        "gene_symbols": gene_symbols,
        "preprocess": preprocess,
        "group_key": group_key,
        "covariates": covariates,
        "control": control,
        "fdr": fdr,
    }
    most = whole_number("n_proposals", n_proposals, high=MAX_PROPOSALS)
    if instead_of is None:
        _refuse_changed({"n_genes": n_genes, "key": key}, "without `instead_of`, the concept of a fit")
        request = read_proposal_request(adata, n_proposals=most, mask_var=mask_var, **of_sampling)
        propose = partial(_sampled, request)
    else:
        _refuse_changed(of_sampling, "with `instead_of`, which reads the data as the fit did")
        size = whole_number("n_genes", _USUAL_GENES if n_genes is None else n_genes, high=MOST_LISTED)
        fit = ScoredMatrix(read(adata, key))
        propose = partial(propose_instead, fit, instead_of, n_proposals=most, n_genes=size, mask_var=mask_var)
    key_added = check_proposals_key(adata, key_added)
    check_writable(adata, flag("copy", copy))

    proposed = propose(rng=random)
    adata = adata.copy() if copy else adata
    write_proposals(adata, key_added, proposed)
    seconds = time.perf_counter() - started
    info(f"Stored the proposals in obsm[{Slots(key_added).scores!r}] ({seconds:.1f} s).")
    return adata if copy else None


def _refuse_changed(arguments: Mapping[str, object], reason: str) -> None:
    """Refuse those that are not at their defaults, since they would have no effect."""
    parameters = inspect.signature(propose_concepts).parameters
    for name, value in arguments.items():
        default = parameters[name].default
        if not (value is default or (pd.api.types.is_scalar(value) and value == default)):
            raise ValueError(f"`{name}` does not apply {reason}. Leave it out.")


def _sampled(request: ProposalRequest, rng: np.random.Generator) -> Proposed:
    inputs = read_inputs(request, rng)

    # These load TensorFlow, which bad input should not have to wait for.
    from .._proposals.describe import describe
    from .._proposals.search import accurate_pool, choose, sample_chains

    sample = sample_chains(inputs, rng)
    pool = accurate_pool(inputs, sample)
    return describe(inputs, choose(inputs, pool, request))

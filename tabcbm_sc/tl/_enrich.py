from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import chain, count
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.args import flag
from .._core.codes import indicator
from .._data.gene_sets import sparse_gene_sets
from .._stats.enrichment import over_representation, readable
from .._store.gene_lists import gene_lists
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from .._store.write import check_writable, update
from ._scores_to_obs import scores_to_obs

# What a gene set needs to name a concept. A wrong name misleads more than none does.
_MOST_PADJ, _LEAST_OVERLAP = 0.01, 3


def enrich(
    adata: AnnData,
    gene_sets: Mapping[str, Sequence[str]] | str | PathLike[str] | pd.DataFrame,
    *,
    direction: Literal["up", "down", "both"] = "up",
    key: str = DEFAULT_KEY,
    copy: bool = False,
) -> AnnData | None:
    """Test each concept's genes for known gene sets, and name the concepts after them.

    The test is Fisher's, one-sided, against the genes that the fit could use. A concept takes the name of
    its best set if they share three genes or more at ``padj`` < 0.01, and otherwise has its plain name.
    Supervised concepts, those started from gene sets and those that you have renamed keep their names.

    Parameters
    ----------
    adata
        A fitted AnnData.
    gene_sets
        A dict, a GMT path, or a table with columns ``source`` and ``target``.
    direction
        Test the genes that rise with the score, those that fall, or both together.
    key
        The fit to use.
    copy
        Return a changed copy, and leave ``adata`` as it is.

    Returns
    -------
    ``None``, or the copy. These slots are written:

    ``uns[key]["enrichment"]``
        A row for each pair, by concept and then from the best set down: ``concept`` (its position),
        ``gene_set``, ``overlap``, ``pval``, and ``padj`` (Benjamini-Hochberg over the whole table).
    ``uns[key]["concepts"]["name"]``
        Unique names. Columns from :func:`scores_to_obs` are renamed with them.
    ``uns[key]["naming"]``
        Each concept's ``plain`` name and the one ``given`` here, so that another call starts afresh.
    """
    result = read(adata, key)
    check_writable(adata, flag("copy", copy))
    lists = gene_lists(result.model, direction)
    usable = result.model.usable
    set_names, members = sparse_gene_sets(
        gene_sets, result.model.features.names, result.model.features.symbols, usable
    )
    listed = np.zeros(result.model.masks.shape, bool)
    for concept, genes in enumerate(lists):
        listed[genes, concept] = True
    # Features that share a symbol are one gene.
    rows = np.flatnonzero(usable)
    to_genes = indicator(pd.factorize(result.model.features.symbols[rows])[0])
    table = over_representation(to_genes @ sparse.csr_array(listed[rows]) > 0, to_genes @ members[rows] > 0)
    table = table.assign(gene_set=np.array(set_names, object)[table["gene_set"]])
    table = table.sort_values(
        ["concept", "pval", "overlap"], ascending=[True, True, False], ignore_index=True
    )

    plain = _plain_names(result)
    names = _names(result, plain, table, lists, " down" * (direction == "down"))
    adata = adata.copy() if copy else adata
    update(
        adata,
        key,
        enrichment=table,
        concepts=result.uns["concepts"].assign(name=np.array(names, object)),
        naming=pd.DataFrame({"plain": plain, "given": names}, dtype=object),
    )
    if any(name in adata.obs for name in result.uns.get("obs_scores", ())):
        scores_to_obs(adata, key=key)
    return adata if copy else None


def _plain_names(result: Result) -> list[str]:
    """The names as they would be if no earlier call had changed them."""
    if "naming" not in result.uns:
        return result.names
    earlier = result.uns["naming"]
    return np.where(
        earlier["given"].to_numpy(object) == result.names, earlier["plain"], result.names
    ).tolist()


def _names(
    result: Result, plain: list[str], table: pd.DataFrame, lists: list[np.ndarray], suffix: str
) -> list[str]:
    n_supervised, obs = int(result.uns["params"]["n_supervised"]), result.adata.obs
    significant = table[(table["padj"] < _MOST_PADJ) & (table["overlap"] >= _LEAST_OVERLAP)]
    # The strongest case for a name gets it bare.
    best = significant.drop_duplicates("concept").sort_values("pval", kind="stable")
    # Names must also stay apart as columns of obs, where a "/" becomes "|".
    ours = set(result.uns.get("obs_scores", ()))
    taken = {name.replace("/", "|") for name in plain} | (set(obs) - ours)
    names = list(plain)
    for concept, gene_set in zip(best["concept"], best["gene_set"], strict=True):
        if concept < n_supervised or not re.fullmatch(r"concept_\d+", plain[concept]):
            continue
        name = readable(gene_set) + suffix
        marks = chain(result.model.features.symbols[lists[concept]], count(2))
        options = chain([name], (f"{name} ({mark})" for mark in marks))
        names[concept] = next(one for one in options if one.replace("/", "|") not in taken)
        taken.add(names[concept].replace("/", "|"))
    return names

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.args import flag
from .._core.codes import indicator
from .._data.gene_sets import GeneSets, sparse_gene_sets
from .._model.model import Model
from .._stats.enrichment import over_representation, readable
from .._store.gene_lists import gene_lists
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from .._store.titles import NUMBERED, with_titles
from .._store.write import check_writable, update
from ._scores_to_obs import column_name, other_columns, rename_copies

# What a gene set needs to name a concept. A wrong name misleads more than none does.
_MOST_PADJ = 0.01
_LEAST_OVERLAP = 3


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
    table = _enrichment(result.model, lists, gene_sets)
    plain = _plain_names(result)
    names = _names(result, plain, table, lists, suffix=" down" if direction == "down" else "")

    adata = adata.copy() if copy else adata
    update(
        adata,
        key,
        enrichment=table,
        concepts=with_titles(result.model, result.uns["concepts"].assign(name=np.array(names, object))),
        naming=pd.DataFrame({"plain": plain, "given": names}, dtype=object),
    )
    rename_copies(read(adata, key))
    return adata if copy else None


def _enrichment(model: Model, lists: list[np.ndarray], gene_sets: GeneSets) -> pd.DataFrame:
    """Test every list for every set. Rows go by concept, and then from the best set down."""
    features = model.features
    set_names, in_set = sparse_gene_sets(gene_sets, features, model.usable)
    in_list = np.zeros(model.masks.shape, bool)
    for concept, genes in enumerate(lists):
        in_list[genes, concept] = True

    # Features that share a symbol are one gene.
    background = np.flatnonzero(model.usable)
    gene_codes, _ = pd.factorize(features.symbols[background])
    by_gene = indicator(gene_codes)
    gene_in_list = by_gene @ sparse.csr_array(in_list[background]) > 0
    gene_in_set = by_gene @ in_set[background] > 0

    table = over_representation(gene_in_list, gene_in_set)
    table["gene_set"] = np.array(set_names, object)[table["gene_set"]]
    return table.sort_values(["concept", "pval", "overlap"], ascending=[True, True, False], ignore_index=True)


def _plain_names(result: Result) -> list[str]:
    """The names as they would be if no earlier call had changed them."""
    if "naming" not in result.uns:
        return result.names
    earlier = result.uns["naming"]
    is_as_given = earlier["given"].to_numpy(object) == result.names
    return np.where(is_as_given, earlier["plain"], result.names).tolist()


def _names(
    result: Result, plain: list[str], table: pd.DataFrame, lists: list[np.ndarray], *, suffix: str
) -> list[str]:
    """Name each numbered concept after its best gene set, if that is good enough."""
    model = result.model
    significant = table[(table["padj"] < _MOST_PADJ) & (table["overlap"] >= _LEAST_OVERLAP)]
    # The strongest case for a name gets it bare.
    best = significant.drop_duplicates("concept").sort_values("pval", kind="stable")
    # Names must also stay apart as columns of obs.
    taken = {column_name(name) for name in plain} | other_columns(result)
    names = list(plain)
    for concept, gene_set in zip(best["concept"], best["gene_set"], strict=True):
        if concept < model.params.n_supervised or not NUMBERED.fullmatch(plain[concept]):
            continue
        genes = model.features.symbols[lists[concept]]
        names[concept] = _free_name(readable(gene_set) + suffix, genes, taken)
        taken.add(column_name(names[concept]))
    return names


def _free_name(name: str, genes: Iterable[str], taken: set[str]) -> str:
    """The name itself, or else with one of the genes in brackets, or else with a number."""
    marks = chain(genes, count(2))
    options = chain([name], (f"{name} ({mark})" for mark in marks))
    return next(option for option in options if column_name(option) not in taken)

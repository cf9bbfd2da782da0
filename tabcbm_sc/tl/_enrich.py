from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice, flag
from .._core.codes import look_up
from .._core.log import warn
from .._data.gene_sets import GeneSets, signed_sets
from .._stats.enrichment import readable
from .._store.enrichment import (
    GENE_SEPARATOR,
    arrows_of,
    earns_name,
    enrichment_of,
    scaled_levels,
    stored_levels,
)
from .._store.gene_lists import DIRECTIONS, gene_lists
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from .._store.titles import NUMBERED, with_titles
from .._store.write import check_writable, update
from ._scores_to_obs import column_name, other_columns, rename_copies


def enrich(
    adata: AnnData,
    gene_sets: Mapping[str, Sequence[str] | Mapping[str, Any]] | str | PathLike[str] | pd.DataFrame,
    *,
    direction: Literal["up", "down", "both"] = "up",
    key: str = DEFAULT_KEY,
    copy: bool = False,
) -> AnnData | None:
    """Test each concept's genes for known gene sets, and name the concepts after them.

    The test is exact and one-sided, against genes of like expression among those that the fit could use.
    A concept takes the name of its best set among those with which it shares three genes or more at
    ``padj`` < 0.01, if these are a fifth of its list or half of the set. Otherwise it has its plain name.
    Supervised concepts, those that kept the name of their gene set and those that you have renamed stay so.

    Parameters
    ----------
    adata
        A fitted AnnData.
    gene_sets
        A dict, which may be nested, a GMT path, or a table with columns ``source``, ``target`` and perhaps
        ``weight``. A gene with a negative weight is shared only if it goes against the others.
    direction
        Test whether sets rise with the score, fall with it, or have listed genes that go either way.
        The name of a set that falls ends in ``down``.
    key
        The fit to use.
    copy
        Return a changed copy, and leave ``adata`` as it is.

    Returns
    -------
    ``None``, or the copy. These slots are written:

    ``uns[key]["enrichment"]``
        A row for each pair, by concept and then from the best set down: ``concept`` (its position),
        ``gene_set``, ``overlap``, the overlap ``expected`` by chance, ``pval``, ``padj``
        (Benjamini-Hochberg over the whole table), the number of genes ``opposed`` to the set, and the
        overlap as a ``list_share`` and a ``set_share``.
    ``uns[key]["concepts"]["name"]``
        Unique names. Columns from :func:`scores_to_obs` are renamed with them.
    ``uns[key]["naming"]``
        Each concept's ``plain`` name and the one ``given`` here, so that another call starts afresh.
    """
    result = read(adata, key)
    check_writable(adata, flag("copy", copy))
    choice("direction", direction, DIRECTIONS)
    plain = _plain_names(result)
    table = _enrichment(result, plain, gene_sets, direction)
    names = _names(result, plain, table, direction)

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


def _enrichment(result: Result, plain: list[str], gene_sets: GeneSets, direction: str) -> pd.DataFrame:
    """Test every list for every set. Rows go by concept, and then from the best set down."""
    model = result.model
    sets = signed_sets(gene_sets, model.features, model.usable)
    arrows = arrows_of(model) * ~_prompted(result, plain)
    if direction == "down":
        arrows = -arrows
    table = enrichment_of(model, arrows, sets.signs, _levels(result), any_way=direction == "both")
    table["gene_set"] = np.array(sets.names, object)[table["gene_set"]]
    return table.sort_values(["concept", "pval", "overlap"], ascending=[True, True, False], ignore_index=True)


def _prompted(result: Result, plain: list[str]) -> np.ndarray:
    """Features × concepts: the genes that a prior without its name put in its list. They prove nothing."""
    prompted = np.zeros(result.model.masks.shape, bool)
    for concept, genes in enumerate(result.uns["concepts"].get("shared_genes", ())):
        if isinstance(genes, str) and NUMBERED.fullmatch(plain[concept]):
            prompted[:, concept] = pd.Index(result.model.features.symbols).isin(genes.split(GENE_SEPARATOR))
    return prompted


def _levels(result: Result) -> np.ndarray:
    """How highly each of the model's features is expressed."""
    levels = stored_levels(result.model)
    if levels is not None:
        return levels
    try:
        bound = result.bound()
    except ValueError as error:
        warn(
            "A fit on scaled values needs them to tell which genes are of like expression. Without, p-values "
            f"are too small for sets of highly expressed genes. They could not be read: {error}"
        )
        return np.zeros(len(result.model.usable))
    return look_up(scaled_levels(bound.reader.matrix), bound.columns, missing=-np.inf)


def _plain_names(result: Result) -> list[str]:
    """The names as they would be if no earlier call had changed them."""
    if "naming" not in result.uns:
        return result.names
    earlier = result.uns["naming"]
    is_as_given = earlier["given"].to_numpy(object) == result.names
    return np.where(is_as_given, earlier["plain"], result.names).tolist()


def _names(result: Result, plain: list[str], table: pd.DataFrame, direction: str) -> list[str]:
    """Name each numbered concept after its best gene set, if that is good enough."""
    model = result.model
    earned = table[earns_name(table, any_way=direction == "both")]
    # The strongest case for a name gets it bare.
    best = earned.drop_duplicates("concept").sort_values("pval", kind="stable")
    is_mostly_opposed = best["opposed"] > best["overlap"] / 2
    suffixes = np.where(is_mostly_opposed | (direction == "down"), " down", "")
    lists = gene_lists(model, direction)
    # Names must also stay apart as columns of obs.
    taken = {column_name(name) for name in plain} | other_columns(result)
    names = list(plain)
    for concept, gene_set, suffix in zip(best["concept"], best["gene_set"], suffixes.tolist(), strict=True):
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

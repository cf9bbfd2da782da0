from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing
from .._core.codes import look_up
from .._core.rows import scattered
from .._data.identity import FeatureNames
from .._data.matching import likely_cause, match_features
from .._stats.correlation import correlations, match
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY

# On fewer cells, any two scores may correlate. On more, the correlation barely moves.
_LEAST_CELLS = 10
_MOST_CELLS = 100_000
# Unrelated runs share a few barcodes by chance, so this share of the smaller side must be in both.
_LEAST_SHARED = 0.5
# A concept may be another's negation, but of two equally strong partners the positive one is meant.
_NEGATIVE_WEIGHT = 0.5
# Keep a program or a gene without any expression at 0.
_LEAST_TOTAL = 1e-300
_LEAST_NOISE = 1e-150


class _Programs(NamedTuple):
    names: list[str]
    features: FeatureNames
    loadings: np.ndarray  # features × programs, as are the members
    members: np.ndarray | None  # None where there are only weights


def match_concepts(
    a: AnnData, b: AnnData | pd.DataFrame, *, key: str = DEFAULT_KEY, key_b: str | None = None
) -> pd.DataFrame:
    """Pair the concepts of a fit one-to-one with those of another fit, or with other programs.

    The pairs maximise the summed correlation of the loadings over the genes that both sides could use,
    plus that of the scores if the fits share cells. A negative correlation counts half. Every concept of
    the smaller side gets a partner, however poor, so read the figures.

    Parameters
    ----------
    a
        A fitted AnnData.
    b
        Another, on the same or other cells and genes; or genes × programs, such as cNMF's spectra. Genes
        match by name or symbol, and cells by name.
    key
        The fit to use.
    key_b
        The fit to use in ``b``, if it has another key. ``b`` may then be ``a`` itself.

    Returns
    -------
    A row for each pair, in the order of ``a``: the names ``concept_a`` and ``concept_b``; ``score_r``,
    which is NaN unless half the cells of the smaller side are shared; ``loading_r``; and ``jaccard`` and
    ``n_shared`` of the gene lists. A program of weights lists as many genes as its partner, from the top.
    """
    if not isinstance(a, AnnData) or not isinstance(b, AnnData | pd.DataFrame):
        raise TypeError(
            "`a` must be a fitted AnnData, and `b` another or a genes × programs DataFrame, not "
            f"{type(a).__name__} and {type(b).__name__}."
        )
    first = read(a, key)
    if isinstance(b, AnnData):
        second = read(b, key if key_b is None else key_b)
        other = _of_fit(second)
        score_r = _score_correlations(first, second)
        trust_numbers = set(first.model.features.names) == set(second.model.features.names)
    elif key_b is not None:
        raise ValueError("`key_b` applies only when `b` is a fitted AnnData.")
    else:
        other = _of_table(b, first.model.features)
        score_r = None
        trust_numbers = True  # such a table is made from the same AnnData
    return _matches(first, other, score_r, trust_numbers=trust_numbers)


def _matches(
    first: Result, other: _Programs, score_r: np.ndarray | None, *, trust_numbers: bool
) -> pd.DataFrame:
    model = first.model
    positions = match_features(
        model.features, other.features, needed=model.listed, trust_numbers=trust_numbers
    )
    shared = (positions >= 0) & model.usable
    if not shared.any() and score_r is None:
        raise ValueError(
            f"`a` and `b` share neither genes nor cells. {likely_cause(model.features, other.features)}"
        )
    their_shared = positions[shared]
    their_loadings = other.loadings[their_shared]
    loading_r = correlations(model.loadings[shared], their_loadings)
    similarity = loading_r if score_r is None else loading_r + score_r
    ours, theirs = match(np.maximum(similarity, -similarity * _NEGATIVE_WEIGHT))

    our_lists = model.members[shared][:, ours]
    if other.members is None:
        their_lists = _highest(their_loadings[:, theirs], our_lists.sum(axis=0))
    else:
        their_lists = other.members[their_shared][:, theirs]
    n_shared = (our_lists & their_lists).sum(axis=0)
    n_either = (our_lists | their_lists).sum(axis=0)
    return pd.DataFrame(
        {
            "concept_a": np.array(first.names, object)[ours],
            "concept_b": np.array(other.names, object)[theirs],
            "score_r": np.nan if score_r is None else score_r[ours, theirs],
            "loading_r": loading_r[ours, theirs],
            "jaccard": n_shared / n_either.clip(1),
            "n_shared": n_shared,
        }
    )


def _highest(loadings: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Mark the highest entries of each column, as many as its size."""
    order = (-loadings).argsort(axis=0, kind="stable")
    ranks = order.argsort(axis=0)
    return ranks < sizes


def _of_fit(result: Result) -> _Programs:
    model = result.model
    usable = model.usable
    return _Programs(result.names, model.features.take(usable), model.loadings[usable], model.members[usable])


def _of_table(table: pd.DataFrame, fitted: FeatureNames) -> _Programs:
    """Genes × programs: lists as 0 and 1, expression spectra, or signed loadings."""
    genes = table.index.astype(str)
    names = table.columns.astype(str)
    known = np.concatenate([fitted.names, fitted.symbols, fitted.ids])
    n_genes_in_columns = names.isin(known).sum()
    n_genes_in_rows = genes.isin(known).sum()
    if n_genes_in_columns > max(n_genes_in_rows, len(names) / 2):
        raise ValueError("`b` has genes as its columns. Pass `b.T`, with a row for each gene.")
    if text := [name for name, column in table.items() if not pd.api.types.is_numeric_dtype(column)]:
        raise ValueError(f"`b` must hold numbers, with the genes as its index, but {listing(text)} do not.")
    if table.empty or names.has_duplicates:
        raise ValueError(f"`b` needs genes, and a different name for each program; it has {listing(names)}.")
    values = table.to_numpy(float, na_value=0.0)
    is_infinite = np.isinf(values).any(axis=1)
    if is_infinite.any():
        raise ValueError(f"`b` is infinite for {listing(genes[is_infinite])}. Drop those genes.")

    members = None
    if np.isin(values, (0, 1)).all():
        members = values > 0
    elif values.min() >= 0 and len(names) > 2:  # two programs have no usual level
        values = _spectra_as_loadings(values)
    features = FeatureNames.plain(genes)
    return _Programs(names.tolist(), features, values, members)


def _spectra_as_loadings(spectra: np.ndarray) -> np.ndarray:
    """(share − median share) / √(mean share), with the median and the mean over the programs.

    Expression spectra all share the housekeeping genes. Like loadings, this counts what is above the usual
    level, in units of the noise of counts.
    """
    shares = spectra / spectra.sum(axis=0).clip(_LEAST_TOTAL)
    usual = np.median(shares, axis=1, keepdims=True)
    noise = np.sqrt(shares.mean(axis=1, keepdims=True))
    return (shares - usual) / noise.clip(_LEAST_NOISE)


def _score_correlations(first: Result, second: Result) -> np.ndarray | None:
    """On the cells that both have, or ``None`` if those are too few."""
    partners = _same_cells(first.adata.obs_names, second.adata.obs_names)
    rows = np.flatnonzero(partners >= 0)
    n_smaller = min(first.adata.n_obs, second.adata.n_obs)
    if len(rows) < max(_LEAST_SHARED * n_smaller, _LEAST_CELLS):
        return None
    rows = scattered(rows, _MOST_CELLS)
    return correlations(first.scores[rows], second.scores[partners[rows]])


def _same_cells(ours: pd.Index, theirs: pd.Index) -> np.ndarray:
    """For each of our cells its position among theirs, or -1 if they lack it or its name is ambiguous."""
    if ours.equals(theirs):
        return np.arange(len(ours))
    uniquely_named = np.flatnonzero(~theirs.duplicated(keep=False))
    positions = look_up(uniquely_named, theirs[uniquely_named].get_indexer(ours))
    return np.where(ours.duplicated(keep=False), -1, positions)

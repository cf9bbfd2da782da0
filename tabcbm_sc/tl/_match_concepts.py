from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing
from .._core.codes import look_up
from .._core.rows import evenly_spaced
from .._data.matching import FeatureNames, likely_cause, match_features
from .._stats.correlation import correlations, match
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY

_LEAST_CELLS, _MOST_CELLS = 10, 100_000


class _Programs(NamedTuple):
    names: list[str]
    features: FeatureNames
    loadings: np.ndarray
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
        other, score_r = _of_fit(second), _score_correlations(first, second)
    elif key_b is not None:
        raise ValueError("`key_b` applies only when `b` is a fitted AnnData.")
    else:
        other, score_r = _of_table(b, first), None

    features, members = first.model.features, first.model.members
    columns = match_features(features, other.features, needed=first.model.listed)
    shared = (columns >= 0) & first.model.usable
    if not shared.any() and score_r is None:
        raise ValueError(
            f"`a` and `b` share neither genes nor cells. {likely_cause(features, other.features)}"
        )
    loadings, members = other.loadings[columns[shared]], members[shared]
    loading_r = correlations(first.model.loadings[shared], loadings)
    similarity = loading_r if score_r is None else loading_r + score_r
    ours, theirs = match(np.maximum(similarity, -similarity / 2))

    listed = members[:, ours]
    if other.members is None:
        partner = (-loadings[:, theirs]).argsort(axis=0, kind="stable").argsort(axis=0) < listed.sum(axis=0)
    else:
        partner = other.members[columns[shared]][:, theirs]
    n_shared = (listed & partner).sum(axis=0)
    return pd.DataFrame(
        {
            "concept_a": np.array(first.names, object)[ours],
            "concept_b": np.array(other.names, object)[theirs],
            "score_r": np.nan if score_r is None else score_r[ours, theirs],
            "loading_r": loading_r[ours, theirs],
            "jaccard": n_shared / (listed | partner).sum(axis=0).clip(1),
            "n_shared": n_shared,
        }
    )


def _of_fit(result: Result) -> _Programs:
    model = result.model
    usable = model.usable
    return _Programs(result.names, model.features.take(usable), model.loadings[usable], model.members[usable])


def _of_table(table: pd.DataFrame, fit: Result) -> _Programs:
    genes, names = table.index.astype(str), table.columns.astype(str)
    known = np.concatenate(fit.model.features)
    if names.isin(known).sum() > max(genes.isin(known).sum(), len(names) / 2):
        raise ValueError("`b` has genes as its columns. Pass `b.T`, with a row for each gene.")
    if text := [name for name, column in table.items() if not pd.api.types.is_numeric_dtype(column)]:
        raise ValueError(f"`b` must hold numbers, with the genes as its index, but {listing(text)} do not.")
    if table.empty or names.has_duplicates:
        raise ValueError(f"`b` needs genes, and a different name for each program; it has {listing(names)}.")
    values = table.to_numpy(float, na_value=0.0)
    if np.isinf(values).any():
        raise ValueError(
            f"`b` is infinite for {listing(genes[np.isinf(values).any(axis=1)])}. Drop those genes."
        )
    is_list = np.isin(values, (0, 1)).all()
    if not is_list and values.min() >= 0 and len(names) > 2:
        # Expression spectra all share the housekeeping genes. Like loadings, count what is above the
        # usual level, in units of the noise of counts.
        values = values / values.sum(axis=0).clip(1e-300)
        values = (values - np.median(values, axis=1, keepdims=True)) / np.sqrt(
            values.mean(axis=1, keepdims=True)
        ).clip(1e-150)
    return _Programs(
        names.tolist(),
        FeatureNames(genes.to_numpy(object), genes.to_numpy(object)),
        values,
        values > 0 if is_list else None,
    )


def _score_correlations(first: Result, second: Result) -> np.ndarray | None:
    ours, theirs = first.adata.obs_names, second.adata.obs_names
    if ours.equals(theirs):
        rows = found = np.arange(len(ours))
    else:
        single = np.flatnonzero(~theirs.duplicated(keep=False))
        found = look_up(single, theirs[single].get_indexer(ours))
        rows = np.flatnonzero((found >= 0) & ~ours.duplicated(keep=False))
    # Unrelated runs share a few barcodes by chance.
    if len(rows) < max(min(len(ours), len(theirs)) / 2, _LEAST_CELLS):
        return None
    rows = evenly_spaced(rows, _MOST_CELLS)
    return correlations(first.scores[rows], second.scores[found[rows]])

"""Find a model's features among the columns of another matrix."""

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up
from .matrix import Matrix


def match_features(
    features: pd.DataFrame, needed: np.ndarray, matrix: Matrix, symbols: np.ndarray
) -> np.ndarray:
    """For each of a model's features, its column in the matrix or -1. Names go before symbols."""
    names = features["name"].to_numpy(object)
    if np.array_equal(names, matrix.names):
        return np.arange(len(names))
    columns, ambiguous = np.full(len(names), -1), pd.Series(index=range(len(names)), dtype=object)
    for ours in (pd.Index(names), pd.Index(features["symbol"].to_numpy(object))):
        for theirs in (pd.Index(matrix.names), pd.Index(symbols)):
            # A column that one feature has claimed cannot be another's too.
            free, open_ = np.setdiff1d(np.arange(len(theirs)), columns), np.flatnonzero(columns < 0)
            mine, offered = ours[open_], theirs[free]
            single = ~offered.duplicated(keep=False)
            found = look_up(free[single], offered[single].get_indexer(mine))
            clash = mine.isin(offered[~single]) | (mine.duplicated(keep=False) & (found >= 0))
            columns[open_] = np.where(clash, -1, found)
            ambiguous[open_[clash]] = mine[clash]
    unresolved = ambiguous[needed & (columns < 0)].dropna().unique()
    if len(unresolved):
        raise ValueError(
            f"These names stand for several features, so they cannot be matched: {listing(unresolved)}. "
            "Make the names unique in the same way in the reference and the query."
        )
    return columns


def likely_cause(features: pd.DataFrame, symbols: np.ndarray) -> str:
    """Guess why few of a model's features are in a query."""
    ours, theirs = pd.Index(features["symbol"].astype(str)), pd.Index(symbols).astype(str)
    if ours.str.upper().isin(theirs.str.upper()).mean() > max(2 * ours.isin(theirs).mean(), 0.1):
        return "The names differ in letter case, as between species: map them to the reference's first."
    if (ours.str.match(r"ENS\w*G\d").mean() > 0.5) != (theirs.str.match(r"ENS\w*G\d").mean() > 0.5):
        return "One side has Ensembl IDs and the other symbols: pass a matching var column as `gene_symbols`."
    if theirs.isin(ours).mean() > 0.3:
        return (
            f"The names match, but the query has only {len(theirs)} features. Pass it with all of them, or "
            "fit with `mask_var` set to those it has."
        )
    return f"The reference has names like {listing(ours[:3])} and the query like {listing(theirs[:3])}."

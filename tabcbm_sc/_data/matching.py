"""Find a model's features among those of another matrix."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up

_ENSEMBL_GENE = r"ENS\w*G\d"
# Shares of names that match, beyond what two unrelated lists of genes would.
_MATCH_IN_ANY_CASE = 0.1
_MATCH_OF_QUERY = 0.3


class FeatureNames(NamedTuple):
    names: np.ndarray
    symbols: np.ndarray  # the name, where a feature has no symbol

    def take(self, which: np.ndarray) -> "FeatureNames":
        return FeatureNames(self.names[which], self.symbols[which])


def match_features(ours: FeatureNames, theirs: FeatureNames, *, needed: np.ndarray) -> np.ndarray:
    """For each of our features, its position among theirs or -1. Names go before symbols.

    It is an error if a ``needed`` feature stays unmatched because its name is ambiguous.
    """
    n_features = len(ours.names)
    if np.array_equal(ours.names, theirs.names):
        return np.arange(n_features)
    positions = np.full(n_features, -1)
    ambiguous = pd.Series(index=range(n_features), dtype=object)
    for our_words, their_words in product(ours, theirs):
        unmatched = np.flatnonzero(positions < 0)
        # A column that one feature has claimed cannot be another's too.
        free = np.setdiff1d(np.arange(len(their_words)), positions)
        wanted = pd.Index(our_words[unmatched])
        offered = pd.Index(their_words[free])
        single = ~offered.duplicated(keep=False)
        found = look_up(free[single], offered[single].get_indexer(wanted))
        clash = wanted.isin(offered[~single]) | (wanted.duplicated(keep=False) & (found >= 0))
        positions[unmatched] = np.where(clash, -1, found)
        ambiguous[unmatched[clash]] = wanted[clash]
    unresolved = ambiguous[needed & (positions < 0)].dropna().unique()
    if len(unresolved):
        raise ValueError(
            f"These names stand for several features, so they cannot be matched: {listing(unresolved)}. "
            "Make the names unique in the same way in the reference and the query."
        )
    return positions


def likely_cause(reference: FeatureNames, query: FeatureNames) -> str:
    """Guess why few of a reference's features are in a query."""
    ours = pd.Index(reference.symbols).astype(str)
    theirs = pd.Index(query.symbols).astype(str)
    in_any_case = ours.str.upper().isin(theirs.str.upper()).mean()
    if in_any_case > max(2 * ours.isin(theirs).mean(), _MATCH_IN_ANY_CASE):
        return "The names differ in letter case, as between species: map them to the reference's first."
    if _are_ensembl(ours) != _are_ensembl(theirs):
        return "One side has Ensembl IDs and the other symbols: pass a matching var column as `gene_symbols`."
    if theirs.isin(ours).mean() > _MATCH_OF_QUERY:
        return (
            f"The names match, but the query has only {len(theirs)} features. Pass it with all of them, or "
            "fit with `mask_var` set to those it has."
        )
    return f"The reference has names like {listing(ours[:3])} and the query like {listing(theirs[:3])}."


def _are_ensembl(names: pd.Index) -> bool:
    return bool(names.str.match(_ENSEMBL_GENE).mean() > 0.5)

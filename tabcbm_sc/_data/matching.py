"""Find a model's features among those of another matrix."""

from itertools import product
from string import digits

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up
from .identity import FeatureNames, are_gene_ids, are_row_numbers

# Shares of names that match, beyond what two unrelated lists of genes would.
_MATCH_IN_ANY_CASE = 0.1
_MATCH_OF_QUERY = 0.3
# Between releases of an annotation a few symbols move to another ID, but not this share of them.
_MOST_CONTRADICTED = 0.1


def match_features(
    ours: FeatureNames, theirs: FeatureNames, *, needed: np.ndarray, trust_numbers: bool = False
) -> np.ndarray:
    """For each of our features, its position among theirs or -1. IDs go before names and symbols.

    Row numbers count only with ``trust_numbers``, and where a side has nothing else. It is an error if a
    ``needed`` feature stays unmatched because its name is ambiguous.
    """
    with_numbers = trust_numbers and (has_only_numbers(ours) or has_only_numbers(theirs))
    our_words, their_words = (side.spellings(with_numbers=with_numbers) for side in (ours, theirs))
    by_name, ambiguous = _by_words(list(product(our_words, their_words)))
    by_id, _ = _by_words([(ours.ids, theirs.ids)])

    contradicted = _are_other_genes(ours.ids, np.where(by_name >= 0, theirs.ids[by_name], ""))
    if contradicted.sum() > _MOST_CONTRADICTED * (by_name >= 0).sum():
        first = contradicted.argmax()
        raise ValueError(
            f"Names and IDs contradict each other for {contradicted.sum()} genes: {ours.symbols[first]!r} is "
            f"{ours.ids[first]} on one side and {theirs.ids[by_name[first]]} on the other. Delete or correct "
            "the wrong ones in var."
        )
    is_free = ~contradicted & ~np.isin(by_name, by_id[by_id >= 0])
    positions = np.where(by_id >= 0, by_id, np.where(is_free, by_name, -1))
    unresolved = needed & ambiguous & (positions < 0)
    if unresolved.any():
        raise ValueError(
            "These names stand for several features, so they cannot be matched: "
            f"{listing(pd.unique(ours.symbols[unresolved]))}. Give both sides their IDs in var['gene_ids'], "
            "or make the names unique in the same way on both."
        )
    return positions


def has_only_numbers(features: FeatureNames) -> bool:
    return are_row_numbers(features.symbols) and not (features.ids != "").any()


def _by_words(pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Match by each pair of our and their words in turn. Also mark ours that met a repeated word."""
    positions = np.full(len(pairs[0][0]), -1)
    ambiguous = np.zeros(len(positions), bool)
    for our_words, their_words in pairs:
        if (positions < 0).all() and np.array_equal(our_words, their_words):  # repeated words and all
            positions = np.where(our_words == "", -1, np.arange(len(positions)))
            continue
        unmatched = np.flatnonzero((positions < 0) & (our_words != ""))
        # A column that one feature has claimed cannot be another's too.
        free = np.setdiff1d(np.arange(len(their_words)), positions)
        wanted = pd.Index(our_words[unmatched], dtype=object)
        offered = pd.Index(their_words[free], dtype=object)
        single = ~offered.duplicated(keep=False)
        found = look_up(free[single], offered[single].get_indexer(wanted))
        clash = wanted.isin(offered[~single]) | (wanted.duplicated(keep=False) & (found >= 0))
        positions[unmatched] = np.where(clash, -1, found)
        ambiguous[unmatched[clash]] = True
    return positions, ambiguous


def _are_other_genes(ids: np.ndarray, other_ids: np.ndarray) -> np.ndarray:
    """Only IDs of one species can disagree. Those of two belong to orthologs that the user has paired."""
    differ = (ids != other_ids) & (ids != "") & (other_ids != "")
    pairs = zip(ids[differ], other_ids[differ], strict=True)
    differ[differ] = [one.rstrip(digits) == other.rstrip(digits) for one, other in pairs]
    return differ


def likely_cause(reference: FeatureNames, query: FeatureNames) -> str:
    """Guess why few of a reference's features are in a query."""
    ours = pd.Index(reference.symbols).astype(str)
    theirs = pd.Index(query.symbols).astype(str)
    if has_only_numbers(reference) or has_only_numbers(query):
        return (
            "Row numbers do not say which feature is which. Put the names in `var_names` on both sides, and "
            "fit again if the reference had none."
        )
    in_any_case = ours.str.upper().isin(theirs.str.upper()).mean()
    if in_any_case > max(2 * ours.isin(theirs).mean(), _MATCH_IN_ANY_CASE):
        return "The names differ in letter case, as between species: map them to the reference's first."
    if are_gene_ids(reference.symbols) and not (query.ids != "").any():
        return "The reference has only Ensembl IDs, and the query none: put them in its var['gene_ids']."
    if are_gene_ids(query.symbols) and not (reference.ids != "").any():
        return "The query has only Ensembl IDs, and the reference none: put symbols in its var['symbol']."
    if theirs.isin(ours).mean() > _MATCH_OF_QUERY:
        return (
            f"The names match, but the query has only {len(theirs)} features. Pass it with all of them, or "
            "fit with `mask_var` set to those it has."
        )
    return f"The reference has names like {listing(ours[:3])} and the query like {listing(theirs[:3])}."

"""Find the genes of gene sets among the features."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.args import listing
from .._core.log import announce, warn
from .gene_set_forms import GeneSets as GeneSets
from .gene_set_forms import written_sets
from .identity import FeatureNames, unversioned
from .matching import has_only_numbers

# Genes are in another species' letter case if this many more match in another case than as they are written.
# One alone may be another gene: in flies, `Dl` is Delta and `dl` is dorsal.
_LEAD_OF_OTHER_CASE = 3


class SignedSets(NamedTuple):
    names: list[str]
    signs: sparse.csc_array  # features × sets: 1 for a gene that rises with the set, -1 for one that falls


def read_gene_sets(gene_sets: GeneSets, features: FeatureNames, usable: np.ndarray) -> pd.DataFrame:
    """Features × sets: marks the usable genes that rise with each set. Sets without one are dropped."""
    sets = signed_sets(gene_sets, features, usable)
    rising = pd.DataFrame(sets.signs.toarray() > 0, columns=sets.names)
    kept = rising.any()
    if not kept.any():
        raise ValueError(
            "`gene_sets`: no usable gene has a positive weight, so no concept can start from one."
        )
    if not kept.all():
        warn(f"Dropped gene sets whose usable genes all have negative weights: {listing(kept.index[~kept])}.")
    return rising.loc[:, kept]


def read_fixed_sets(gene_sets: GeneSets, features: FeatureNames, usable: np.ndarray) -> pd.DataFrame:
    """Features × sets: the sign of each usable gene in each set, or 0."""
    sets = signed_sets(gene_sets, features, usable)
    return pd.DataFrame(sets.signs.toarray(), columns=sets.names)


def signed_sets(gene_sets: GeneSets, features: FeatureNames, usable: np.ndarray) -> SignedSets:
    """Sparse, to hold a collection of any size. Sets with no usable gene are dropped."""
    sets = written_sets(gene_sets)
    if not sets:
        raise ValueError("`gene_sets` holds no gene set.")
    set_names = np.array(list(sets), object)
    entries = np.array([gene for one in sets.values() for gene in one.genes], object)
    spelling_of_entry, spellings = pd.factorize(entries)
    genes = unversioned(spellings)
    set_of_entry = np.repeat(np.arange(len(sets)), [len(one.genes) for one in sets.values()])
    weights = np.concatenate([one.weights for one in sets.values()])
    genes_by_set = sparse.csr_array((weights, (spelling_of_entry, set_of_entry)), (len(genes), len(sets)))
    signs = _weights_of_features(genes_by_set, genes, features, usable).sign().astype(np.int8).tocsc()
    signs.eliminate_zeros()

    kept = np.diff(signs.indptr) > 0
    if not kept.any():
        raise ValueError(
            f"`gene_sets`: none of its genes (such as {listing(genes[:3])}) is among the usable genes "
            f"(such as {listing(features.symbols[:3])}). Check the species, and name a var column "
            "of symbols in `gene_symbols`."
        )
    if not kept.all():
        warn(f"Dropped {(~kept).sum()} gene sets without a usable gene: {listing(set_names[~kept])}.")
    return SignedSets(set_names[kept].tolist(), signs[:, np.flatnonzero(kept)])


def _weights_of_features(
    genes_by_set: sparse.csr_array, genes: np.ndarray, features: FeatureNames, usable: np.ndarray
) -> sparse.csr_array:
    """Features × sets. Unusable features take part in matching, so that no other stands in for one."""
    words = np.stack([features.ids, *features.spellings(with_numbers=has_only_numbers(features))])
    exact = _matches(words, genes)
    is_exact = exact.sum(axis=0) > 0
    recased = _matches(_folded_if_unique(words), np.where(is_exact, "", _folded(genes)))
    is_recased = recased.sum(axis=0) > 0

    votes = is_recased.astype(int) - is_exact
    is_foreign = np.maximum(votes @ (genes_by_set != 0), votes.sum()) >= _LEAD_OF_OTHER_CASE
    of_foreign_sets = genes_by_set.multiply(is_foreign)
    n_recased = np.count_nonzero(is_recased * abs(of_foreign_sets).sum(axis=1))
    if n_recased:
        announce(
            f"Matched {n_recased} genes of `gene_sets` in another letter case, as between species. "
            "Orthologs with other symbols are missed."
        )
    weights = exact @ genes_by_set + recased @ of_foreign_sets
    return sparse.csr_array(weights.multiply(usable[:, None]))


def _matches(words: np.ndarray, genes: np.ndarray) -> sparse.csr_array:
    """Features × genes: whether the gene is among the feature's ``words``, which are spellings × features."""
    ours = pd.DataFrame({"word": words.ravel(), "feature": np.tile(np.arange(words.shape[1]), len(words))})
    theirs = pd.DataFrame({"word": pd.Series(genes, dtype=str), "gene": np.arange(len(genes))})
    pairs = ours[ours["word"] != ""].drop_duplicates().merge(theirs)
    positions = (pairs["feature"], pairs["gene"])
    return sparse.csr_array((np.ones(len(pairs)), positions), (words.shape[1], len(genes)))


def _folded(words: np.ndarray) -> np.ndarray:
    return pd.Index(words, dtype=str).str.upper().to_numpy(object)


def _folded_if_unique(words: np.ndarray) -> np.ndarray:
    """In one case, but "" for words that only their case tells apart."""
    codes, distinct = pd.factorize(words.ravel())
    folded = _folded(distinct)
    is_ambiguous = pd.Index(folded).duplicated(keep=False)
    return np.where(is_ambiguous, "", folded)[codes].reshape(words.shape)

"""Test a model's lists for gene sets. ``tl.enrich`` and a fit's priors earn their names by this one test."""

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.codes import compact, indicator, means_by
from .._data.matrix import Matrix
from .._data.preprocessing import ExpressionPreprocessing
from .._model.model import Model
from .._stats.enrichment import STRATUM_GENES, over_representation, strata_by_level
from .gene_lists import gene_lists

# Between the genes in the column `shared_genes` of the table of concepts.
GENE_SEPARATOR = "; "
# What a gene set needs to name a concept. A wrong name misleads more than none does.
_MOST_PADJ = 0.01
_LEAST_OVERLAP = 3
# A monocyte program has a seventh of its genes in Hallmark's EMT, far beyond chance, and is no EMT. A short
# set of markers cannot fill a list, so much of the set will do instead.
_LEAST_LIST_SHARE = 0.2
_LEAST_SET_SHARE = 0.5
_SHARED_FOR_AN_OPPOSED = 2  # with fewer, the concept pulls the set both ways
_TINY = 1e-12


def stored_levels(model: Model) -> np.ndarray | None:
    """Each feature's mean expression, or 0 if all are compared alike. Scaled values store none."""
    is_one_stratum = model.usable.sum() < 2 * STRATUM_GENES
    if is_one_stratum or not isinstance(model.preprocessing, ExpressionPreprocessing):
        return np.zeros(len(model.usable))
    genes = model.preprocessing.genes
    return None if genes is None else genes.linear_mean


def scaled_levels(matrix: Matrix) -> np.ndarray:
    """Scaling hides a gene's mean but not its skew, which is the larger the more rarely it is seen."""
    values = matrix.glimpse.toarray()
    values -= values.mean(axis=0)
    values /= values.std(axis=0) + _TINY
    skew = (values * values * values).mean(axis=0)
    return np.where(np.ptp(values, axis=0) > 0, -skew, -np.sqrt(len(values)))  # no skew is beyond that root


def arrows_of(model: Model) -> np.ndarray:
    """Features × concepts: 1 for a listed feature that rises with the score, and -1 for one that falls."""
    arrows = np.zeros(model.masks.shape, np.int8)
    for arrow, direction in ((1, "up"), (-1, "down")):
        for concept, genes in enumerate(gene_lists(model, direction)):
            arrows[genes, concept] = arrow
    return arrows


def enrichment_of(
    model: Model, arrows: np.ndarray, signs: sparse.sparray, levels: np.ndarray, *, any_way: bool = False
) -> pd.DataFrame:
    """A row for each concept and set, both by position. ``signs`` is to sets what ``arrows`` is to concepts.

    A gene is shared if it goes the same way in both, or with ``any_way`` if it is in both.
    """
    # Features that share a symbol are one gene.
    background = np.flatnonzero(model.usable)
    gene_codes, _ = pd.factorize(model.features.symbols[background])
    by_gene = indicator(gene_codes)
    strata = strata_by_level(means_by(levels[background, None], gene_codes).means[:, 0])
    gene_arrows = by_gene @ sparse.csr_array(arrows[background])
    gene_signs = by_gene @ sparse.csr_array(signs)[background]

    lists = _by_side(gene_arrows, any_way)
    sets = _by_side(gene_signs, any_way)
    sides = np.arange(lists.shape[0]) // len(strata)
    table = over_representation(lists, sets, compact(sides, np.resize(strata, len(sides))))

    opposed = _by_side(-gene_arrows).T @ _by_side(gene_signs)
    # A set of rising genes alone says nothing of a list's falling ones.
    in_side = indicator(sides)
    n_compared = (in_side @ lists).T @ (in_side @ sets > 0)
    return table.assign(
        opposed=opposed.toarray().ravel(),
        list_share=table["overlap"] / n_compared.toarray().ravel().clip(1),
        set_share=table["overlap"] / sets.sum(axis=0).clip(1)[table["gene_set"]],
    )


def is_enriched(table: pd.DataFrame) -> pd.Series:
    return (table["padj"] < _MOST_PADJ) & (table["overlap"] >= _LEAST_OVERLAP)


def earns_name(
    table: pd.DataFrame, *, least_list_share: float = _LEAST_LIST_SHARE, any_way: bool = False
) -> pd.Series:
    """Marks the pairs in which the concept is the set, and not only more like it than chance would be."""
    is_much = (table["list_share"] >= least_list_share) | (table["set_share"] >= _LEAST_SET_SHARE)
    is_one_way = table["overlap"] >= _SHARED_FOR_AN_OPPOSED * table["opposed"]
    return is_enriched(table) & is_much & (is_one_way | any_way)


def _by_side(signs: sparse.csr_array, any_way: bool = False) -> sparse.csr_array:
    """0/1, with a row for each gene as it rises and then as it falls, or with ``any_way`` only one."""
    sides = [signs != 0] if any_way else [signs > 0, signs < 0]
    return sparse.vstack(sides, format="csr", dtype=np.int32)

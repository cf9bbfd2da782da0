"""Over-representation of gene sets in gene lists, and names drawn from it."""

import re

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from .._core.codes import indicator

# About twice a default list, so that a program's genes have others to be compared with.
STRATUM_GENES = 150
_MSIGDB_NAME = re.compile(
    r"(HALLMARK|REACTOME|KEGG(_MEDICUS)?|BIOCARTA|PID|WP|GO(BP|CC|MF)?)_(?P<words>[A-Z0-9_]+)"
)
# In such names, a word of up to so many letters is taken for a symbol, like MYC and KRAS, unless listed.
_LONGEST_SYMBOL = 4
_SHORT_WORDS = frozenset(
    {"acid", "and", "base", "beta", "bile", "body", "bone", "by", "cell", "dn", "for", "from", "gene", "heme"}
    | {"host", "in", "into", "ion", "late", "life", "non", "of", "on", "or", "the", "to", "type", "up", "via"}
    | {"with"}
)


def strata_by_level(levels: np.ndarray) -> np.ndarray:
    """A code for each gene, shared with those next to it in level. Equal levels have the same code."""
    n_below = np.searchsorted(np.sort(levels), levels)
    n_strata = max(len(levels) // STRATUM_GENES, 1)
    return np.unique_inverse(n_below * n_strata // len(levels)).inverse_indices


def over_representation(lists: sparse.sparray, sets: sparse.sparray, strata: np.ndarray) -> pd.DataFrame:
    """One-sided exact tests of every pair. Both are 0/1, with a row for each gene of the background.

    By chance, a list takes as many genes from each stratum as it does, at random. With one stratum that is
    Fisher's test. ``padj`` is the adjustment of Benjamini and Hochberg (1995) over all pairs.
    """
    from scipy.stats import false_discovery_control

    lists, sets = lists.astype(np.int32), sets.astype(np.int32)
    in_stratum = indicator(strata).astype(np.int32)
    sizes = in_stratum.sum(axis=1)
    drawn = (in_stratum @ lists).toarray()
    members = (in_stratum @ sets).toarray()
    overlaps = (lists.T @ sets).toarray().astype(np.int64)
    pvals = np.concatenate(
        [_upper_tails(overlap, members, one, sizes) for overlap, one in zip(overlaps, drawn.T, strict=True)]
    )
    concept, gene_set = np.indices(overlaps.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "concept": concept,
            "gene_set": gene_set,
            "overlap": overlaps.ravel(),
            "expected": (drawn.T / sizes @ members).ravel(),
            "pval": pvals,
            "padj": false_discovery_control(pvals),
        }
    )


def _upper_tails(
    overlap: np.ndarray, members: np.ndarray, drawn: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """For each set, P(X ≥ overlap), where X adds up a hypergeometric count in each stratum.

    ``members`` is strata × sets, and the list has ``drawn`` of each stratum's ``sizes`` genes.
    """
    chances = {
        stratum: _hypergeometric(sizes[stratum], members[stratum].max(), drawn[stratum])
        for stratum in np.flatnonzero(drawn)
    }
    pvals = np.ones(len(overlap))
    # The work grows with the overlap, which is small for most sets, so like ones go together.
    _, magnitudes = np.frexp(overlap)
    for magnitude in np.unique(magnitudes[overlap > 0]):
        sets = np.flatnonzero(magnitudes == magnitude)
        tails = np.zeros((overlap[sets].max() + 1, len(sets)))
        tails[0] = 1
        for stratum, table in chances.items():
            tails = _tails_of_sum(tails, table[:, members[stratum, sets]])
        pvals[sets] = tails[overlap[sets], np.arange(len(sets))]
    return pvals.clip(0, 1)


def _tails_of_sum(tails: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """P(X + Y ≥ k) from P(X ≥ k) and P(Y = k), with k along the rows. Tiny tails lose nothing to rounding."""
    width = len(tails)
    summed = chances[0] * tails
    for count, chance in enumerate(chances[1:width], 1):
        summed[:count] += chance
        summed[count:] += chance * tails[:-count]
    return np.asarray(summed + chances[width:].sum(axis=0))


def _hypergeometric(size: int, most_members: int, n_drawn: int) -> np.ndarray:
    """The chance of each count of drawn members, in a column for each number of members from 0."""
    members = np.arange(most_members + 1)
    counts = np.arange(min(n_drawn, most_members) + 1)[:, None]
    ways = _log_choose(members, counts) + _log_choose(size - members, n_drawn - counts)
    return np.asarray(np.exp(ways - _log_choose(size, n_drawn)))


def _log_choose(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
    """It is −∞ where k exceeds n."""
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def readable(name: str) -> str:
    """Spell an MSigDB name as a phrase. Other names are their author's choice."""
    found = _MSIGDB_NAME.fullmatch(name)
    if found is None:
        return name
    words = [word if _is_symbol(word) else word.lower() for word in found["words"].split("_")]
    phrase = " ".join(words).strip()
    if not phrase:
        return name
    return phrase[0].upper() + phrase[1:]


def _is_symbol(word: str) -> bool:
    if word.lower() in _SHORT_WORDS:
        return False
    return len(word) <= _LONGEST_SYMBOL or not word.isalpha()

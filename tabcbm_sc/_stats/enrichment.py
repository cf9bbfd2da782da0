"""Over-representation of gene sets in gene lists, and names drawn from it."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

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


def over_representation(lists: sparse.sparray, sets: sparse.sparray) -> pd.DataFrame:
    """One-sided Fisher tests of every pair. Both are 0/1, with a row for each gene of the background.

    ``padj`` is the adjustment of Benjamini and Hochberg (1995) over all pairs.
    """
    from scipy.stats import false_discovery_control

    overlaps = (lists.T.astype(np.int64) @ sets.astype(np.int64)).toarray()
    concept, gene_set = np.indices(overlaps.shape).reshape(2, -1)
    overlap = overlaps.ravel()
    list_size = lists.sum(axis=0)[concept]
    set_size = sets.sum(axis=0)[gene_set]

    pval = np.ones(len(overlap))
    meet = overlap > 0
    pval[meet] = _upper_tails(overlap[meet], list_size[meet], set_size[meet], n_genes=lists.shape[0])
    return pd.DataFrame(
        {
            "concept": concept,
            "gene_set": gene_set,
            "overlap": overlap,
            "pval": pval,
            "padj": false_discovery_control(pval),
        }
    )


def _upper_tails(
    overlap: np.ndarray, list_size: np.ndarray, set_size: np.ndarray, *, n_genes: int
) -> np.ndarray:
    """P(X ≥ overlap), where X counts the set's members among ``list_size`` genes drawn at random."""
    from scipy.stats import hypergeom

    # The tail is slow to compute, and in a large collection most cases repeat.
    cases = np.column_stack([overlap, list_size, set_size]).astype(np.int64)
    distinct, which = np.unique(cases, axis=0, return_inverse=True)
    n_shared, n_drawn, n_members = distinct.T
    tails = hypergeom.sf(n_shared - 1, n_genes, n_members, n_drawn)
    return tails.clip(0, 1)[which.ravel()]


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

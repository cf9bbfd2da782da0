"""Over-representation of gene sets in gene lists, and names drawn from it."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

_COLLECTION = re.compile(r"(HALLMARK|REACTOME|KEGG(_MEDICUS)?|BIOCARTA|PID|WP|GO(BP|CC|MF)?)_([A-Z0-9_]+)")
# In such names, other words of up to four letters are taken for symbols, like MYC and KRAS.
_SHORT_WORDS = frozenset(
    {"acid", "and", "base", "beta", "bile", "body", "bone", "by", "cell", "dn", "for", "from", "gene", "heme"}
    | {"host", "in", "into", "ion", "late", "life", "non", "of", "on", "or", "the", "to", "type", "up", "via"}
    | {"with"}
)


def over_representation(lists: sparse.sparray, sets: sparse.sparray) -> pd.DataFrame:
    """One-sided Fisher tests of every pair. Both are 0/1, with a row for each gene of the background."""
    from scipy.stats import false_discovery_control, hypergeom

    overlap = (lists.T.astype(np.int64) @ sets.astype(np.int64)).toarray()
    concept, gene_set = np.indices(overlap.shape).reshape(2, -1)
    overlap, pval = overlap.ravel(), np.ones(overlap.size)
    cases = np.column_stack([overlap, lists.sum(axis=0)[concept], sets.sum(axis=0)[gene_set]])[overlap > 0]
    # The tail is slow to compute, and in a large collection most cases repeat.
    distinct, which = np.unique(cases.astype(np.int64), axis=0, return_inverse=True)
    tails = hypergeom.sf(distinct[:, 0] - 1, lists.shape[0], distinct[:, 2], distinct[:, 1])
    pval[overlap > 0] = tails.clip(0, 1)[which.ravel()]
    table = {"concept": concept, "gene_set": gene_set, "overlap": overlap, "pval": pval}
    return pd.DataFrame(table | {"padj": false_discovery_control(pval)})


def readable(name: str) -> str:
    """Spell an MSigDB name as a phrase. Other names are their author's choice."""
    if not (found := _COLLECTION.fullmatch(name)):
        return name
    words = [
        word.lower() if word.lower() in _SHORT_WORDS or (len(word) > 4 and word.isalpha()) else word
        for word in found[4].split("_")
    ]
    phrase = " ".join(words).strip()
    return phrase[:1].upper() + phrase[1:] or name

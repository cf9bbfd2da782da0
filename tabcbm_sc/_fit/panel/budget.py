"""Check the arguments that ask for a panel."""

from typing import NamedTuple

import numpy as np

from ..._core.args import listing, whole_number
from ..._data.identity import FeatureNames
from ..._data.named_genes import find_named, read_names
from ..._data.training import Source

# One gene would be all of its own total.
_LEAST_GENES = 2


class Budget(NamedTuple):
    n_genes: int
    included: np.ndarray  # marks the features that the user named
    required: np.ndarray  # those, and the genes of fixed sets


def read_size(n_genes: object, source: Source) -> int:
    return whole_number("n_genes", n_genes, low=1 if source.kind == "table" else _LEAST_GENES)


def read_budget(
    n_genes: object, include_genes: object, source: Source, features: FeatureNames, fixed: np.ndarray | None
) -> Budget | None:
    """``fixed`` marks the genes of the sets that a concept must read whole."""
    names = read_names("include_genes", include_genes)
    if n_genes is None:
        if names:
            raise ValueError("`include_genes` needs `n_genes`, the size of the panel.")
        return None
    size = read_size(n_genes, source)
    if source.kind == "scaled":
        raise ValueError(
            f"`n_genes` needs counts or logs, and {source.matrix.source} is scaled, which a panel's counts "
            "could not repeat. See `layer` and `use_raw`."
        )
    included, unknown = find_named(names, features)
    if unknown:
        raise ValueError(
            f"`include_genes`: no feature is called {listing(unknown)}. Features have names like "
            f"{listing(features.symbols[:3])}."
        )
    if (barred := included & ~source.usable).any():
        raise ValueError(
            f"`include_genes` has {listing(features.symbols[barred])}, which the fit may not use. See "
            "`exclude_genes` and `mask_var`."
        )
    required = included if fixed is None else included | fixed
    if required.sum() > size:
        subject = (
            "`include_genes` names" if fixed is None else "The fixed `gene_sets` and `include_genes` name"
        )
        raise ValueError(f"{subject} {required.sum()} features, but `n_genes` allows {size}.")
    return Budget(size, included, required)

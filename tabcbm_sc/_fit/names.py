"""Give a fit's concepts their names. One that began as a gene set has to earn that set's."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import orth

from .._core.args import listing
from .._core.codes import indicator
from .._core.rows import ranks_from_top
from .._model.model import Model
from .._network.weights import linear_weights
from .._store.enrichment import (
    GENE_SEPARATOR,
    arrows_of,
    earns_name,
    enrichment_of,
    is_enriched,
    scaled_levels,
    stored_levels,
)
from .problem import Problem
from .request import Request

# Among fewer features, as in cytometry, even a list that holds a whole set may be chance.
_LEAST_FEATURES_TO_TEST = 50
# A prior's genes get into its list more easily than others, so it needs more of it than in `tl.enrich`.
_LEAST_LIST_SHARE = 1 / 3
# Listed genes were chosen for agreeing, which the best few of any set do at a z of about 3.
_FOLLOWING_Z = 4
_TINY = 1e-9


class Naming(NamedTuple):
    columns: dict[str, np.ndarray]  # of the table of concepts
    warnings: list[str]


def name_concepts(request: Request, problem: Problem, model: Model) -> Naming:
    """Those that were asked for come first."""
    k = model.masks.shape[1]
    names = dict(enumerate(request.asked))
    if request.priors is None:
        return Naming({"name": _numbered(names, k)}, [])

    from_sets = np.arange(problem.n_supervised, problem.n_asked)
    in_set = np.zeros(model.masks.shape, bool)
    in_set[:, from_sets] = request.priors
    shared = in_set & model.members
    set_names = np.full(k, "", object)
    set_names[from_sets] = request.priors.columns
    are_fixed = request.fixed_signs is not None
    lost = [] if are_fixed else from_sets[~_are_sets(request, problem, model, in_set)].tolist()
    for concept in lost:
        del names[concept]
    columns = {"name": _numbered(names, k), **set_columns(model, set_names, shared)}
    return Naming(columns, [_of_lost(set_names[lost])] if lost else [])


def set_columns(model: Model, set_names: np.ndarray, shared: np.ndarray) -> dict[str, np.ndarray]:
    """``shared`` is features × concepts, and marks the listed genes of the set that each started from."""
    symbols = [GENE_SEPARATOR.join(model.features.symbols[genes]) for genes in shared.T]
    return {"gene_set": set_names, "overlap": shared.sum(axis=0), "shared_genes": np.array(symbols, object)}


def shared_with_sets(model: Model, concepts: pd.DataFrame) -> np.ndarray:
    """The marks back from those columns."""
    symbols = pd.Index(model.features.symbols)
    named = [symbols.isin(genes.split(GENE_SEPARATOR)) for genes in concepts["shared_genes"]]
    return np.column_stack(named) & model.members


def _numbered(names: dict[int, str], k: int) -> np.ndarray:
    """Concepts without a name have their position, or a higher number if that is another's name."""
    taken = set(names.values())
    spare = (name for number in count(k) if (name := f"concept_{number}") not in taken)
    plain = [next(spare) if f"concept_{one}" in taken else f"concept_{one}" for one in range(k)]
    return np.array([names.get(position, name) for position, name in enumerate(plain)], object)


def _of_lost(set_names: Iterable[str]) -> str:
    return (
        "The concepts that started from these gene sets do not stand for them, and have plain names: "
        f"{listing(set_names)}. The table of concepts has each one's `gene_set` and `overlap`. To score a "
        'set as it is, pass `gene_set_mode="fixed"`.'
    )


def _are_sets(request: Request, problem: Problem, model: Model, in_set: np.ndarray) -> np.ndarray:
    """For each prior, whether its concept is still that set. ``in_set`` is features × all concepts."""
    from_sets = slice(problem.n_supervised, problem.n_asked)
    if model.is_table or model.usable.sum() < _LEAST_FEATURES_TO_TEST:
        n_shared = (in_set & model.members).sum(axis=0)
        return np.asarray(n_shared > model.members.sum(axis=0) / 2)[from_sets]

    signs = sparse.csr_array(in_set[:, from_sets], dtype=np.int8)
    levels = stored_levels(model)
    if levels is None:
        levels = scaled_levels(request.source.matrix)

    def against_own_sets(arrows: np.ndarray) -> pd.DataFrame:
        # A set could have taken any program, so all pairs count in the adjustment.
        table = enrichment_of(model, arrows, signs, levels)
        return table[table["concept"] == table["gene_set"] + problem.n_supervised]

    is_listed = earns_name(against_own_sets(arrows_of(model)), least_list_share=_LEAST_LIST_SHARE)
    # Idle genes stay listed merely because the concept started from them, while its score follows others.
    is_followed = is_enriched(against_own_sets(_followers(problem, model)))
    return (is_listed & is_followed).to_numpy()


def _followers(problem: Problem, model: Model) -> np.ndarray:
    """Features × concepts: the genes that rise most with a list, as many as it has. No gene is favoured.

    Each is compared with the weighted sum of the list's other genes, net of depth and strata.
    """
    features, design = problem.sample
    kernel = np.zeros(model.masks.shape)
    kernel[model.inputs] = linear_weights(model.weights)
    kernel = kernel[model.usable]
    sums = features.project(kernel)
    strata = indicator(design.stratum_codes).T.toarray()
    nuisance = orth(np.hstack([strata, problem.depth_of(features)]))
    sums = sums - nuisance @ (nuisance.T @ sums)
    squares = (features.squares - (features.sums(nuisance.T) ** 2).sum(axis=0)).clip(0)[:, None]
    products = features.sums(sums.T).T - kernel * squares  # less the gene's own term
    z = products / (np.sqrt(squares) * sums.std(axis=0) + _TINY)
    followers = np.zeros(model.masks.shape, np.int8)
    followers[model.usable] = (ranks_from_top(z) < model.members.sum(axis=0)) & (z > _FOLLOWING_Z)
    return followers

"""Activity programs, which cells of any type use on top of their identity (Kotliar et al. 2019)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .identity import Population, for_chunk

# The share of a cell's counts that a program makes when it is on, as in Synth-scRNA.
_LEAST_USAGE = 0.1
_MOST_USAGE = 0.7
# By default a program takes one gene in this many, as in Synth-scRNA.
_GENES_PER_MEMBER = 20


@dataclass(frozen=True, kw_only=True)
class ActivityOptions:
    n_programs: int
    n_genes: int | None  # of each program
    cell_fraction: float  # the chance that a cell uses a given program


@dataclass(frozen=True)
class Activity:
    factors: np.ndarray  # programs × genes; exactly 1 outside the program
    usage: np.ndarray  # cells × programs; the share of a cell's counts, 0 where off


class Mixture(NamedTuple):
    """The expected counts, as ``weights @ profiles``."""

    weights: sparse.csr_array  # cells × programs, identities first
    profiles: np.ndarray  # programs × genes; each adds up to 1


def draw_activity(
    population: Population,
    spare_factors: np.ndarray,
    options: ActivityOptions,
    rng: np.random.Generator,
    chunk: int = 0,
) -> Activity:
    """Make a program of each row of `spare_factors`, on genes that no other program uses."""
    gene_rng, cell_rng = rng.spawn(2)
    return Activity(
        factors=_on_free_genes(population, spare_factors, options.n_genes, gene_rng),
        usage=_draw_usage(len(population.cell_types), options, for_chunk(cell_rng, chunk)),
    )


def mixture(population: Population, activity: Activity) -> Mixture:
    """Each cell's library is shared between its activity programs and, for the rest, its identity."""
    profiles = population.gene_means * np.vstack([population.factors, activity.factors])
    profiles /= profiles.sum(axis=1, keepdims=True)

    n_obs = len(population.cell_types)
    n_types = len(population.factors)
    activity_counts = population.library_sizes[:, None] * activity.usage
    identity_counts = population.library_sizes * (1 - activity.usage.sum(axis=1))
    own_types = (np.arange(n_obs), population.cell_types)
    by_type = sparse.csr_array((identity_counts, own_types), shape=(n_obs, n_types))
    weights = sparse.hstack([by_type, sparse.csr_array(activity_counts)], format="csr")
    return Mixture(weights, profiles)


def _on_free_genes(
    population: Population, spare_factors: np.ndarray, n_genes: int | None, rng: np.random.Generator
) -> np.ndarray:
    n_programs, n_vars = spare_factors.shape
    if n_genes is None:
        n_genes = max(n_vars // _GENES_PER_MEMBER, 1)
    free = np.flatnonzero((population.factors == 1).all(axis=0))
    if len(free) < n_programs * n_genes:
        raise ValueError(
            f"The activity programs need {n_programs * n_genes} genes, but only {len(free)} are in no "
            "identity program. Lower `n_activity_genes` or `identity_gene_fraction`, or raise `n_vars`."
        )
    genes = rng.choice(free, (n_programs, n_genes), replace=False)
    rows = np.arange(n_programs)[:, None]
    factors = np.ones_like(spare_factors)
    factors[rows, genes] = spare_factors[rows, genes]
    return factors


def _draw_usage(n_obs: int, options: ActivityOptions, rng: np.random.Generator) -> np.ndarray:
    shape = (n_obs, options.n_programs)
    is_on = rng.random(shape) < options.cell_fraction
    usage = is_on * rng.uniform(_LEAST_USAGE, _MOST_USAGE, shape)
    # Several programs together must still leave a cell its identity.
    excess = usage.sum(axis=1, keepdims=True) / _MOST_USAGE
    return usage / np.maximum(excess, 1)

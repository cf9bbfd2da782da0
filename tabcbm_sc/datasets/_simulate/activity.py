"""Activity programs, which cells of any type use on top of their identity (Kotliar et al. 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .identity import Population, for_chunk

USAGE = (0.1, 0.7)


@dataclass(frozen=True)
class Activity:
    factors: np.ndarray  # programs × genes; exactly 1 outside the program
    usage: np.ndarray  # cells × programs; the share of a cell's counts, 0 where off


def add_activity(
    population: Population,
    spare_factors: np.ndarray,
    *,
    n_genes: int,
    cell_fraction: float,
    rng: np.random.Generator,
    chunk: int = 0,
) -> Activity:
    """Make a program of each row of `spare_factors`, on genes that no other program uses."""
    gene_rng, cell_rng = rng.spawn(2)
    n_programs = len(spare_factors)
    free = np.flatnonzero((population.factors == 1).all(axis=0))
    if len(free) < n_programs * n_genes:
        raise ValueError(
            f"The activity programs need {n_programs * n_genes} genes, but only {len(free)} are in no "
            "identity program. Lower `n_activity_genes` or `identity_gene_fraction`, or raise `n_vars`."
        )
    genes = gene_rng.choice(free, (n_programs, n_genes), replace=False)
    rows = np.arange(n_programs)[:, None]
    factors = np.ones_like(spare_factors)
    factors[rows, genes] = spare_factors[rows, genes]

    cell_rng, shape = for_chunk(cell_rng, chunk), (len(population.cell_types), n_programs)
    usage = (cell_rng.random(shape) < cell_fraction) * cell_rng.uniform(*USAGE, shape)
    # Several programs together must still leave a cell its identity.
    usage /= np.maximum(usage.sum(axis=1, keepdims=True) / USAGE[1], 1)
    return Activity(factors, usage)


def mixture(population: Population, activity: Activity) -> tuple[sparse.csr_array, np.ndarray]:
    """Return weights (cells × programs) and profiles, whose product is the expected counts."""
    profiles = population.gene_means * np.vstack([population.factors, activity.factors])
    profiles /= profiles.sum(axis=1, keepdims=True)

    n_obs, sizes = len(population.cell_types), population.library_sizes
    identity = sparse.csr_array(
        (sizes * (1 - activity.usage.sum(axis=1)), (np.arange(n_obs), population.cell_types)),
        shape=(n_obs, len(population.factors)),
    )
    weights = sparse.hstack([identity, sparse.csr_array(sizes[:, None] * activity.usage)], format="csr")
    return weights, profiles

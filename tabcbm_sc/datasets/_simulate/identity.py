"""Genes, cell types and library sizes under the Splat model (Zappia et al. 2017)."""

from dataclasses import dataclass

import numpy as np

# The Synth-scRNA values. Pairs are the location and scale of a log-normal.
MEAN_SHAPE, MEAN_RATE = 0.34, 7.68
OUTLIER_PROB, OUTLIER_FACTOR = 0.00286, (6.15, 0.49)
PROGRAM_FACTOR = (1.0, 1.0)
BCV_DF = 22.087


@dataclass(frozen=True)
class Population:
    """All that decides the counts of cells without an activity program."""

    gene_means: np.ndarray  # genes
    bcv_factors: np.ndarray  # genes
    factors: np.ndarray  # types × genes; exactly 1 outside the type's program
    cell_types: np.ndarray  # cells; rows of `factors`
    library_sizes: np.ndarray  # cells; expected total counts


def draw_identities(
    n_obs: int,
    n_vars: int,
    proportions: np.ndarray,
    *,
    gene_fraction: float,
    library_size: float,
    library_spread: float,
    rng: np.random.Generator,
    chunk: int = 0,
) -> Population:
    # Separate streams, so that more cells are more cells of the same tissue.
    gene_rng, type_rng, library_rng = rng.spawn(3)
    n_types = len(proportions)
    return Population(
        gene_means=_gene_means(n_vars, gene_rng),
        bcv_factors=np.sqrt(BCV_DF / gene_rng.chisquare(BCV_DF, n_vars)),
        factors=_identity_factors(n_types, n_vars, gene_fraction, gene_rng),
        cell_types=for_chunk(type_rng, chunk).choice(n_types, n_obs, p=proportions),
        library_sizes=for_chunk(library_rng, chunk).lognormal(np.log(library_size), library_spread, n_obs),
    )


def for_chunk(rng: np.random.Generator, chunk: int) -> np.random.Generator:
    """A stream of its own for each chunk of cells."""
    return rng.spawn(chunk)[-1] if chunk else rng


def draw_factors(n_programs: int, n_vars: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a fold change above 1 for every program and gene."""
    return np.exp(np.abs(rng.normal(*PROGRAM_FACTOR, (n_programs, n_vars))))


def _gene_means(n_vars: int, rng: np.random.Generator) -> np.ndarray:
    means = rng.gamma(MEAN_SHAPE, 1 / MEAN_RATE, n_vars)
    outliers = rng.random(n_vars) < OUTLIER_PROB
    means[outliers] = np.median(means) * rng.lognormal(*OUTLIER_FACTOR, outliers.sum())
    return means


def _identity_factors(n_types: int, n_vars: int, fraction: float, rng: np.random.Generator) -> np.ndarray:
    members = rng.random((n_types, n_vars)) < fraction
    # With few genes a type can draw none, which would leave its true mask empty.
    empty = np.flatnonzero(~members.any(axis=1))
    members[empty, rng.integers(n_vars, size=len(empty))] = True
    return np.where(members, draw_factors(n_types, n_vars, rng), 1.0)

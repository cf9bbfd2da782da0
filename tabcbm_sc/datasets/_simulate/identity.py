"""Genes, cell types and library sizes under the Splat model (Zappia et al. 2017)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class LogNormal(NamedTuple):
    location: float
    scale: float


# Splatter's parameters at the values of Synth-scRNA. Gene means are Gamma(shape, rate).
MEAN_SHAPE = 0.34
MEAN_RATE = 7.68
# A few genes take a multiple of the median mean instead.
OUTLIER_PROB = 0.00286
OUTLIER_FACTOR = LogNormal(6.15, 0.49)
# The fold change of a gene in a program.
PROGRAM_FACTOR = LogNormal(1.0, 1.0)
# Degrees of freedom of the genes' biological coefficients of variation (BCV).
BCV_DF = 22.087


@dataclass(frozen=True, kw_only=True)
class Tissue:
    """What is asked of a population."""

    n_obs: int
    n_vars: int
    proportions: np.ndarray  # of the types; they add up to 1
    gene_fraction: float  # the chance that a gene is in a given type's program
    library_size: LogNormal


@dataclass(frozen=True)
class Population:
    """All that decides the counts of cells without an activity program."""

    gene_means: np.ndarray  # genes
    bcv_factors: np.ndarray  # genes
    factors: np.ndarray  # types × genes; exactly 1 outside the type's program
    cell_types: np.ndarray  # cells; rows of `factors`
    library_sizes: np.ndarray  # cells; expected total counts


def draw_identities(tissue: Tissue, rng: np.random.Generator, chunk: int) -> Population:
    # Separate streams, so that more cells are more cells of the same tissue.
    gene_rng, type_rng, library_rng = rng.spawn(3)
    type_rng = for_chunk(type_rng, chunk)
    library_rng = for_chunk(library_rng, chunk)
    return Population(
        gene_means=_gene_means(tissue.n_vars, gene_rng),
        bcv_factors=np.sqrt(BCV_DF / gene_rng.chisquare(BCV_DF, tissue.n_vars)),
        factors=_identity_factors(tissue, gene_rng),
        cell_types=type_rng.choice(len(tissue.proportions), tissue.n_obs, p=tissue.proportions),
        library_sizes=library_rng.lognormal(*tissue.library_size, tissue.n_obs),
    )


def for_chunk(rng: np.random.Generator, chunk: int) -> np.random.Generator:
    """A stream of its own for each chunk of cells."""
    return rng.spawn(chunk)[-1] if chunk else rng


def draw_factors(n_programs: int, n_vars: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a fold change above 1 for every program and gene."""
    log_factors = rng.normal(*PROGRAM_FACTOR, (n_programs, n_vars))
    return np.exp(np.abs(log_factors))


def _gene_means(n_vars: int, rng: np.random.Generator) -> np.ndarray:
    means = rng.gamma(MEAN_SHAPE, 1 / MEAN_RATE, n_vars)
    outliers = rng.random(n_vars) < OUTLIER_PROB
    means[outliers] = np.median(means) * rng.lognormal(*OUTLIER_FACTOR, outliers.sum())
    return means


def _identity_factors(tissue: Tissue, rng: np.random.Generator) -> np.ndarray:
    n_types = len(tissue.proportions)
    members = rng.random((n_types, tissue.n_vars)) < tissue.gene_fraction
    # With few genes a type can draw none, which would leave its true mask empty.
    empty = np.flatnonzero(~members.any(axis=1))
    members[empty, rng.integers(tissue.n_vars, size=len(empty))] = True
    return np.where(members, draw_factors(n_types, tissue.n_vars, rng), 1.0)

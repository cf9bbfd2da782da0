"""Gamma-Poisson counts with Splatter's mean-variance trend (Zappia et al. 2017)."""

import numpy as np
from scipy import sparse

from ..._core.parallel import in_threads
from ..._core.rows import blocks

# The biological coefficient of variation (BCV) that high genes tend to, as in Synth-scRNA.
BCV_COMMON = 0.448
_BLOCK_ENTRIES = 2**18  # fits the cache; changing it changes the counts that a seed gives


def sample_counts(
    weights: sparse.csr_array,
    profiles: np.ndarray,
    bcv_factors: np.ndarray,
    *,
    bcv_common: float = BCV_COMMON,
    rng: np.random.Generator,
) -> sparse.csr_matrix:
    """Draw float32 counts, cells × genes, with mean ``weights @ profiles``."""
    weights = weights.astype(np.float32)
    profiles = profiles.astype(np.float32)
    bcv_factors = bcv_factors.astype(np.float32)
    block_size = max(_BLOCK_ENTRIES // profiles.shape[1], 1)
    row_blocks = blocks(weights.shape[0], block_size)

    def sample(rows: slice, block_rng: np.random.Generator) -> sparse.csr_matrix:
        return _sample_block(weights[rows] @ profiles, bcv_common, bcv_factors, block_rng)

    # A generator for each block, so that the number of threads does not matter.
    parts = in_threads(sample, row_blocks, rng.spawn(len(row_blocks)))
    return sparse.vstack(parts, format="csr")


def _sample_block(
    mean: np.ndarray, bcv_common: float, bcv_factors: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Draw from Poisson(Gamma(mean / s, s)), with s = mean × BCV² and BCV = (common + 1 / √mean) × factor.

    That is also the sum of Poisson(mean / s × log(1 + s)) bursts, each log-series with p = s / (1 + s)
    (Quenouille 1949). In that form a zero, which most entries are, costs only the wait for a first burst
    that comes too late.
    """
    scale = np.square((bcv_common * np.sqrt(mean) + 1) * bcv_factors)
    time_left = mean / scale * np.log(1 + scale)  # bursts come at the rate 1
    time_left -= rng.standard_exponential(mean.shape, dtype=np.float32)
    hits = np.flatnonzero(time_left > 0)

    n_bursts = 1 + rng.poisson(time_left.ravel()[hits])
    odds = scale.ravel()[hits].astype(np.float64)
    bursts = rng.logseries(np.repeat(odds / (1 + odds), n_bursts))
    first_bursts = np.cumsum(n_bursts) - n_bursts
    counts = np.add.reduceat(bursts, first_bursts).astype(np.float32)

    n_rows, n_vars = mean.shape
    row_starts = np.arange(n_rows + 1) * n_vars
    indptr = np.searchsorted(hits, row_starts)
    return sparse.csr_matrix((counts, hits % n_vars, indptr), shape=mean.shape)

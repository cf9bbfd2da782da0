"""Gamma-Poisson counts with Splatter's mean-variance trend."""

import numpy as np
from scipy import sparse

from ..._core.parallel import in_threads

BCV_COMMON = 0.448
_CHUNK_ENTRIES = 2**18  # fits the cache; changing it changes the counts that a seed gives


def sample_counts(
    weights: sparse.csr_array,
    profiles: np.ndarray,
    bcv_factors: np.ndarray,
    *,
    bcv_common: float = BCV_COMMON,
    rng: np.random.Generator,
) -> sparse.csr_matrix:
    """Draw float32 counts, cells × genes, with mean ``weights @ profiles``."""
    weights, profiles, bcv_factors = (x.astype(np.float32) for x in (weights, profiles, bcv_factors))
    step = max(1, _CHUNK_ENTRIES // profiles.shape[1])
    starts = range(0, weights.shape[0], step)

    def sample(start: int, chunk_rng: np.random.Generator) -> sparse.csr_matrix:
        return _sample_chunk(weights[start : start + step] @ profiles, bcv_common, bcv_factors, chunk_rng)

    # A generator for each chunk, so that the number of threads does not matter.
    return sparse.vstack(in_threads(sample, starts, rng.spawn(len(starts))), format="csr")


def _sample_chunk(
    mean: np.ndarray, bcv_common: float, bcv_factors: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    # Poisson(Gamma(mean / scale, scale)) is also the sum of a Poisson number of log-series bursts.
    # In that form a zero, which most entries are, costs only the wait for a burst that comes too late.
    scale = np.square((bcv_common * np.sqrt(mean) + 1) * bcv_factors)  # mean × BCV²
    time_left = mean / scale * np.log(1 + scale) - rng.standard_exponential(mean.shape, dtype=np.float32)
    hits = np.flatnonzero(time_left > 0)

    n_bursts = 1 + rng.poisson(time_left.ravel()[hits])
    odds = scale.ravel()[hits].astype(np.float64)
    bursts = rng.logseries(np.repeat(odds / (1 + odds), n_bursts))
    counts = np.add.reduceat(bursts, np.cumsum(n_bursts) - n_bursts).astype(np.float32)

    n_rows, n_vars = mean.shape
    indptr = np.searchsorted(hits, np.arange(n_rows + 1) * n_vars)
    return sparse.csr_matrix((counts, hits % n_vars, indptr), shape=mean.shape)

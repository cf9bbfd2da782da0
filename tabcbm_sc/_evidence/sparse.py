"""Factorise rows of unit variance as usage × loadings, with sparse loadings."""

from collections.abc import Callable

import numpy as np

from .._core.linear import inverse_gram

_REGRESSION_ROUNDS = 10  # the result is only a start, so it need not converge
# A program without a significant feature keeps those that reach this share of its best.
_SHARE_OF_BEST = 0.7
# As a share of the diagonal, so that two factors that have become one can still be solved for.
_RIDGE = 1e-4


def sparse_z(
    rows: np.ndarray,
    loadings: np.ndarray,
    significant: float,
    adjusted: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """Regress in turn on loadings and on usage, dropping loadings that are not significant; return their z.

    The rows have unit variance, so a loading's variance is on the diagonal of (usageᵀ usage)⁻¹.
    """
    for _ in range(_REGRESSION_ROUNDS):
        usage = rows @ usage_weights(loadings)
        covariance = inverse_gram(usage, _RIDGE)
        loadings = adjusted(rows.T @ (usage @ covariance))
        z = loadings / np.sqrt(np.diag(covariance))
        size = np.abs(z)
        bar = np.minimum(significant, _SHARE_OF_BEST * size.max(axis=0))
        loadings = loadings * (size >= bar)
    return z


def usage_weights(loadings: np.ndarray) -> np.ndarray:
    """Features × programs: what a row is multiplied by to give its usage, by least squares."""
    return loadings @ inverse_gram(loadings, _RIDGE)

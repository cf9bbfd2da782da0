"""Factorise class contrasts as usage × loadings, with sparse loadings."""

import numpy as np

from ..._core.linear import leading_directions, varimax
from .contrasts import Contrasts
from .programs import SIGNIFICANT, towards_heavier_tail

_REGRESSION_ROUNDS = 10  # the result is only a start, so it need not converge
# A program without a significant feature keeps those that reach this share of its best.
_SHARE_OF_BEST = 0.7
# As a share of the diagonal, so that two factors that have become one can still be solved for.
_RIDGE = 1e-4
# With such a cosine between two programs' usages, the data hardly say which gene is whose.
_USED_ALIKE = 0.85
_TINY = 1e-12


def factorise(contrasts: Contrasts, k: int) -> np.ndarray:
    """Return the z-scores of at most k programs, strongest first, each pointing to its heavier tail."""
    return sparsified(contrasts, varimax(leading_directions(contrasts.shrunk_effects, k)))


def sparsified(contrasts: Contrasts, loadings: np.ndarray) -> np.ndarray:
    """Regress in turn on loadings and on usage, dropping loadings that are not significant; return their z.

    The contrasts have unit variance, so a loading's variance is on the diagonal of (usageᵀ usage)⁻¹.
    """
    for _ in range(_REGRESSION_ROUNDS):
        usage = usage_of(contrasts, loadings)
        covariance = _inverse_gram(usage)
        loadings = contrasts.z.T @ (usage @ covariance)
        z = loadings / np.sqrt(np.diag(covariance))
        size = np.abs(z)
        bar = np.minimum(SIGNIFICANT, _SHARE_OF_BEST * size.max(axis=0))
        loadings = loadings * (size >= bar)
    strength = (z**2 - SIGNIFICANT**2).clip(0).sum(axis=0)
    return towards_heavier_tail(z)[:, np.argsort(-strength, kind="stable")]


def are_used_alike(contrasts: Contrasts, z: np.ndarray) -> bool:
    """Whether two programs go together in nearly all contrasts, so that their split is arbitrary."""
    usage = usage_of(contrasts, z * (np.abs(z) > SIGNIFICANT))
    usage /= np.linalg.norm(usage, axis=0) + 1e-9
    cosines = np.triu(usage.T @ usage, 1)
    return bool(cosines.max() > _USED_ALIKE)


def usage_of(contrasts: Contrasts, loadings: np.ndarray) -> np.ndarray:
    """Contrasts × programs, by least squares."""
    return contrasts.z @ loadings @ _inverse_gram(loadings)


def _inverse_gram(columns: np.ndarray) -> np.ndarray:
    gram = columns.T @ columns
    return np.linalg.inv(gram + np.diag(_RIDGE * np.diag(gram) + _TINY))

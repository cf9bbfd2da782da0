"""Noise for the gates that is correlated like the features, by a Gaussian copula (Lee et al. 2021)."""

import numpy as np
from scipy.special import logit, ndtr

# The share of each gate's noise that is its own. It makes a singular correlation matrix usable.
_INDEPENDENT = 0.02
# Further out, the normal distribution function rounds to 1 in single precision.
_LARGEST_NORMAL = 5


def copula_noise(x: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draw logit u for each feature of ``x`` (rows × features); return draws × features.

    A Gaussian mix of the standardised rows has the features' Pearson matrix as its covariance, so
    that matrix is never formed and features may outnumber rows.
    """
    centred = x - x.mean(axis=0)
    varies = np.ptp(x, axis=0) > 0
    norms = np.where(varies, np.linalg.norm(centred, axis=0), 1)
    correlated = rng.standard_normal((n_draws, len(x)), np.float32) @ centred / norms
    independent = rng.standard_normal(correlated.shape, np.float32)
    shared = np.where(varies, 1 - _INDEPENDENT, 0).astype(np.float32)
    normal = np.sqrt(shared) * correlated + np.sqrt(1 - shared) * independent
    uniform = ndtr(normal.clip(-_LARGEST_NORMAL, _LARGEST_NORMAL))
    return logit(uniform).astype(np.float32)

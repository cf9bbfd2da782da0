"""Relaxed Bernoulli gates, correlated like the features through a Gaussian copula."""

from typing import Any

import numpy as np
from scipy.special import logit, ndtr

from .backend import ops

# The share of each gate's noise that is its own. It makes a singular correlation matrix usable.
_INDEPENDENT = 0.02


def relaxed_gates(logits: Any, noise: Any) -> Any:
    """θ = σ(logit π + logit u). With u uniform, θ exceeds one half with probability π."""
    return ops.sigmoid(logits + noise)


def copula_noise(x: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draw logit u for each feature of ``x`` (rows × features); return draws × features.

    A Gaussian mix of the standardised rows has the features' Pearson matrix as its covariance, so
    that matrix is never formed and features may outnumber rows.
    """
    centred = x - x.mean(axis=0)
    varies = np.ptp(x, axis=0) > 0
    norm = np.where(varies, np.linalg.norm(centred, axis=0), 1)
    shared = np.where(varies, 1 - _INDEPENDENT, 0).astype(np.float32)
    mixed = rng.standard_normal((n_draws, len(x)), np.float32) @ centred / norm
    normal = np.sqrt(shared) * mixed + np.sqrt(1 - shared) * rng.standard_normal(mixed.shape, np.float32)
    return logit(ndtr(normal.clip(-5, 5))).astype(np.float32)

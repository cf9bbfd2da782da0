"""False discovery rates."""

import numpy as np
from scipy.special import ndtr

# A feature's weight is its chance of reaching this z with a usual effect, and a little for larger effects.
_PASSING_Z = 3.0
_LEAST_WEIGHT = 0.02
# Features that pass this rate show which way a comparison's features mostly go.
_TELLING_RATE = 0.1


def adjusted(p: np.ndarray) -> np.ndarray:
    """The least false discovery rate at which each p-value passes (Benjamini and Hochberg 1995).

    SciPy's version refuses the values above 1 that weights give.
    """
    order = np.argsort(-p)
    ranks = np.arange(len(p), 0, -1)
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / ranks)
    return q.clip(max=1)


def q_values(p: np.ndarray, rises: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Adjust two-sided p-values, with weights (Genovese et al. 2006) that no feature sets for itself.

    A feature weighs more if it is measured well, and if it goes the way that the others' discoveries go.
    """
    by_power = ndtr(reach - _PASSING_Z) + _LEAST_WEIGHT
    weighted = p * by_power.mean() / by_power
    found = adjusted(weighted) <= _TELLING_RATE
    n_alike = np.where(rises, found[rises].sum(), found[~rises].sum()) - found
    n_others = found.sum() - found
    by_direction = 2 * (n_alike + 1) / (n_others + 2)  # Laplace's rule
    return np.maximum(adjusted(weighted / by_direction), p)

"""False discovery rates."""

import numpy as np
from scipy.special import ndtr

from .._core.rows import ranks_from_top

# A feature's weight is its chance of reaching this z with a usual effect, and a little for larger effects.
_PASSING_Z = 3.0
_LEAST_WEIGHT = 0.02
# Features that pass this rate show where a comparison's discoveries lie. The prior counts as some more,
# so that no kind of feature loses all its weight.
_TELLING_RATE = 0.1
_PRIOR_TO_FOUND = 0.5
_LEAST_PRIOR_DISCOVERIES = 4
# Features are alike if they rank between the same two of these, by how well they are measured.
_TIERS = (300, 1000, 3000)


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

    A feature weighs more if it is measured well, and if the other discoveries are features like it: as well
    measured, and going the same way (as in Ignatiadis et al. 2016).
    """
    by_power = ndtr(reach - _PASSING_Z) + _LEAST_WEIGHT
    weighted = p * by_power.mean() / by_power
    found = adjusted(weighted) <= _TELLING_RATE

    tiers = np.searchsorted(_TIERS, ranks_from_top(reach), "right")
    kinds = 2 * tiers + rises
    prior_shares = np.bincount(tiers, by_power)[tiers] / by_power.sum() / 2
    n_alike = np.bincount(kinds, found)[kinds] - found
    n_others = found.sum() - found
    n_prior = np.maximum(_PRIOR_TO_FOUND * n_others, _LEAST_PRIOR_DISCOVERIES)
    shares = (n_alike + n_prior * prior_shares) / (n_others + n_prior)
    return np.maximum(adjusted(weighted * prior_shares / shares), p)

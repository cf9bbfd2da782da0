"""Shrink each feature's variance between samples towards that of features like it (Smyth 2004)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln, fdtri, stdtr

from .._core.linear import median_trend
from .effects import Effects

# The degrees of freedom that the prior may be worth. The likelihood chooses.
_PRIOR_FREEDOMS = np.geomspace(1, 200, 16)
_FEATURES_FOR_A_FREEDOM = 20  # a prior from a few unlike features, such as a panel has, is worth little
# Only in the best measured features can donors be seen to differ by more than their cells do.
_TELLING_FEATURES = 500
_FEATURES_A_BIN = 200  # of the variances' trend
_TINY = 1e-6


@dataclass(frozen=True)
class Moderated:
    effects: Effects
    prior_variance: np.ndarray
    prior_freedom: float

    @classmethod
    def of(cls, effects: Effects) -> "Moderated":
        variances = (effects.residuals**2).sum(axis=0) / effects.freedom + _TINY
        medians = median_trend(variances, effects.reach, _FEATURES_A_BIN)
        telling = effects.best_measured(_TELLING_FEATURES)
        allowed = _PRIOR_FREEDOMS.clip(max=len(variances) / _FEATURES_FOR_A_FREEDOM)
        freedom = _likeliest_freedom((variances / medians)[telling], effects.freedom, allowed)
        return cls(effects, medians / fdtri(effects.freedom, freedom, 0.5), freedom)

    @property
    def freedom(self) -> float:
        return self.prior_freedom + self.effects.freedom

    @property
    def p(self) -> np.ndarray:
        """Two-sided."""
        return 2 * stdtr(self.freedom, -np.sqrt(self.t_squared(self.effects.z, slice(None))))

    def t_squared(self, z: np.ndarray, features: np.ndarray | slice) -> np.ndarray:
        """If the term took z² of these features' squares. No variance is below that of sampling the cells."""
        explained = z * z
        variances = (self._squares[features].astype(z.dtype) - explained) / float(self.freedom)
        least = self.effects.least_variance[features].astype(z.dtype) + _TINY
        return explained / np.maximum(variances, least)

    @cached_property
    def _squares(self) -> np.ndarray:
        """Each feature's: the prior's, the residuals' and the term's."""
        effects = self.effects
        return self.prior_freedom * self.prior_variance + (effects.residuals**2).sum(axis=0) + effects.z**2


def _likeliest_freedom(ratios: np.ndarray, freedom: int, priors: np.ndarray) -> float:
    """Variances over their median follow a scaled F(freedom, prior). A few wild genes make the prior weak."""
    scales = fdtri(freedom, priors, 0.5) * freedom / priors
    odds = np.outer(ratios, scales)
    log_densities = freedom / 2 * np.log(odds) - (freedom + priors) / 2 * np.log1p(odds)
    log_likelihoods = log_densities.mean(axis=0) - betaln(freedom / 2, priors / 2)
    return float(priors[log_likelihoods.argmax()])

"""Regress every feature on one small design at once. Arrays with two axes are units × features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from .._core.codes import indicator

# A fit has converged when its last step lowered no deviance by more than this.
_TOLERANCE = 1e-2
_MOST_STEPS = 12  # a gene that one side lacks never converges, but its deviance has long stopped changing
_RIDGE = 1e-6  # for a column that only units without a count have
_TINY = 1e-8


@dataclass(frozen=True)
class Regressors:
    """A level for each block, and dense columns. Blocks are centred away, so hundreds cost little."""

    blocks: np.ndarray
    columns: np.ndarray  # units × columns

    @cached_property
    def members(self) -> sparse.csr_array:
        return indicator(self.blocks)

    @property
    def residual_freedom(self) -> int:
        return len(self.blocks) - self.members.shape[0] - self.columns.shape[1]

    def block_means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each unit, the weighted mean of its block."""
        return ((self.members @ (weights * values)) / (self.members @ weights + _TINY))[self.blocks]

    def fitted(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """By weighted least squares, with each feature's own weights."""
        means = self.block_means(values, weights)
        if not self.columns.shape[1]:
            return means
        columns = self.columns.T[..., None].astype(np.float32)
        centred = np.stack([column - self.block_means(column, weights) for column in columns])
        weighted = centred * weights
        gram = np.einsum("iuf,juf->fij", weighted, centred) + _RIDGE * np.eye(len(columns), dtype=np.float32)
        products = np.einsum("iuf,uf->fi", weighted, values)
        slopes = (
            products / gram[:, 0] if len(columns) == 1 else np.linalg.solve(gram, products[..., None])[..., 0]
        )
        return means + np.einsum("iuf,fi->uf", centred, slopes)


def count_weights(means: np.ndarray, overdispersion: float) -> np.ndarray:
    """One over the variance of a log count, where the count's is μ + α μ²."""
    return means / (1 + overdispersion * means)


def count_means(
    y: np.ndarray, start: np.ndarray, regressors: Regressors, overdispersion: float
) -> np.ndarray:
    """Fit a negative binomial model with a log link by Fisher scoring, from means that the model can give."""
    means = start.clip(_TINY)
    moving = np.arange(y.shape[1])
    for _ in range(_MOST_STEPS):
        current = means[:, moving]
        weights = count_weights(current, overdispersion)
        step = regressors.fitted(y[:, moving] / current - 1, weights)
        # A step of s asks for a mean 1 + s times as high, which exp(s) would overshoot.
        longest = step.max(axis=0).clip(_TINY)
        means[:, moving] = (current * np.exp(step * (np.log1p(longest) / longest))).clip(_TINY)
        moving = moving[(weights * step**2).sum(axis=0) > _TOLERANCE]
        if not len(moving):
            break
    return means


def deviance_residuals(y: np.ndarray, means: np.ndarray, overdispersion: float) -> np.ndarray:
    """The signed root of 2 [y log(y / μ) − (y + 1 / α) log((1 + α y) / (1 + α μ))]."""
    y = y.astype(float)  # the two terms nearly cancel
    ratios = overdispersion * (y - means) / (1 + overdispersion * means)
    deviances = 2 * (xlogy(y, y / means) - (y + 1 / overdispersion) * np.log1p(ratios))
    return np.sign(y - means) * np.sqrt(deviances.clip(0))

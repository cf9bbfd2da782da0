"""Features = usage × loadings, with sparse loadings and usage above 0: each is estimated from the other."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.codes import centred_within
from ..._core.linear import inverse_gram
from ..._core.rows import ranks_from_top
from ..discover.programs import LEADING_FEATURES, LEAST_FEATURES, SIGNIFICANT
from .trials import beyond_dilution
from .usage import beyond_noise, levelled

# In a panel every feature may be significant, so a member must also reach this share of the leading ones.
_SHARE_OF_LEADERS = 0.2
_SHARE_IN_A_TABLE = 0.5  # whose columns are few, and measured alike
# Added to the variance that a feature has left. A rare gene's is far larger in the cells that have it.
_LEAST_NOISE = 0.5
_LOADING_RIDGE = 0.2  # like programs then share their features, and do not trade them back and forth
_SHARE_OF_OPPOSITION = 0.75  # of the negative products between usages, that a regression allows for
# In few cells, or beside a like trial, no z is large. It is raised to this, and the test decides.
_LEAST_BEST_Z = 5
_TINY = 1e-6
_RIDGE = 0.01  # as a share of the diagonal, so that two trials of one program can still be solved for


class Factors(NamedTuple):
    loadings: np.ndarray  # features × programs, 0 outside each program
    noise: np.ndarray  # features × 1: the variance that the programs leave

    @property
    def k(self) -> int:
        return self.loadings.shape[1]

    @property
    def weights(self) -> np.ndarray:
        """A row's product with these is its usage, by weighted least squares."""
        deviations = np.sqrt(self.noise)
        whitened = self.loadings / deviations
        return whitened @ inverse_gram(whitened, _RIDGE) / deviations


class Regression(NamedTuple):
    """Of every feature on all programs at once. Arrays are features × programs."""

    loadings: np.ndarray
    z: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class Rows:
    """The training rows of the variable features."""

    values: np.ndarray  # centred in each stratum, and multiplied by the row's weight
    weights: np.ndarray  # rows × 1
    strata: np.ndarray
    depth: np.ndarray
    levels: np.ndarray | None  # each gene's mean before it was centred; None in a table

    @cached_property
    def squares(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.values, self.values)

    def usage(self, factors: Factors) -> np.ndarray:
        return levelled(self.values @ factors.weights / self.weights, self.strata)

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        return (centred_within(columns, self.strata) * self.weights).astype(np.float32)

    def regressors(self, usage: np.ndarray) -> np.ndarray:
        """Each program's usage, net of depth."""
        used = self.weighted(usage if self.levels is None else beyond_noise(usage))
        depth = self.weighted(self.depth)
        return used - depth @ np.linalg.lstsq(depth, used)[0]

    def regressed_on(self, usage: np.ndarray) -> Regression:
        regressors = self.regressors(usage)
        return regression(self.values.T @ regressors, self.squares, regressors)


def regression(products: np.ndarray, squares: np.ndarray, regressors: np.ndarray) -> Regression:
    """From each feature's products with the regressors, and its sum of squares."""
    covariance = _wary_inverse_gram(regressors)
    loadings = products @ covariance
    left = squares - (loadings * products).sum(axis=1)
    noise = left.clip(0)[:, None] / len(regressors) + _LEAST_NOISE
    z = loadings / np.sqrt(np.diag(covariance) * noise)
    best = np.abs(z).max(axis=0)
    return Regression(loadings, z * (_LEAST_BEST_Z / best.clip(_TINY, _LEAST_BEST_Z)), noise)


def _wary_inverse_gram(regressors: np.ndarray) -> np.ndarray:
    """Types' usages add up to a constant.

    A plain regression would put a type's markers down to the others' absence, and its program would drift.
    """
    lengths = np.linalg.norm(regressors, axis=0) + _TINY
    scale = np.outer(lengths, lengths)
    cosines = regressors.T @ regressors / scale
    eigenvalues, axes = np.linalg.eigh(np.maximum(cosines, _SHARE_OF_OPPOSITION * cosines))
    return axes / (eigenvalues.clip(0) + _LOADING_RIDGE) @ axes.T / scale


def evidence_of(z: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """A table has no levels, and its programs may lower features too."""
    return np.abs(z) if levels is None else z * (beyond_dilution(z, levels) > 0)


def members_of(z: np.ndarray, levels: np.ndarray | None, bar: float = SIGNIFICANT) -> np.ndarray:
    evidence = evidence_of(z, levels)
    ranks = ranks_from_top(evidence)
    of_leaders = np.where(ranks < LEAST_FEATURES, evidence, np.inf).min(axis=0)
    share = _SHARE_IN_A_TABLE if levels is None else _SHARE_OF_LEADERS
    return (ranks < LEADING_FEATURES) & (evidence > np.maximum(bar, share * of_leaders))

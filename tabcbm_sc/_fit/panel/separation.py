"""Measure how far genes part the classes, and add genes one by one to part them further.

Two classes at a Mahalanobis distance d are confused in the share Φ(−d/2) of their cells. The *error* of some
genes is the sum of these shares over the pairs of classes in each stratum, weighted by √(nᵢnⱼ).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import pdist, squareform
from scipy.special import ndtr

from ..._core.codes import centred_within, compact, means_by

# Added to each standardised gene's variance, so that no gene is valued for cancelling another's noise.
_RIDGE = 0.2
# Counts have heavier tails than a Gaussian, so classes overlap as if they were this much closer.
_OVERLAP = 1.3
# A class of so many rows gets half of its mean from what its concepts predict, which has far less noise.
_ROWS_FOR_HALF_TRUST = 100
_MOST_PAIRS = 2000  # the closest ones; a step costs pairs × genes
_TELLING_SHARE = 1e-3  # of the worst pair's error. A pair with less cannot decide a step.


class _Moments(NamedTuple):
    differences: np.ndarray  # pairs × genes
    residuals: np.ndarray  # rows × genes, whose Gram matrix is the covariance inside classes


@dataclass(frozen=True)
class Separation:
    """Of the classes of some rows."""

    classes: np.ndarray
    averaging: np.ndarray  # classes × rows: it gives the class means
    first: np.ndarray  # the classes of each pair, as is the second
    second: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, strata: np.ndarray, activity: np.ndarray) -> "Separation":
        """``activity`` is rows × the concepts of a model that reads all genes."""
        classes = compact(strata, codes)
        centred = activity - activity.mean(axis=0)
        centres, sizes = means_by(centred, classes)
        own = (np.arange(len(sizes))[:, None] == classes) / sizes[:, None]
        predicted = centres @ np.linalg.pinv(centred) + 1 / len(classes)
        trust = (sizes / (sizes + _ROWS_FOR_HALF_TRUST))[:, None]

        stratum_of = np.zeros(len(sizes), np.intp)
        stratum_of[classes] = strata
        first, second = np.nonzero(np.triu(stratum_of[:, None] == stratum_of, 1))
        closest = np.argsort(squareform(pdist(centres))[first, second], kind="stable")[:_MOST_PAIRS]
        averaging = (trust * own + (1 - trust) * predicted).astype(np.float32)
        return cls(classes, averaging, first[closest], second[closest])

    def error(self, x: np.ndarray) -> float:
        """Of all genes of the standardised rows × genes, as a share of the cells."""
        differences, residuals = self._moments(x)
        factor = cholesky(residuals.T @ residuals + _RIDGE * np.eye(x.shape[1]), lower=True)
        squares = np.square(solve_triangular(factor, differences.T, lower=True)).sum(axis=0)
        return float(self._weights @ _confused(squares))

    def forward(self, x: np.ndarray, given: np.ndarray, n_more: int) -> np.ndarray:
        """The next genes after the ``given`` ones, each lowering the error most. Ties go to the earlier gene.

        Each step adds a row to a Cholesky factor, and takes the chosen gene's part out of all others.
        """
        differences, residuals = self._moments(x)
        sizes = np.bincount(self.classes)
        by_chance = (1 / sizes[self.first] + 1 / sizes[self.second]).astype(np.float32)[:, None]
        variances = np.square(residuals).sum(axis=0) + _RIDGE
        weights = self._weights
        n_steps = min(len(given) + n_more, x.shape[1])
        factor = np.zeros((n_steps, x.shape[1]), np.float32)
        squares = np.zeros(len(weights), np.float32)
        chosen = list(given)
        for step in range(n_steps):
            gains = (np.square(differences) / variances - by_chance).clip(0)
            if step == len(chosen):
                by_pair = weights * _confused(squares)
                telling = by_pair >= _TELLING_SHARE * by_pair.max(initial=0)
                errors = weights[telling] @ _confused(squares[telling, None] + gains[telling])
                errors[chosen] = np.inf
                chosen.append(errors.argmin())
            gene = chosen[step]
            squares += gains[:, gene]
            deviation = np.sqrt(variances[gene])
            factor[step] = (residuals[:, gene] @ residuals - factor[:step, gene] @ factor[:step]) / deviation
            differences -= np.outer(differences[:, gene] / deviation, factor[step])
            variances = (variances - np.square(factor[step])).clip(_RIDGE)
        return np.array(chosen[len(given) :], np.intp)

    @property
    def _weights(self) -> np.ndarray:
        shares = np.bincount(self.classes) / len(self.classes)
        return np.sqrt(shares[self.first] * shares[self.second])

    def _moments(self, x: np.ndarray) -> _Moments:
        means = self.averaging @ x
        residuals = centred_within(x, self.classes) * len(x) ** -0.5
        return _Moments(means[self.first] - means[self.second], residuals)


def _confused(squared_distances: np.ndarray) -> np.ndarray:
    return ndtr(-np.sqrt(squared_distances) / (2 * _OVERLAP))

"""Find programs without a label, as features = usage × loadings with sparse loadings and usage above 0.

A program starts as features that correlate in what earlier programs leave unexplained, and stays only if it
is coherent in rows that the search has not seen.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.codes import centred_within
from ..._core.features import Features
from ..._core.linear import inverse_gram, leading_directions, varimax
from ..._core.rows import ranks_from_top
from ..._evidence.coherence import HeldOut, depth_terms
from ..discover.programs import LEADING_FEATURES, LEAST_FEATURES, SIGNIFICANT, Programs, towards_heavier_tail
from ..problem import Problem
from .usage import levelled
from .variable import variable_features

# The programs that are tried at first, and then in what is left, where rare types show.
_FIRST_TRIALS = 40
_LATER_TRIALS = 12
_MOST_SEARCHES = 8
# Each round estimates usage and loadings in turn. Trials are tested after so many, and again after as many.
_ROUNDS_BEFORE_A_TEST = 2
_TESTS = 2
# Usage below this is the noise of cells that lack the program, which in a rare one would outweigh the rest.
_LEAST_USAGE = 0.15
# A program is sparse only if it has at most one in so many of the features.
_FEATURES_FOR_A_MEMBER = 4
_RIDGE = 0.01  # as a share of the diagonal, so that two trials of one program can still be solved for
# Added to a feature's unexplained variance, or genes that are hardly ever seen would count most.
_LEAST_NOISE = 0.1


class Found(NamedTuple):
    programs: Programs
    usage: np.ndarray  # all of the problem's rows × programs, each net of the others

    def take(self, which: np.ndarray) -> "Found":
        return Found(self.programs.take(which), self.usage[:, which])


class _Factors(NamedTuple):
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


class _Regression(NamedTuple):
    """Of every feature on all programs at once. Arrays are features × programs."""

    loadings: np.ndarray
    z: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class _Rows:
    """The training rows of the variable features."""

    values: np.ndarray  # centred in each stratum, and multiplied by the row's weight
    weights: np.ndarray  # rows × 1
    strata: np.ndarray
    depth: np.ndarray
    are_signed: bool  # whether a program may lower features, as a table's may

    @cached_property
    def gram(self) -> np.ndarray:
        return self.values.T @ self.values

    def usage(self, factors: _Factors) -> np.ndarray:
        return levelled(self.values @ factors.weights / self.weights, self.strata)

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        return (centred_within(columns, self.strata) * self.weights).astype(np.float32)

    def regressors(self, usage: np.ndarray) -> np.ndarray:
        """Each program's usage, net of depth."""
        used = self.weighted((usage - _LEAST_USAGE).clip(0))
        depth = self.weighted(self.depth)
        return used - depth @ np.linalg.lstsq(depth, used)[0]


def search(problem: Problem) -> Found:
    """The programs come in the order of the variance that they explain."""
    columns = variable_features(problem.features, problem.preprocessing, problem.spread)
    values = problem.features.dense(columns)
    rows = _training_rows(problem, values)
    held = problem.held_out._replace(features=Features.plain(values[problem.validation]))
    factors = _factors(rows, held)
    if not factors.k:
        return Found(Programs.blank(problem.features.n_features, 0), np.zeros((len(values), 0), np.float32))

    usage = levelled(values @ factors.weights, problem.design.stratum_codes)
    regressors = rows.regressors(usage[problem.training])
    features = problem.features.take(problem.training)
    # Centring the regressors in the strata does the same for all features, without forming those.
    products = features.sums(centred_within(regressors * rows.weights, rows.strata).T).T
    squares = features.squares.astype(np.float32)
    squares[columns] = np.diag(rows.gram)
    z = _regression(products, squares, regressors).z
    explained = (regressors**2).sum(axis=0) * (factors.loadings**2).sum(axis=0)
    order = np.argsort(-explained, kind="stable")
    return Found(Programs(z, _evidence(z, rows.are_signed)).take(order), usage[:, order])


def _training_rows(problem: Problem, values: np.ndarray) -> _Rows:
    features = problem.features.take(problem.training)
    strata = problem.design.stratum_codes[problem.training]
    weights = np.sqrt(features.row_weights, dtype=np.float32)[:, None]
    centred = centred_within(values[problem.training], strata)
    centred *= weights
    is_table = problem.table is not None
    return _Rows(centred, weights, strata, depth_terms(features, is_table=is_table), are_signed=is_table)


def _factors(rows: _Rows, held: HeldOut) -> _Factors:
    n_features = rows.values.shape[1]
    factors = _Factors(np.zeros((n_features, 0), np.float32), np.ones((n_features, 1), np.float32))
    for n_trials in [_FIRST_TRIALS] + [_LATER_TRIALS] * (_MOST_SEARCHES - 1):
        n_before = factors.k
        factors = factors._replace(loadings=np.hstack([factors.loadings, _trials(rows, factors, n_trials)]))
        for _ in range(_TESTS):
            factors = _coherent(_refined(factors, rows), held)
        if factors.k - n_before < _LATER_TRIALS / 4:
            break
    return factors


def _trials(rows: _Rows, factors: _Factors, k: int) -> np.ndarray:
    """Features × at most k: sparse directions of what the factors leave.

    Correlations within reach of chance are shrunk to zero first (Deshpande and Montanari 2016). A program of
    few genes in few cells then stands out, though it is lost among the principal components.
    """
    n_rows = len(rows.values)
    explaining = rows.depth[:, :0]
    if factors.k:
        usage = rows.usage(factors)
        explaining = np.hstack([rows.depth, usage, usage.clip(0)])
    explained = rows.values.T @ np.linalg.qr(rows.weighted(explaining)).Q
    correlations = rows.gram - explained @ explained.T
    deviations = np.sqrt(np.diag(correlations) + _LEAST_NOISE * n_rows)
    correlations /= deviations
    correlations /= deviations[:, None]
    np.fill_diagonal(correlations, 0)
    chance = SIGNIFICANT / n_rows**0.5
    correlations -= correlations.clip(-chance, chance)

    directions = leading_directions(correlations, k)
    directions = directions[:, ((correlations @ directions) * directions).sum(axis=0) > 0]
    if not directions.size:
        return directions
    loadings = towards_heavier_tail(varimax(directions)).astype(np.float32)
    return loadings * _leading(_evidence(loadings, rows.are_signed), bar=0)


def _refined(factors: _Factors, rows: _Rows) -> _Factors:
    for _ in range(_ROUNDS_BEFORE_A_TEST):
        if not factors.k:
            break
        regressors = rows.regressors(rows.usage(factors))
        loadings, z, noise = _regression(rows.values.T @ regressors, np.diag(rows.gram), regressors)
        factors = _Factors(loadings * _leading(_evidence(z, rows.are_signed), SIGNIFICANT), noise)
    return factors


def _coherent(factors: _Factors, held: HeldOut) -> _Factors:
    kept = held.coherent(factors.loadings, np.abs(factors.loadings))
    return factors._replace(loadings=factors.loadings[:, kept])


def _regression(products: np.ndarray, squares: np.ndarray, regressors: np.ndarray) -> _Regression:
    """From each feature's products with the regressors, and its sum of squares."""
    covariance = inverse_gram(regressors, _RIDGE)
    loadings = products @ covariance
    left = squares - (loadings * products).sum(axis=1)
    noise = left.clip(0)[:, None] / len(regressors) + _LEAST_NOISE
    return _Regression(loadings, loadings / np.sqrt(np.diag(covariance) * noise), noise)


def _evidence(z: np.ndarray, are_signed: bool) -> np.ndarray:
    return np.abs(z) if are_signed else z.clip(0)


def _leading(evidence: np.ndarray, bar: float) -> np.ndarray:
    return (ranks_from_top(evidence) < most_members(len(evidence), LEADING_FEATURES)) & (evidence > bar)


def most_members(n_features: int, most: int) -> int:
    """How many features a free program may have."""
    return max(min(n_features // _FEATURES_FOR_A_MEMBER, most), LEAST_FEATURES)

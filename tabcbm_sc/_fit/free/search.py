"""Find programs without a label, as features = usage × loadings with sparse loadings and usage above 0.

Each trial is refined by regression, and stays only if it is coherent in rows which that has not seen.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.codes import centred_within
from ..._core.features import Features
from ..._core.linear import inverse_gram, k_means
from ..._core.rows import ranks_from_top
from ..._evidence.coherence import HeldOut
from ..._stats.correlation import correlations
from ..discover.programs import LEADING_FEATURES, LEAST_FEATURES, SIGNIFICANT, Programs, heavier_side
from ..problem import Problem
from .trials import beyond_dilution, correlated_features, high_in_clusters, rare_in_clusters
from .usage import beyond_noise, levelled
from .variable import variable_features

# The programs that are tried at first, and then in what is left, where rare types show.
_FIRST_TRIALS = 50
_RARE_TRIALS = 12
_CLUSTER_TRIALS = 3
_HELD_ROWS_A_TRIAL = 8  # each list is tested net of the others, which takes rows
_MOST_LATER_SEARCHES = 6  # they end sooner if one adds nothing
# Each round estimates usage and loadings in turn. Trials are tested after so many, and again after as many.
_ROUNDS_BEFORE_A_TEST = 2
_TESTS = 2
_SAME = 0.95  # the correlation from which a trial only repeats an earlier one
# In a panel every feature may be significant, so a member must also reach this share of the leading ones.
_SHARE_OF_LEADERS = 0.2
_SHARE_IN_A_TABLE = 0.5  # whose columns are few, and measured alike
# Added to the variance that a feature has left. A rare gene's is far larger in the cells that have it.
_LEAST_NOISE = 0.5
# Types' usages add up to a constant. With less of a ridge on the loadings, a type's markers would be put down
# to the absence of the others, and its program would drift away.
_LOADING_RIDGE = 0.2
# In few cells, or beside a like trial, no z is large. It is raised to this, and the test decides.
_LEAST_BEST_Z = 5
_TINY = 1e-6
_RIDGE = 0.01  # as a share of the diagonal, so that two trials of one program can still be solved for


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
    levels: np.ndarray | None  # each gene's mean before it was centred; None in a table

    @cached_property
    def squares(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.values, self.values)

    def usage(self, factors: _Factors) -> np.ndarray:
        return levelled(self.values @ factors.weights / self.weights, self.strata)

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        return (centred_within(columns, self.strata) * self.weights).astype(np.float32)

    def regressors(self, usage: np.ndarray) -> np.ndarray:
        """Each program's usage, net of depth."""
        used = self.weighted(usage if self.levels is None else beyond_noise(usage))
        depth = self.weighted(self.depth)
        return used - depth @ np.linalg.lstsq(depth, used)[0]

    def regressed_on(self, usage: np.ndarray) -> _Regression:
        regressors = self.regressors(usage)
        return _regression(self.values.T @ regressors, self.squares, regressors)


def search(problem: Problem, rng: np.random.Generator) -> Found:
    """The programs come in the order of the variance that they explain."""
    columns = variable_features(problem.features, problem.preprocessing, problem.spread)
    values = problem.features.dense(columns)
    levels = problem.features.centres.mean(axis=0) if problem.table is None else None
    rows = _training_rows(problem, values, None if levels is None else levels[columns])
    held = problem.held_out._replace(features=Features.plain(values[problem.validation]))
    factors = _factors(rows, held, rng)
    if not factors.k:
        return Found(Programs.blank(problem.features.n_features, 0), np.zeros((len(values), 0), np.float32))

    usage = levelled(values @ factors.weights, problem.design.stratum_codes)
    regressors = rows.regressors(usage[problem.training])
    features = problem.features.take(problem.training)
    # Centring the regressors in the strata does the same for all features, without forming those.
    products = features.sums(centred_within(regressors * rows.weights, rows.strata).T).T
    squares = features.squares.astype(np.float32)
    squares[columns] = rows.squares
    z = _regression(products, squares, regressors).z
    evidence = _evidence(z, levels) * _members(z, levels)
    explained = (regressors**2).sum(axis=0) * (factors.loadings**2).sum(axis=0)
    order = np.argsort(-explained, kind="stable")
    return Found(Programs(z, evidence).take(order), usage[:, order])


def _training_rows(problem: Problem, values: np.ndarray, levels: np.ndarray | None) -> _Rows:
    features = problem.features.take(problem.training)
    strata = problem.samples[problem.training]
    weights = np.sqrt(features.row_weights, dtype=np.float32)[:, None]
    centred = centred_within(values[problem.training], strata)
    centred *= weights
    return _Rows(centred, weights, strata, problem.depth_of(features), levels)


def _factors(rows: _Rows, held: HeldOut, rng: np.random.Generator) -> _Factors:
    n_features = rows.values.shape[1]
    none = _Factors(np.zeros((n_features, 0), np.float32), np.ones((n_features, 1), np.float32))
    factors = _with_trials(none, correlated_features(rows.values, _room(held, _FIRST_TRIALS)), rows, held)
    for _ in range(_MOST_LATER_SEARCHES if factors.k else 0):
        before = factors
        trials = _later_trials(factors, rows, _room(held, _RARE_TRIALS), rng)
        factors = _with_trials(factors, trials, rows, held)
        if factors.k <= before.k:
            return factors if factors.k == before.k else before
    return factors


def _room(held: HeldOut, n_trials: int) -> int:
    return min(n_trials, max(len(held.groups) // _HELD_ROWS_A_TRIAL, 1))


def _later_trials(factors: _Factors, rows: _Rows, k: int, rng: np.random.Generator) -> np.ndarray:
    usage = rows.usage(factors)
    clusters = k_means(usage.clip(0, 1), factors.k + 1, rng)
    rare = rare_in_clusters(rows.values, usage, clusters, factors.loadings.any(axis=1), k)
    if rows.levels is None:
        return rare
    rises = (rows.regressed_on(usage).z > SIGNIFICANT).any(axis=1)
    return np.hstack([rare, high_in_clusters(rows.values, rows.levels, clusters, rises, _CLUSTER_TRIALS)])


def _with_trials(factors: _Factors, trials: np.ndarray, rows: _Rows, held: HeldOut) -> _Factors:
    """Refine old programs and new together, and keep the coherent ones."""
    # From the median, since all other genes fall where a program takes much of the counts.
    trials = (trials * heavier_side(trials - np.median(trials, axis=0))).astype(np.float32)
    trials *= _members(trials, rows.levels, bar=0)
    factors = factors._replace(loadings=_without_repeats(np.hstack([factors.loadings, trials]), rows))
    for _ in range(_TESTS):
        factors = _refined(factors, rows)
        kept = held.coherent(factors.loadings, np.abs(factors.loadings))
        factors = factors._replace(loadings=factors.loadings[:, kept])
    return factors


def _without_repeats(loadings: np.ndarray, rows: _Rows) -> np.ndarray:
    """Copies of a program would share its features' effects out until none is significant."""
    sums = rows.values @ loadings
    repeats = np.triu(correlations(sums, sums) > _SAME, 1).any(axis=0)
    return loadings[:, ~repeats]


def _refined(factors: _Factors, rows: _Rows) -> _Factors:
    for _ in range(_ROUNDS_BEFORE_A_TEST):
        if not factors.k:
            break
        loadings, z, noise = rows.regressed_on(rows.usage(factors))
        factors = _Factors(loadings * _members(z, rows.levels), noise)
    return factors


def _regression(products: np.ndarray, squares: np.ndarray, regressors: np.ndarray) -> _Regression:
    """From each feature's products with the regressors, and its sum of squares."""
    covariance = inverse_gram(regressors, _LOADING_RIDGE)
    loadings = products @ covariance
    left = squares - (loadings * products).sum(axis=1)
    noise = left.clip(0)[:, None] / len(regressors) + _LEAST_NOISE
    z = loadings / np.sqrt(np.diag(covariance) * noise)
    best = np.abs(z).max(axis=0)
    return _Regression(loadings, z * (_LEAST_BEST_Z / best.clip(_TINY, _LEAST_BEST_Z)), noise)


def _evidence(z: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """A table has no levels, and its programs may lower features too."""
    return np.abs(z) if levels is None else z * (beyond_dilution(z, levels) > 0)


def _members(z: np.ndarray, levels: np.ndarray | None, bar: float = SIGNIFICANT) -> np.ndarray:
    evidence = _evidence(z, levels)
    ranks = ranks_from_top(evidence)
    of_leaders = np.where(ranks < LEAST_FEATURES, evidence, np.inf).min(axis=0)
    share = _SHARE_IN_A_TABLE if levels is None else _SHARE_OF_LEADERS
    return (ranks < LEADING_FEATURES) & (evidence > np.maximum(bar, share * of_leaders))

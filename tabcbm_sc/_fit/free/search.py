"""Find programs without a label.

Each trial is refined by regression, and stays only if it is coherent in rows which that has not seen.
"""

from typing import NamedTuple

import numpy as np

from ..._core.codes import centred_within
from ..._core.features import Features
from ..._core.linear import inverse_gram, k_means
from ..._evidence.coherence import HeldOut
from ..._stats.correlation import correlations
from ..discover.programs import SIGNIFICANT, Programs, heavier_side
from ..problem import Problem
from .between import between_samples
from .factors import Factors, Rows, evidence_of, members_of, regression
from .trials import correlated_features, high_in_clusters, rare_in_clusters
from .usage import levelled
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
_TINY = 1e-6


class Found(NamedTuple):
    programs: Programs
    usage: np.ndarray  # all of the problem's rows × programs, each net of the others

    def take(self, which: np.ndarray) -> "Found":
        return Found(self.programs.take(which), self.usage[:, which])


def search(problem: Problem, rng: np.random.Generator) -> Found:
    """The programs come in the order of the variance that they explain, and those of whole samples last."""
    columns = variable_features(problem.features, problem.preprocessing, problem.spread)
    values = problem.features.dense(columns)
    levels = problem.features.centres.mean(axis=0) if problem.table is None else None
    rows = _training_rows(problem, values, None if levels is None else levels[columns])
    held = problem.held_out._replace(features=Features.plain(values[problem.validation]))
    factors = _factors(rows, held, rng)
    found = Found(Programs.blank(problem.features.n_features, 0), np.zeros((len(values), 0), np.float32))
    if factors.k:
        usage = levelled(values @ factors.weights, problem.design.stratum_codes)
        found = _in_all_features(usage, factors, rows, problem, columns, levels)
    if levels is None or not problem.has_samples:
        return found
    return _with_programs_of_samples(found, rows, values, columns, problem)


def _in_all_features(
    usage: np.ndarray,
    factors: Factors,
    rows: Rows,
    problem: Problem,
    columns: np.ndarray,
    levels: np.ndarray | None,
) -> Found:
    regressors = rows.regressors(usage[problem.training])
    features = problem.features.take(problem.training)
    # Centring the regressors in the strata does the same for all features, without forming those.
    products = features.sums(centred_within(regressors * rows.weights, rows.strata).T).T
    squares = features.squares.astype(np.float32)
    squares[columns] = rows.squares
    z = regression(products, squares, regressors).z
    evidence = evidence_of(z, levels) * members_of(z, levels)
    explained = (regressors**2).sum(axis=0) * (factors.loadings**2).sum(axis=0)
    return Found(Programs(z, evidence), usage).take(np.argsort(-explained, kind="stable"))


def _with_programs_of_samples(
    found: Found, rows: Rows, values: np.ndarray, columns: np.ndarray, problem: Problem
) -> Found:
    """Samples also differ by their depth, and by their shares of the programs that vary inside them."""
    assert rows.levels is not None
    strata = problem.design.stratum_codes
    explaining = np.hstack([found.usage[problem.training], rows.depth]).astype(np.float32)
    inside = rows.weighted(explaining)
    slopes = inverse_gram(inside, _TINY) @ (inside.T @ rows.values)
    residuals = values[problem.training] - explaining @ slopes
    outlying = between_samples(residuals, rows.strata, strata[problem.training], rows.levels)
    z = np.zeros((problem.features.n_features, outlying.shape[1]))
    z[columns] = outlying * members_of(outlying, rows.levels)

    judge = problem.held_across_samples
    known = problem.features.project(found.programs.evidence)[problem.validation]
    kept = judge._replace(nuisance=np.hstack([judge.nuisance, known])).coherent(z, z)
    usage = levelled(problem.features.project(z[:, kept]), strata)
    return Found(found.programs + Programs(z[:, kept], z[:, kept]), np.hstack([found.usage, usage]))


def _training_rows(problem: Problem, values: np.ndarray, levels: np.ndarray | None) -> Rows:
    features = problem.features.take(problem.training)
    strata = problem.samples[problem.training]
    weights = np.sqrt(features.row_weights, dtype=np.float32)[:, None]
    centred = centred_within(values[problem.training], strata)
    centred *= weights
    return Rows(centred, weights, strata, problem.depth_of(features), levels)


def _factors(rows: Rows, held: HeldOut, rng: np.random.Generator) -> Factors:
    n_features = rows.values.shape[1]
    none = Factors(np.zeros((n_features, 0), np.float32), np.ones((n_features, 1), np.float32))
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


def _later_trials(factors: Factors, rows: Rows, k: int, rng: np.random.Generator) -> np.ndarray:
    usage = rows.usage(factors)
    clusters = k_means(usage.clip(0, 1), factors.k + 1, rng)
    rare = rare_in_clusters(rows.values, usage, clusters, factors.loadings.any(axis=1), k)
    if rows.levels is None:
        return rare
    rises = (rows.regressed_on(usage).z > SIGNIFICANT).any(axis=1)
    return np.hstack([rare, high_in_clusters(rows.values, rows.levels, clusters, rises, _CLUSTER_TRIALS)])


def _with_trials(factors: Factors, trials: np.ndarray, rows: Rows, held: HeldOut) -> Factors:
    """Refine old programs and new together, and keep the coherent ones."""
    # From the median, since all other genes fall where a program takes much of the counts.
    trials = (trials * heavier_side(trials - np.median(trials, axis=0))).astype(np.float32)
    trials *= members_of(trials, rows.levels, bar=0)
    factors = factors._replace(loadings=_without_repeats(np.hstack([factors.loadings, trials]), rows))
    for _ in range(_TESTS):
        factors = _refined(factors, rows)
        kept = held.coherent(factors.loadings, np.abs(factors.loadings))
        factors = factors._replace(loadings=factors.loadings[:, kept])
    return factors


def _without_repeats(loadings: np.ndarray, rows: Rows) -> np.ndarray:
    """Copies of a program would share its features' effects out until none is significant."""
    sums = rows.values @ loadings
    repeats = np.triu(correlations(sums, sums) > _SAME, 1).any(axis=0)
    return loadings[:, ~repeats]


def _refined(factors: Factors, rows: Rows) -> Factors:
    for _ in range(_ROUNDS_BEFORE_A_TEST):
        if not factors.k:
            break
        loadings, z, noise = rows.regressed_on(rows.usage(factors))
        factors = Factors(loadings * members_of(z, rows.levels), noise)
    return factors

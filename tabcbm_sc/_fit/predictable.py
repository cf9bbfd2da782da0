"""Decide whether the features tell anything about the label."""

import numpy as np
from scipy.special import softmax

from .._core.codes import centred_within, compact
from .._core.design import Design
from .._core.features import Features
from .._network import inference
from .draft import Draft
from .problem import Problem

# The z-score from which the label counts as predictable. Noise passes one such test in 4,000.
_PREDICTABLE = 3.5

# The permutation test lets one rival tie or win, which is p ≤ 0.01, and ≤ 0.02 with the fewest rivals.
_PERMUTATIONS = 199
_ENOUGH_RIVALS = 100
_MOST_BETTER_RIVALS = 1
# With fewer rivals no rank is rare enough, so the label must outdo the best of them by this factor.
_DWARFS = 2
_DECIMALS = 4  # permutations that agree this far are the same split
_LEAST_GROUPS = 4  # in a stratum: two against two
_TESTED_FEATURES = 2000  # those that vary most between groups, whatever their label
# A feature's variance is shrunk towards the typical one, which counts as so many degrees of freedom.
_PRIOR_FREEDOM = 4
# An F statistic has mean 1 and deviation √(2 / rank) by chance. It counts from about two deviations up.
_OUTSTANDING = 3
_TINY = 1e-4


def is_predictable(draft: Draft, problem: Problem, z: np.ndarray, rng: np.random.Generator) -> bool:
    """Either the classes differ reproducibly, with ``z`` for each direction, or the network validates."""
    if problem.design.label_is_by_group:
        # This test fits nothing, so it may use the validation groups too.
        classes_differ = groups_differ(problem.features, problem.design, rng)
    else:
        classes_differ = z.max() > _PREDICTABLE
    if classes_differ:
        return True
    held = problem.design.take(problem.validation)
    outputs = inference.outputs(draft.weights, draft.scores_of(problem, problem.validation), held.strata)
    predictions = outputs if held.is_regression else softmax(outputs, axis=1)
    return validation_z(predictions, held) > _PREDICTABLE


def validation_z(predictions: np.ndarray, design: Design) -> float:
    """How surely predictions go with the label inside strata, with the group as the unit if there is one.

    z = Σu / √Σu², where u is a unit's sum of products of centred predictions and centred targets.
    """
    strata = design.stratum_codes
    by_row = (centred_within(predictions, strata) * centred_within(design.targets, strata)).sum(axis=1)
    by_unit = by_row if design.groups is None else np.bincount(design.groups, by_row)
    return float(by_unit.sum() / (np.linalg.norm(by_unit) + _TINY))


def groups_differ(features: Features, design: Design, rng: np.random.Generator) -> bool:
    """A permutation test of a label that belongs to whole groups, on their means in each stratum."""
    assert design.groups is not None
    _, first_rows, groups = np.unique(design.groups, return_index=True, return_inverse=True)
    by_group = design.take(first_rows)
    as_observed = np.arange(len(first_rows))
    orders = rng.permuted(np.tile(as_observed, (_PERMUTATIONS + 1, 1)), axis=1)
    orders[0] = as_observed

    statistics = np.zeros(len(orders))
    for stratum in np.unique(design.stratum_codes):
        rows = np.flatnonzero(design.stratum_codes == stratum)
        means, sizes = features.take(rows).means(groups[rows], len(first_rows))
        if np.count_nonzero(sizes) >= _LEAST_GROUPS:
            # The mean of few rows is noisy, but a large group is still only one.
            weights = sizes / (sizes + np.median(sizes[sizes > 0]))
            statistics += _outstanding_f(means, weights, by_group.targets[orders])

    is_rival = [_splits_differently(by_group.codes, by_group.codes[order]) for order in orders]
    rivals = np.unique(statistics[is_rival].round(_DECIMALS))
    if len(rivals) >= _ENOUGH_RIVALS:
        return bool((rivals >= statistics[0]).sum() <= _MOST_BETTER_RIVALS)
    return bool(len(rivals) and statistics[0] > _DWARFS * rivals.max())


def _splits_differently(codes: np.ndarray, permuted: np.ndarray) -> bool:
    """Swapping the classes' names gives the same test again."""
    return bool(compact(codes, permuted).max() > compact(codes).max())


def _outstanding_f(means: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each permutation, sum over the features how far their moderated F (Smyth 2004) stands out.

    F = (explained / rank) / variance, from a weighted regression of a feature's group means on the targets.
    The variance is (residual squares + d · typical variance) / (residual degrees of freedom + d).

    ``means`` is groups × features, and ``targets`` is permutations × groups × outputs.
    """
    root_weights = np.sqrt(weights, dtype=np.float32)[:, None]
    responses = root_weights * (means - np.average(means, axis=0, weights=weights)).astype(np.float32)
    total = (responses**2).sum(axis=0)
    tested = np.argsort(-total)[:_TESTED_FEATURES]
    responses = responses[:, tested]
    total = total[tested]

    regressors = root_weights * (targets - np.average(targets, axis=1, weights=weights)[:, None])
    bases, values, _ = np.linalg.svd(regressors.astype(np.float32), full_matrices=False)
    spans = values > _TINY
    rank = spans.sum(axis=1, keepdims=True).clip(1)
    coordinates = (basis[:, used].T @ responses for basis, used in zip(bases, spans, strict=True))
    explained = np.stack([(along**2).sum(axis=0) for along in coordinates])

    total_freedom = np.count_nonzero(weights) - 1
    residual_freedom = (total_freedom - rank).clip(0)
    prior_squares = _PRIOR_FREEDOM * np.median(total) / total_freedom
    variance = ((total - explained).clip(0) + prior_squares + 1e-9) / (residual_freedom + _PRIOR_FREEDOM)
    f = explained / rank / variance
    return (f - 1 - _OUTSTANDING / np.sqrt(rank)).clip(0).sum(axis=1)

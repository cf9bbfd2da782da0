"""Keep a list's arrows true: most of its genes rise with the score, and each moves it the way it points."""

from dataclasses import replace

import numpy as np

from .._core.codes import centred_within, compact
from .._core.features import Features
from .._network.weights import linear_weights, with_turned_concepts
from .discover.contrasts import variance_within
from .draft import Draft
from .problem import Problem

# Left free, a tenth of the weights would change sign, to cancel the noise in their neighbours.
KEPT_SHARES = {"linear/kernel": 0.1}
_LEAST_READ_SHARE = 0.03  # of a list's largest weight. Smaller ones can go without any retraining.
_LEAST_FOLLOWING_SHARE = 0.5  # of a list's highest r with its score
_CORRELATED_ROWS = 10_000  # they are made dense, and still hold some cells of a rare type
_LEAST_LOADING = 1e-4  # in standard deviations: nothing, but with a sign
_TINY = 1e-3


def turned_up(draft: Draft, problem: Problem) -> Draft:
    """Turn over each found concept that lists more falling genes than rising ones. No prediction changes."""
    balance = np.sign(draft.kernel * draft.members).sum(axis=0)
    is_upside_down = (balance < 0) & (np.arange(draft.k) >= problem.n_asked)
    return replace(draft, weights=with_turned_concepts(draft.weights, is_upside_down))


def without_strays(draft: Draft, problem: Problem) -> Draft:
    """Unlist each gene that its score hardly reads, unless it follows that score closely.

    Training can turn a concept to another job, which the genes of the first would go on giving their name to.
    """
    rows = problem.some_training(_CORRELATED_ROWS)
    x = draft.inputs_of(problem, rows)
    members = draft.members
    weights = linear_weights(draft.weights) * members[draft.inputs]
    strata = compact(problem.design.stratum_codes[rows])
    r = _correlations_within(x, x @ weights.astype(x.dtype), strata) * np.sign(weights)
    is_read = np.abs(weights) >= _LEAST_READ_SHARE * np.abs(weights).max(axis=0)
    follows = r >= _LEAST_FOLLOWING_SHARE * r.max(axis=0)
    # The user, or tests between samples, have decided these lists.
    is_decided = problem.are_fixed(draft.k) | np.isin(draft.origins, problem.conditions)
    members[draft.inputs] &= is_read | follows | is_decided
    return draft.with_members(members)


def _correlations_within(x: np.ndarray, activity: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Inputs × concepts, without a copy of ``x``."""
    activity = centred_within(activity, strata)
    deviations = np.sqrt(variance_within(Features.plain(x), strata) * len(x))
    lengths = np.outer(deviations, np.linalg.norm(activity, axis=0))
    return (activity.T @ x).T / (lengths + _TINY)


def with_true_arrows(loadings: np.ndarray, draft: Draft) -> np.ndarray:
    """Features × concepts. A listed gene's loading is cut off at zero, on the side of its weight.

    A loading is net of the other concepts, so that of a gene which several of them share can cross over.
    """
    signs = np.zeros(loadings.shape)
    signs[draft.inputs] = np.sign(linear_weights(draft.weights))
    return np.where(signs * loadings < 0, signs * _LEAST_LOADING, loadings)

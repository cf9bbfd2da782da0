"""Keep a list's arrows true: most of its genes rise with the score, and each moves it the way it points."""

from dataclasses import replace

import numpy as np

from .._core.codes import centred_within
from .._network.weights import linear_weights, with_turned_concepts
from .draft import Draft
from .problem import Problem

# Left free, a tenth of the weights would change sign, to cancel the noise in their neighbours.
KEPT_SHARES = {"linear/kernel": 0.1}
_CORRELATED_ROWS = 20_000  # they are made dense, and still hold some cells of a rare type
_LEAST_LOADING = 1e-4  # in standard deviations: nothing, but with a sign


def turned_up(draft: Draft, problem: Problem) -> Draft:
    """Turn over each found concept that lists more falling genes than rising ones. No prediction changes."""
    balance = np.sign(draft.kernel * draft.members).sum(axis=0)
    is_upside_down = (balance < 0) & (np.arange(draft.k) >= problem.n_asked)
    return replace(draft, weights=with_turned_concepts(draft.weights, is_upside_down))


def without_contrary(draft: Draft, problem: Problem) -> Draft:
    """Unlist each gene that goes against its weight, such as one that rises where the score falls.

    Training can turn a concept to another job, and leave the genes of the first with weights near 0.
    """
    rows = problem.some_training(_CORRELATED_ROWS)
    x = draft.inputs_of(problem, rows)
    weights = linear_weights(draft.weights)
    covariances = x.T @ centred_within(x @ weights, problem.design.stratum_codes[rows])
    # The user, or tests between samples, have decided these lists.
    is_decided = problem.are_fixed(draft.k) | np.isin(draft.origins, problem.conditions)
    members = draft.members
    members[draft.inputs] &= (covariances * weights >= 0) | is_decided
    return draft.with_members(members)


def with_true_arrows(loadings: np.ndarray, draft: Draft) -> np.ndarray:
    """Features × concepts. A listed gene's loading is cut off at zero, on the side of its weight.

    A loading is net of the other concepts, so that of a gene which several of them share can cross over.
    """
    signs = np.zeros(loadings.shape)
    signs[draft.inputs] = np.sign(linear_weights(draft.weights))
    return np.where(signs * loadings < 0, signs * _LEAST_LOADING, loadings)

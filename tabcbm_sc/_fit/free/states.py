"""Group cells without a label, for the summaries that a model otherwise keeps by class."""

from dataclasses import replace

import numpy as np

from ..._core.codes import centred_within, compact, means_by
from ..._core.linear import closeness, k_means, leading_directions
from ..draft import Draft
from ..problem import Problem

_COMPONENTS = 20
_BATCH_STATES = 12  # few, so that a cluster cannot be spent on each batch
_ROWS_A_STATE = 25  # on average, at least
_SHIFT_ROUNDS = 8


def states_of(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About one cluster for each concept, and as many for their combinations."""
    return k_means(scores, _at_most(2 * scores.shape[1], len(scores)), rng)


def with_states(problem: Problem, draft: Draft, rng: np.random.Generator) -> Problem:
    """Clusters of the scores stand in for classes, so that novelty and new batches have profiles to go by."""
    states = states_of(draft.scores_of(problem, np.arange(len(problem.rows))), rng)
    return replace(problem, design=replace(problem.design, codes=states, n_codes=int(states.max()) + 1))


def states_across(values: np.ndarray, batches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cluster the rows net of a shift for each batch.

    A batch's mean is its shift only if all batches hold the same cells. So this starts both from the means
    and from no shift, and takes the tighter result.
    """
    centred = centred_within(values, batches)
    directions = leading_directions(centred, _COMPONENTS)
    points = values @ directions
    starts = (centred @ directions, points)
    return min((_settled(start, batches, rng) for start in starts), key=lambda result: result[1])[0]


def _settled(points: np.ndarray, batches: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Move batches and assign rows in turn. Return the clusters, and the variance that is left in them."""
    states = k_means(points, _at_most(_BATCH_STATES, len(points)), rng)
    for _ in range(_SHIFT_ROUNDS):
        points = points - means_by(centred_within(points, states), batches).means[batches]
        states = compact(closeness(points, means_by(points, states).means).argmax(axis=1))
    return states, float(centred_within(points, states).var())


def _at_most(n_states: int, n_rows: int) -> int:
    return max(min(n_states, n_rows // _ROWS_A_STATE), 1)

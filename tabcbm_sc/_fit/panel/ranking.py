"""Order the features that the teacher lists by what each adds to those before it."""

import numpy as np
from scipy.special import expit

from ..._core.rows import scattered
from ..._network.runs import output_losses
from ..._network.weights import linear_weights
from ..free.states import states_of
from .separation import Separation
from .teacher import Teacher

# Later steps would follow the noise of the class means, so the network's own weights order the rest.
_MOST_STEPS = 100
_MOST_CANDIDATES = 1200  # the network's strongest genes
_SHUFFLED_ROWS = 3000  # each column of a table costs a pass over these


def separation_of(teacher: Teacher, rng: np.random.Generator) -> Separation:
    """Without a label, clusters of the scores stand in for classes."""
    design = teacher.problem.design.take(teacher.rows)
    activity = teacher.activity[teacher.rows]
    codes = design.codes if teacher.problem.has_label else states_of(expit(activity), rng)
    return Separation.of(codes, design.stratum_codes, activity)


def ranked_features(teacher: Teacher, separation: Separation, required: np.ndarray, most: int) -> np.ndarray:
    """Best first, and without the ``required`` ones. The order does not depend on how many are wanted."""
    by_weight = np.argsort(-_weights(teacher), kind="stable")
    by_weight = by_weight[teacher.members.any(axis=1)[by_weight] & ~np.isin(by_weight, required)]
    candidates = np.concatenate([required, by_weight[:_MOST_CANDIDATES]])
    x = teacher.problem.features.dense(candidates, teacher.rows)
    n_steps = max(min(most, _MOST_STEPS) - len(required), 0)
    first = candidates[separation.forward(x, np.arange(len(required)), n_steps)]
    return np.concatenate([first, by_weight[~np.isin(by_weight, first)]])


def ranked_columns(teacher: Teacher, required: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For a table's label, by the loss when a column is shuffled: it may matter only beside others."""
    rows = scattered(teacher.rows, _SHUFFLED_ROWS)
    model = teacher.model
    x = teacher.inputs_of(rows)
    labels = teacher.problem.labels_of(rows, teacher.members.shape[1])
    strata = labels.get("strata")
    order = rng.permutation(len(rows))
    is_open = teacher.members.any(axis=1)[teacher.inputs] & ~np.isin(teacher.inputs, required)
    losses = []
    for column in np.flatnonzero(is_open):
        shuffled = x.copy()
        shuffled[:, column] = x[order, column]
        losses.append(output_losses(model.outputs(model.scores(shuffled, strata), strata), labels).mean())
    return teacher.inputs[is_open][np.argsort(-np.array(losses), kind="stable")]


def _weights(teacher: Teacher) -> np.ndarray:
    """How far one standard deviation of each feature moves the concepts' logits."""
    sizes = np.zeros(len(teacher.members))
    sizes[teacher.inputs] = np.linalg.norm(linear_weights(teacher.model.weights), axis=1)
    return sizes

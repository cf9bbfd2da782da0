"""Drop what a trained network does not need, or has no evidence for."""

from dataclasses import replace

import numpy as np

from .._core.codes import means_by
from .._core.design import Design
from .._network import inference
from .._network.runs import output_losses
from .._network.weights import with_arrays, without
from .._stats.correlation import correlations
from .draft import Draft
from .problem import Problem

# Two scores that correlate this well tell a reader the same thing.
_DUPLICATE = 0.9
_CORRELATED_ROWS = 3000  # give such an r to ±0.01
# A concept must lower the loss of the whole training set by more than fitting noise does.
_IDLE_NATS = 10
_IDLE_SHARE = 0.02  # of the loss: what all the dropped ones together may cost besides
_MUTED_ROWS = 20_000  # each concept costs a pass over these


def without_duplicates(draft: Draft, problem: Problem) -> Draft:
    """Drop each free concept that lists nothing, or whose score repeats an earlier one's."""
    scores = draft.scores_of(problem, problem.some_training(_CORRELATED_ROWS))
    alike = np.abs(correlations(scores, scores)) > _DUPLICATE
    # A condition's features have passed their tests, and no other list would show them.
    alike[np.isin(draft.origins, problem.conditions)] = False
    # Nor may a prior that drifted to a program's score, with few of its genes, put that program out.
    members = draft.members
    priors = slice(problem.n_supervised, problem.n_asked)
    alike[:, priors] &= members.T.astype(int) @ members[:, priors] > members.sum(axis=0)[:, None] / 2
    kept = first_of_their_kind(alike, members.any(axis=0), problem.n_asked)
    return _only(draft, kept, scores.mean(axis=0))


def first_of_their_kind(alike: np.ndarray, has_list: np.ndarray, n_asked: int) -> np.ndarray:
    """The concepts that were asked for, and each other one with a list that is like none kept before it."""
    kept = list(range(n_asked))
    for concept in range(n_asked, len(alike)):
        if has_list[concept] and not alike[concept, kept].any():
            kept.append(concept)
    return np.array(kept or [0])


def without_idle(draft: Draft, problem: Problem) -> Draft:
    """Drop each free concept whose mean score would serve as well, also once the idler ones are gone."""
    rows = problem.some_training(_MUTED_ROWS)
    scores = draft.scores_of(problem, rows)
    means = scores.mean(axis=0)
    labels = problem.labels_of(rows, draft.k)
    strata = labels.get("strata")

    def nats(outputs: np.ndarray) -> float:
        return float(output_losses(outputs, labels).mean()) * len(problem.training)

    is_dropped = np.zeros(draft.k, bool)
    whole = current = nats(inference.outputs(draft.weights, scores, strata))
    each_muted = inference.outputs_with_each_muted(draft.weights, scores, means, strata)
    costs = np.array([nats(outputs) for outputs in each_muted]) - whole
    for concept in np.argsort(costs)[:-1]:  # the best stays in any case
        if concept < problem.n_asked or costs[concept] >= _IDLE_NATS:
            continue
        is_muted = is_dropped | (np.arange(draft.k) == concept)
        without_it = nats(inference.outputs(draft.weights, np.where(is_muted, means, scores), strata))
        if without_it < min(current, (1 + _IDLE_SHARE) * whole) + _IDLE_NATS:
            is_dropped[concept] = True
            current = without_it
    return _only(draft, np.flatnonzero(~is_dropped), means)


def emptied(draft: Draft, problem: Problem) -> Draft:
    """Close the masks of all but annotated and fixed concepts, and predict from the classes' sizes alone."""
    if problem.n_concepts is None:
        draft = draft.only(np.arange(max(problem.n_asked, 1)))
    members = draft.members
    members[:, problem.n_supervised :] = False
    draft = draft.with_members(problem.with_fixed_lists(members))
    weights = without(draft.weights, "head")
    guess = _uninformed_outputs(problem.design.take(problem.training))
    if not problem.design.is_regression:
        guess += np.log(problem.class_weights)  # as in a trained network
    if "strata" in weights:
        silent = {key: np.zeros_like(array) for key, array in weights["strata"].items()}
        weights = with_arrays(weights, "strata", **silent | {"bias": guess})
    else:
        kernel = np.zeros((draft.k, problem.design.n_outputs))
        weights = with_arrays(weights, "shortcut", kernel_0=kernel, bias_0=guess[0])
    return replace(draft, weights=weights, predictable=False)


def _only(draft: Draft, kept: np.ndarray, mean_scores: np.ndarray) -> Draft:
    draft = draft.only(kept, mean_scores)
    return draft.with_members(draft.members) if draft.is_hard else draft


def _uninformed_outputs(design: Design) -> np.ndarray:
    """Strata × outputs: the mean value, or the log shares of the classes."""
    targets = design.targets
    means, sizes = means_by(targets, design.stratum_codes, design.n_strata)
    # Each stratum gets one more, average row, so that none is empty.
    means = (means * sizes[:, None] + targets.mean(axis=0)) / (sizes[:, None] + 1)
    return means if design.is_regression else np.log(means)

"""Drop concepts that the fit chose itself and does not need."""

from dataclasses import replace

import numpy as np

from .._network.inference import Predictor
from .._network.loop import output_losses
from .._network.weights import with_arrays
from .._stats.correlation import correlations
from .problem import Draft, Problem
from .stages import arrays

_DUPLICATE = 0.9
_IDLE_NATS = 10  # of the whole training set
_MOST_ROWS = 20_000


def without_duplicates(draft: Draft, problem: Problem) -> Draft:
    """Drop each free concept whose score repeats an earlier one's."""
    scores = draft.scores_of(problem, problem.some_training(3000))
    alike, kept = np.abs(correlations(scores, scores)) > _DUPLICATE, list(range(problem.n_asked))
    for concept in range(problem.n_asked, draft.k):
        if not alike[concept, kept].any():
            kept.append(concept)
    return _only(draft, np.array(kept), scores.mean(axis=0))


def without_idle(draft: Draft, problem: Problem) -> Draft:
    """Drop each free concept whose mean score would serve as well."""
    rows = problem.some_training(_MOST_ROWS)
    scores, labels, predictor = (
        draft.scores_of(problem, rows),
        arrays(draft, problem, rows),
        Predictor(draft.weights),
    )

    def loss(muted: int) -> float:
        some = np.where(np.arange(draft.k) == muted, scores.mean(axis=0), scores)
        return output_losses(predictor.outputs(some, labels.get("strata")), labels).mean()

    worth = (np.array([loss(concept) for concept in range(draft.k)]) - loss(-1)) * len(problem.training)
    kept = (worth >= min(_IDLE_NATS, worth.max())) | (np.arange(draft.k) < problem.n_asked)
    return _only(draft, np.flatnonzero(kept), scores.mean(axis=0))


def _only(draft: Draft, kept: np.ndarray, means: np.ndarray) -> Draft:
    """The label predictor goes on as if the other concepts were at their means."""
    means, weights = np.where(np.isin(np.arange(draft.k), kept), 0, means), draft.weights
    for part, suffix in (("head", "_0"), ("shortcut", "_0"), ("strata", "")):
        if part in weights:
            bias = weights[part][f"bias{suffix}"] + means @ weights[part][f"kernel{suffix}"]
            weights = with_arrays(weights, part, **{f"bias{suffix}": bias})
    draft = replace(draft, weights=weights).only(kept)
    return draft.hardened(draft.members) if draft.is_hard else draft

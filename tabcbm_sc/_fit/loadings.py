"""Each feature's signed association with each concept, net of the other concepts."""

import numpy as np

from .._core.codes import centred_within, compact, indicator
from .._core.features import Features
from .._data.preprocessing import TablePreprocessing
from .problem import Problem

# A ridge of this share of each score's sum of squares. Two concepts that nearly repeat each other then share
# their markers. With little ridge, each would be led by the odd genes in which it differs from the other.
_RIDGE = 0.3
_TINY = 1e-6


def loadings_of(problem: Problem, rows: np.ndarray, scores: np.ndarray, n_extra: int) -> np.ndarray:
    """Features × concepts, in standard deviations. The last ``n_extra`` concepts change no other's."""
    features = problem.features.take(rows)
    design = problem.design.take(rows)
    own = scores[:, : scores.shape[1] - n_extra]
    mean = features.means(np.zeros_like(design.codes)).means[0]
    centred = centred_within(scores, design.stratum_codes)
    # Scores of identities add up to a constant, so with an intercept their effects would be arbitrary.
    if problem.table is not None or design.strata is not None or own.shape[1] == 1:
        slopes = _slopes(features, centred[:, : own.shape[1]], mean)
    elif problem.has_label:
        slopes = _slopes(features, own, np.median(features.means(compact(design.codes)).means, axis=0))
    else:
        slopes = _slopes(features, own, _level_in_most_programs(features, own))
    if n_extra:
        slopes = np.hstack([slopes, _slopes(features, centred, mean)[:, -n_extra:]])
    if isinstance(problem.preprocessing, TablePreprocessing):
        # Categories have no order, so such a column neither rises nor falls.
        has_categories = [column.categories is not None for column in problem.preprocessing.columns]
        slopes[has_categories] = np.abs(slopes[has_categories])
    return slopes / np.where(problem.spread > 0, problem.spread, np.inf)[:, None]


def _level_in_most_programs(features: Features, scores: np.ndarray) -> np.ndarray:
    """Each feature's median over the groups of rows that one concept leads."""
    members = indicator(compact(scores.argmax(axis=1))) * features.row_weights
    return np.median(features.sums(members.toarray()) / members.sum(axis=1)[:, None], axis=0)


def _slopes(features: Features, scores: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Regress each feature on all scores at once: (SᵀWS + ridge)⁻¹ SᵀW(x − baseline)."""
    weighted = scores.T * features.row_weights
    gram = weighted @ scores
    ridge = np.diag(_RIDGE * np.diag(gram) + _TINY)
    products = features.sums(weighted) - np.outer(weighted.sum(axis=1), baseline)
    # A score that correlates with no other gets its plain slope.
    return (1 + _RIDGE) * np.linalg.solve(gram + ridge, products).T

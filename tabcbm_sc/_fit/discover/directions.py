"""Count the directions in which classes differ, by whether they reproduce in other rows."""

import numpy as np

from ..._core.codes import centred_within, means_by
from ..._core.design import Design
from ..._core.features import Features
from ..._core.linear import leading_directions
from .contrasts import class_contrasts, variance_within

# The z-score from which a direction counts as a concept. Noise passes in 1 of 3 million.
_REPRODUCED = 5.0
_MOST_DIRECTIONS = 500  # bounds the work for a label with thousands of classes
_TINY = 1e-6


def count_directions(features: Features, design: Design, rng: np.random.Generator) -> int:
    return int((_reproduction(features, design, rng) > _REPRODUCED).sum())


def _reproduction(features: Features, design: Design, rng: np.random.Generator) -> np.ndarray:
    """Find the directions in which one half's class means differ; return their z in the other half."""
    in_first = _halves(design.stratum_classes, rng)
    first = np.flatnonzero(in_first)
    second = np.flatnonzero(~in_first)
    taught = design.take(first)
    contrasts = class_contrasts(features.take(first), taught, from_median=False)
    if not len(second) or not len(contrasts):
        return np.zeros(1)
    # Several classes' differences from their own mean have one direction fewer.
    rank = max(len(contrasts) - 1, 1) if design.strata is None else len(contrasts)
    directions = leading_directions(contrasts.shrunk_effects, min(rank, _MOST_DIRECTIONS))
    means = features.take(first).means(taught.stratum_classes, taught.n_stratum_classes).means
    first_points = (means @ directions)[taught.stratum_classes]  # only their class means matter
    return _agreement(first_points, taught, features.take(second).project(directions), design.take(second))


def _halves(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal the rows of each class into two halves; mark the rows of the first."""
    shuffled = rng.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return np.isin(np.arange(len(classes)), by_class[::2])


def _agreement(first_points: np.ndarray, first: Design, points: np.ndarray, second: Design) -> np.ndarray:
    """For each direction, the z of the second half's points regressed on their class means in the first."""
    first_points = centred_within(first_points, first.stratum_codes)
    class_means = means_by(first_points, first.stratum_classes, first.n_stratum_classes).means
    expected = centred_within(class_means[second.stratum_classes], second.stratum_codes)
    # A class's mean along strong directions must not count again along weak ones, so orthonormalise in turn.
    regressors, triangle = np.linalg.qr(expected)
    lengths = np.diag(triangle)
    regressors = regressors * np.sign(lengths) * (np.abs(lengths) > _TINY)

    seen = centred_within(points, second.stratum_codes)[:, : len(lengths)]
    variance = variance_within(Features.plain(seen), second.stratum_classes)
    return (regressors * seen).sum(axis=0) / np.sqrt(variance + 1e-9)

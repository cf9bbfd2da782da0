"""Spend more programs where classes are still confused."""

from typing import NamedTuple

import numpy as np

from ..._core.codes import compact
from ..._core.design import Design
from ..._core.features import Features
from ..._core.linear import discriminant, inverse_gram
from ..._stats.prediction import confusion
from .contrasts import Contrasts
from .programs import CLEAR, LEAST_FEATURES, SIGNIFICANT, Programs

# A pair is worth a program if this share of its rows is confused, and some feature would help.
_CONFUSED = 0.05
# So many pairs with no class in common, all told apart by one found program, show that it is a shared one.
_PAIRS_OF_A_SHARED_PROGRAM = 3
_RIDGE = 1e-3  # of a score's variance: only so that two equal scores can be solved for
_TINY = 1e-9


class _Pair(NamedTuple):
    classes: tuple[int, int]
    z: np.ndarray  # of their difference, for each feature
    likest: int  # the found program that is most like that difference


def close_class_programs(
    found: Programs, features: Features, design: Design, contrasts: Contrasts
) -> Programs:
    """The differences of the most confused pairs of classes, where the found programs do not cover them.

    There are at most half as many pairs as programs were found.
    """
    if len(contrasts) <= 2:
        return Programs.blank(features.n_features, 0)
    codes = compact(design.codes)
    sizes = np.bincount(codes)
    effects = contrasts.effects
    covered = found.z * found.leading()
    most = max(len(found) // 2, 1)
    pairs: list[_Pair] = []
    for a, b in _confused_pairs(found.project(features), codes):
        z = (effects[a] - effects[b]) / np.sqrt(1 / sizes[a] + 1 / sizes[b])
        if len(pairs) < most and _has_uncovered_feature(z, covered):
            pairs.append(_Pair((a, b), z, _likest(found, z)))
            covered = np.column_stack([covered, z * (np.abs(z) > SIGNIFICANT)])
    differences = [pair.z for pair in pairs if not _repeats_shared_program(pair, pairs)]
    z = np.reshape(differences, (-1, features.n_features)).T
    # What rises in one class of a pair, and what rises in the other, are two programs.
    sides = np.hstack([z, -z]).clip(0)
    return Programs.of(sides[:, (sides > CLEAR).sum(axis=0) >= LEAST_FEATURES], one_sided=True)


def _confused_pairs(scores: np.ndarray, codes: np.ndarray) -> list[tuple[int, int]]:
    """Those that a linear discriminant of the scores confuses, worst first; at most one for each class."""
    sizes = np.bincount(codes)
    counts = _confusion(scores, codes)
    mistakes = np.triu(counts + counts.T, 1)
    worst = np.argsort(-mistakes, axis=None)[: len(sizes)]
    pairs = zip(*np.unravel_index(worst, mistakes.shape), strict=True)
    return [(a, b) for a, b in pairs if mistakes[a, b] >= _CONFUSED * (sizes[a] + sizes[b])]


def _confusion(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Count true × nearest classes, by Mahalanobis distance."""
    sizes = np.bincount(codes)
    scores = scores / (scores.std(axis=0) + _TINY)
    kernel, bias = discriminant(scores, codes, len(sizes), _RIDGE)
    # Without the priors, so that a rare class is not lost in a large one.
    nearest = (scores @ kernel + bias - np.log(sizes)).argmax(axis=1)
    return confusion(codes, nearest, len(sizes))


def _has_uncovered_feature(z: np.ndarray, covered: np.ndarray) -> bool:
    """Whether a feature clearly differs, and still does once the ``covered`` programs are regressed out."""
    coefficients = inverse_gram(covered, _TINY) @ (z @ covered)
    residuals = z - covered @ coefficients
    return bool(((np.abs(z) > CLEAR) & (np.abs(residuals) > CLEAR)).any())


def _likest(found: Programs, z: np.ndarray) -> int:
    """The program with the largest cosine to ``z``, over the features that are significant there."""
    significant = np.abs(z) > SIGNIFICANT
    theirs = found.z[significant]
    return int((np.abs(z[significant] @ theirs) / (np.linalg.norm(theirs, axis=0) + _TINY)).argmax())


def _repeats_shared_program(pair: _Pair, pairs: list[_Pair]) -> bool:
    """A weak program that all types share confuses a pair inside each type, and is still one program."""
    alike = [other.classes for other in pairs if other.likest == pair.likest]
    are_disjoint = len(np.unique(alike)) == 2 * len(alike)
    return len(alike) >= _PAIRS_OF_A_SHARED_PROGRAM and are_disjoint

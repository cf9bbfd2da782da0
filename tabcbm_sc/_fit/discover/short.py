"""Many short programs, for a table whose classes differ in more ways than their means show."""

import numpy as np

from ..._core.codes import centred_within, compact
from ..._core.design import Design
from ..._core.features import Features
from ..._core.rows import are_largest
from .programs import SIGNIFICANT, Programs

_MOST_COLUMNS = 128  # the strongest; no reader would follow a model of more
_LEAST_COLUMNS = 16  # even without evidence, since no test sees what matters only in threes
_RIDGE = 0.003  # on the covariances of standardised columns, for those that repeat each other
# A column that adds nothing to the class means may matter in an interaction. This weighs its other evidence.
_OTHER_EVIDENCE = 0.1
_MOST_PARTNERS = 4
_LEAST_EXPLAINED = 0.05  # the share of its variance that a further partner must account for
# The evidence of a program's own column and of its partners. Any other stays just short of significant.
_OF_LEADER = 3 * SIGNIFICANT
_OF_PARTNER = 2 * SIGNIFICANT
_OF_OTHERS = (0.9 * SIGNIFICANT, 0.99 * SIGNIFICANT)
_TINY = 1e-9


def short_programs(features: Features, design: Design, evidence: np.ndarray, k: int) -> Programs:
    """At most ``k``, each of a column and the few that best predict it. ``evidence`` is of each column.

    They take turns at being the column less that prediction, which undoes the correlations that would make
    training crawl, and the column plus that prediction, which averages noise away.
    """
    is_telling = (evidence > SIGNIFICANT) | (are_largest(evidence, _LEAST_COLUMNS) & (evidence > 0))
    columns = np.flatnonzero(are_largest(evidence, _MOST_COLUMNS) & is_telling)
    strength = evidence[columns] / (evidence.max() + _TINY)
    x = features.dense(columns).astype(float)
    total = _covariance(centred_within(x, design.stratum_codes))
    within = _covariance(centred_within(x, compact(design.stratum_classes)))
    leaders = _stepwise(total, within, strength, k)

    n_programs = min(k, 2 * len(leaders))
    programs = Programs.blank(features.n_features, n_programs)
    programs.evidence[columns] = np.interp(strength, (0, 1), _OF_OTHERS)[:, None]
    for position in range(n_programs):
        n_rounds, turn = divmod(position, len(leaders))
        leader = leaders[turn]
        partners = _partners(within, leader)
        slopes = np.linalg.solve(within[np.ix_(partners, partners)], within[partners, leader])
        programs.z[columns[leader], position] = 1
        programs.z[columns[partners], position] = slopes * (-1) ** (turn + n_rounds + 1)
        programs.evidence[columns[leader], position] = _OF_LEADER
        programs.evidence[columns[partners], position] = _OF_PARTNER
    return programs


def _covariance(centred: np.ndarray) -> np.ndarray:
    return centred.T @ centred / len(centred) + _RIDGE * np.eye(centred.shape[1])


def _stepwise(total: np.ndarray, within: np.ndarray, strength: np.ndarray, most: int) -> list[int]:
    """Columns by what each adds to the separation of the classes: the forward selection of Wilks's Λ."""
    chosen: list[int] = []
    for _ in range(min(most, len(total))):
        left = np.diag(total)
        gains = left / np.diag(within).clip(_TINY) + _OTHER_EVIDENCE * left * strength
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        total = _given(total, chosen[-1])
        within = _given(within, chosen[-1])
    return chosen


def _partners(covariance: np.ndarray, leader: int) -> np.ndarray:
    """The few columns that best predict the leader, by forward selection."""
    partners: list[int] = []
    for _ in range(_MOST_PARTNERS):
        explained = covariance[leader] ** 2 / np.diag(covariance).clip(_TINY)
        explained[[leader, *partners]] = 0
        if explained.max() < _LEAST_EXPLAINED * covariance[leader, leader]:
            break
        partners.append(int(explained.argmax()))
        covariance = _given(covariance, partners[-1])
    return np.array(partners, np.intp)


def _given(covariance: np.ndarray, column: int) -> np.ndarray:
    """What is left once a column is regressed out."""
    return covariance - np.outer(covariance[column], covariance[column]) / covariance[column, column]

"""Decide whether the features tell anything about the label."""

import numpy as np
from scipy.special import softmax

from .._core.codes import centred_within
from .._core.design import Design
from .._network import inference
from .draft import Draft
from .problem import Problem

# The z-score from which a network counts as validated. Noise passes one such test in 4,000.
_VALIDATED = 3.5
_TINY = 1e-4


def is_predictable(draft: Draft, problem: Problem) -> bool:
    """Tests of single features miss those that matter only together, which a free network may have found."""
    if problem.lists_need_evidence:
        return bool(
            draft.members[:, draft.origins != ""].any() or (problem.evidence.found and problem.n_asked)
        )
    if problem.evidence.found:
        return True
    held = problem.design.take(problem.validation)
    return validation_z(validation_predictions(draft, problem), held) > _VALIDATED


def validation_predictions(draft: Draft, problem: Problem, offsets: np.ndarray | float = 0) -> np.ndarray:
    """Probabilities of the classes, or one column of values. ``offsets`` are added to the outputs."""
    held = problem.design.take(problem.validation)
    scores = draft.scores_of(problem, problem.validation)
    outputs = inference.outputs(draft.weights, scores, held.strata) + offsets
    return outputs if held.is_regression else softmax(outputs, axis=1)


def validation_z(predictions: np.ndarray, design: Design) -> float:
    """How surely predictions go with the label inside strata, with the group as the unit if there is one.

    z = Σu / √Σu², where u is a unit's sum of products of centred predictions and centred targets.
    """
    strata = design.stratum_codes
    by_row = (centred_within(predictions, strata) * centred_within(design.targets, strata)).sum(axis=1)
    by_unit = by_row if design.groups is None else np.bincount(design.groups, by_row)
    return float(by_unit.sum() / (np.linalg.norm(by_unit) + _TINY))

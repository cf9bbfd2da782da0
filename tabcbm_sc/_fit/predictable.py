"""Decide whether the features tell anything about the label."""

import numpy as np
from scipy.special import softmax

from .._core.codes import centred_within
from .._core.design import Design
from .._network import inference
from .draft import Draft
from .problem import Problem
from .tables.joint import Joint

# The z-score from which a network counts as validated. Noise passes one such test in 4,000.
_VALIDATED = 3.5
_PERMUTED_ROWS = 3000  # a longer table has validation rows enough
_TINY = 1e-4


def is_predictable(draft: Draft, problem: Problem, rng: np.random.Generator, *, has_covariates: bool) -> bool:
    """Tests of single features miss those that matter only together, which a free network may have found."""
    if problem.lists_need_evidence:
        return bool(
            draft.members[:, draft.origins != ""].any() or (problem.evidence.found and problem.n_asked)
        )
    if problem.evidence.found:
        return True
    held = problem.design.take(problem.validation)
    is_validated = validation_z(validation_predictions(draft, problem), held) > _VALIDATED
    return is_validated or (not has_covariates and _has_joint_evidence(problem, rng))


def _has_joint_evidence(problem: Problem, rng: np.random.Generator) -> bool:
    """A few validation rows cannot reach that z, however well they are predicted. This test has all rows.

    They must be exchangeable, which groups, batches and covariates rule out.
    """
    if problem.design.groups is not None or problem.batch_offsets is not None:
        return False
    joint = Joint.of(problem, np.union1d(problem.some_training(_PERMUTED_ROWS), problem.validation))
    return joint is not None and joint.is_beyond_chance(rng)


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

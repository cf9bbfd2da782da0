"""Classes that differ only in a part without evidence are trained as one, and share it by size."""

from dataclasses import replace

import numpy as np

from .._network.schema import OUTPUTS
from .._network.weights import take, with_shifted_outputs
from .draft import Draft
from .problem import Problem


def with_all_classes(draft: Draft, trained: Problem, problem: Problem) -> Draft:
    if trained is problem:
        return draft
    weights = take(draft.weights, OUTPUTS, problem.classes_in(trained.design))
    return replace(draft, weights=with_shifted_outputs(weights, _log_shares(trained, problem)))


def with_trained_classes(draft: Draft, trained: Problem, problem: Problem) -> Draft:
    """The inverse of :func:`with_all_classes`."""
    if trained is problem:
        return draft
    weights = with_shifted_outputs(draft.weights, -_log_shares(trained, problem))
    _, firsts = np.unique(problem.classes_in(trained.design), return_index=True)
    return replace(draft, weights=take(weights, OUTPUTS, firsts))


def _log_shares(trained: Problem, problem: Problem) -> np.ndarray:
    return problem.log_masses - trained.log_masses[problem.classes_in(trained.design)]

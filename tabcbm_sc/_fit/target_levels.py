"""Put linear concepts on the scale of the logits that they are to have."""

import numpy as np

from .._core.codes import means_by
from .._network.weights import linear_weights
from .draft import Draft
from .problem import Problem

_TINY = 1e-9


def at_levels(draft: Draft, problem: Problem, targets: np.ndarray, which: np.ndarray | bool = True) -> Draft:
    """Give the marked concepts' logits the mean and spread of their targets, in each stratum.

    ``targets`` are the problem's rows × concepts.
    """
    strata = problem.design.stratum_codes[problem.training]
    sums = draft.inputs_of(problem, problem.training) @ linear_weights(draft.weights)
    targets = targets[problem.training]
    sum_means, sizes = means_by(sums, strata, problem.design.n_strata)
    target_means, _ = means_by(targets, strata, problem.design.n_strata)
    scale = (targets - target_means[strata]).std(axis=0) / ((sums - sum_means[strata]).std(axis=0) + _TINY)
    gain = np.exp(draft.weights["gain"]["log"]) if "gain" in draft.weights else 1
    shifts = (target_means - scale * sum_means) / gain
    bias = np.median(shifts[sizes > 0], axis=0)

    linear = draft.weights["linear"]
    kernel = linear["kernel"] * np.where(which, scale, 1)
    draft = draft.with_arrays("linear", kernel=kernel, bias=np.where(which, bias, linear["bias"]))
    if problem.design.strata is None:
        return draft
    offsets = (shifts - bias) * (sizes[:, None] > 0)
    earlier = draft.weights.get("strata", {}).get("offset", 0)
    return draft.with_arrays("strata", offset=np.where(which, offsets, earlier))

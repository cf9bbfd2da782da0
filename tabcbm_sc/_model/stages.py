"""Steps that the recipes have in common."""

import numpy as np

from .journal import Journal
from .problem import Draft, Problem
from .training import Stage, row_losses, train
from .weights import Arrays


def schedule(rate: float, steps: int) -> np.ndarray:
    """Cosine decay."""
    return rate * (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2


def strengths(problem: Problem, draft: Draft, *, specificity: float) -> dict[str, float]:
    """The weight of each loss term that the draft has; ``specificity`` is the recipe's own choice."""
    config = problem.config
    chosen = specificity if config.specificity is None else config.specificity
    terms = {"task": 1.0, "specificity": chosen * problem.sparsity}
    if "rho" in draft.weights:
        terms |= {"coherence": config.coherence, "diversity": config.diversity}
    if problem.design.known is not None:
        terms["supervision"] = config.supervision
    return terms


def arrays(draft: Draft, problem: Problem) -> tuple[Arrays, Arrays]:
    return problem.arrays(draft.inputs, draft.k, places="columns" in draft.weights)


def run(draft: Draft, problem: Problem, stage: Stage, rng: np.random.Generator, journal: Journal) -> Draft:
    if not len(stage.learning_rates):
        return draft
    return draft.after(*train(draft.weights, *arrays(draft, problem), stage, rng, journal))


def clearly_better(challenger: Draft, holder: Draft, problem: Problem, *, z: float = 2.0) -> bool:
    """Whether the validation loss is lower by ``z`` standard errors."""
    new, old = (row_losses(one.weights, arrays(one, problem)[1]) for one in (challenger, holder))
    return bool((old - new).mean() > z * (old - new).std() / np.sqrt(len(old)))

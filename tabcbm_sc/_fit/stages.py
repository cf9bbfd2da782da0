"""Steps that the recipes have in common."""

import numpy as np

from .._config import Config
from .._network.backend import device
from .._network.journal import Journal
from .._network.loop import Stage, output_losses, row_outputs, train
from .._network.objective import Objective
from .._network.weights import Arrays
from .problem import Draft, Problem

LINEAR_HEAD = ("shortcut", "strata/kernel", "strata/bias")
_GPU_BATCH_FACTOR = 4


def schedule(rate: float, steps: int) -> np.ndarray:
    """Cosine decay."""
    return rate * (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2


def soft_and_hard(config: Config, steps: int) -> list[np.ndarray]:
    """One schedule, divided between soft and hard masks."""
    return np.split(schedule(config.learning_rate, steps), [round(steps * (1 - config.hard_fraction))])


def objective(problem: Problem, size: int) -> Objective:
    """By default, half of a class's share of the batch counts towards a concept's coherence."""
    return Objective(
        top=min(problem.config.coherence_rows or max(size // (2 * problem.design.n_codes), 1), size)
    )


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


def batch_size(problem: Problem, on_cpu: int) -> int:
    """A GPU takes no longer over several times the rows."""
    chosen = problem.config.batch_size or on_cpu * (1 if device() == "CPU" else _GPU_BATCH_FACTOR)
    return min(chosen, len(problem.training))


def arrays(draft: Draft, problem: Problem, rows: np.ndarray) -> Arrays:
    return problem.arrays(rows, draft.inputs, draft.k, places="columns" in draft.weights)


def run(draft: Draft, problem: Problem, stage: Stage, rng: np.random.Generator, journal: Journal) -> Draft:
    if not len(stage.learning_rates):
        return draft
    training, held = (arrays(draft, problem, rows) for rows in (problem.training, problem.validation))
    return draft.after(*train(draft.weights, training, held, stage, rng, journal))


def validation_losses(draft: Draft, problem: Problem) -> np.ndarray:
    held = arrays(draft, problem, problem.validation)
    return output_losses(row_outputs(draft.weights, held), held)


def validation_errors(draft: Draft, problem: Problem) -> np.ndarray:
    """Unlike the loss, these do not fall when a network merely grows surer."""
    if problem.design.values is not None:
        return validation_losses(draft, problem)
    held = arrays(draft, problem, problem.validation)
    return (row_outputs(draft.weights, held).argmax(axis=1) != held["codes"]) * 1.0


def clearly_lower(new: np.ndarray, old: np.ndarray, *, z: float, share: float = 0.0) -> bool:
    """Whether the mean over the same rows is lower by ``z`` standard errors, and by this share of itself."""
    return bool((old - new).mean() > max(z * (old - new).std() / np.sqrt(len(old)), share * old.mean()))

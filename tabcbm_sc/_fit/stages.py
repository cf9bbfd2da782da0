"""Steps that the recipes have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._config import Config, regularisers
from .._core.memory import release_freed_memory
from .._core.parallel import as_tasks, dask_client, on_workers
from .._core.rows import blocks
from .._core.turns import in_turns
from .._network import inference
from .._network.backend import is_card
from .._network.journal import Journal
from .._network.loop import train
from .._network.runs import row_losses
from .._network.schema import HARD, LABEL_PREDICTOR
from .._network.stage import Stage
from .._network.weights import Arrays, gate_logits, without
from .draft import Draft
from .problem import Problem

# The arrays of the label predictor's linear path, with or without strata.
LINEAR_PATH = [f"{part}/{key}" for part, keys in LABEL_PREDICTOR.items() if part != "head" for key in keys]
# A GPU takes no longer over several times the rows.
_GPU_BATCH_FACTOR = 4
_MOST_AT_ONCE = 5  # fits, each of which holds its training rows in memory


@dataclass(frozen=True)
class Trainer:
    """Runs stages on one problem."""

    problem: Problem
    rng: np.random.Generator
    journal: Journal

    def run(self, draft: Draft, stage: Stage) -> Draft:
        is_shut = (gate_logits(draft.weights) <= -HARD).all()
        if not stage.n_steps or is_shut:
            return draft
        release_freed_memory()
        weights = draft.weights
        training, held = (
            draft.rows_of(self.problem, rows) for rows in (self.problem.training, self.problem.validation)
        )
        if stage.rate_factors.get("columns") == 0:  # then they are looked up once, and not in every step
            for rows in (training, held):
                rows["x"] = inference.transform(weights, rows["x"])
            weights = without(weights, "columns")
        stage = replace(stage, constants=self._constants(draft, stage))
        weights, records = train(weights, training, held, stage, self.rng, self.journal)
        return replace(draft, weights=draft.weights | weights, records=draft.records + records)

    def _constants(self, draft: Draft, stage: Stage) -> Arrays:
        """By default, half of a class's share of the batch counts towards a concept's coherence."""
        sizes = {"n_inputs": len(draft.inputs), "n_concepts": draft.k}
        constants = {name: np.array(size, np.float32) for name, size in sizes.items()}
        if "coherence" in stage.loss_weights:
            half_a_class = max(stage.batch_size // (2 * self.problem.design.n_codes), 1)
            n_closest = min(self.problem.config.coherence_rows or half_a_class, stage.batch_size)
            constants["coherence_rows"] = np.array(n_closest, np.int32)
        return constants | stage.constants


def side_by_side[Output](function: Callable[..., Output], *sequences: Sequence[object]) -> list[Output]:
    """Map independent fits, on a Dask client's workers if there is one."""
    spread = on_this_machine if dask_client() is None else on_workers
    return spread(function, *sequences)


def on_this_machine[Output](function: Callable[..., Output], *sequences: Sequence[object]) -> list[Output]:
    """Map independent fits: each on a core, or so that a card trains several as one batch."""
    if not is_card():
        return as_tasks(function, *sequences, most=_MOST_AT_ONCE)
    groups = blocks(len(sequences[0]), _MOST_AT_ONCE)
    return [one for group in groups for one in in_turns(function, *(some[group] for some in sequences))]


def cosine_decay(rate: float, n_steps: int) -> np.ndarray:
    """Learning rates that fall from ``rate`` towards 0 (Loshchilov and Hutter 2017)."""
    return rate * (1 + np.cos(np.pi * np.arange(n_steps) / n_steps)) / 2


def soft_and_hard(config: Config, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """One schedule of learning rates, divided between soft and hard masks."""
    rates = cosine_decay(config.learning_rate, n_steps)
    n_soft = round(n_steps * (1 - config.hard_fraction))
    return rates[:n_soft], rates[n_soft:]


def loss_weights(problem: Problem, draft: Draft, *, specificity: float) -> dict[str, float]:
    """The weight of each loss term that the draft has; ``specificity`` is the recipe's own choice."""
    config = problem.config
    if config.specificity is not None:
        specificity = config.specificity
    weights = {"task": 1.0, "specificity": specificity * problem.sparsity}
    if "rho" in draft.weights and any(regularisers(config).values()):
        weights |= regularisers(config)
    if problem.design.known is not None:
        weights["supervision"] = config.supervision
    return weights


def batch_size(problem: Problem, on_cpu: int) -> int:
    """A card's batches repeat the rows of a small data set, since a size of their own would be compiled."""
    if is_card():
        return problem.config.batch_size or on_cpu * _GPU_BATCH_FACTOR
    return min(problem.config.batch_size or on_cpu, len(problem.training))


def validation_losses(draft: Draft, problem: Problem) -> np.ndarray:
    return row_losses(draft.weights, draft.rows_of(problem, problem.validation))

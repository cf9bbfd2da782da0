"""What the loop is told to do, and the noise that it draws for that.

All noise is drawn with NumPy, so a seed means the same on every backend and no global seed is touched.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from .._core.adam import Adam
from .._core.rows import blocks
from . import inference
from .copula import copula_noise
from .objective import Objective, concept_objective
from .weights import Arrays, Weights, gate_logits, is_hard

# A number or an array for each "part" or "part/key" of the weights.
type ByArray = Mapping[str, float | np.ndarray]

ADAM = Adam(beta_1=0.9, beta_2=0.999, floor=1e-14)  # Keras's defaults
# Pools of gate noise, as draws and the rows that they are mixed from. A draw for each row needs more.
_SHARED_POOL = (128, 512)
_POOL_BY_ROW = (4096, 8192)


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    objective: Objective = concept_objective
    loss_weights: Mapping[str, float]  # of each term of the objective
    learning_rates: np.ndarray  # one for each step
    batch_size: int
    rate_factors: ByArray = field(default_factory=dict)  # on the learning rate; 0 freezes
    movable: ByArray = field(default_factory=dict)  # a further factor, of 0 or 1
    anchors: ByArray = field(default_factory=dict)  # penalties on the squared distance from the start
    decays: ByArray = field(default_factory=dict)  # penalties on the squared distance from zero
    kept_shares: ByArray = field(default_factory=dict)  # of a weight's start; above 0, it keeps its sign
    constants: Arrays = field(default_factory=dict)  # join every batch as they are
    jitter: float = 0.0  # the standard deviation of noise on the concepts' logits
    dropout: float = 0.0  # the share of inputs that a row loses
    gates_by_row: bool = False
    check_every: int = 25  # steps
    patience: int | None = None  # checks without a better validation loss; then the best weights return
    validate: bool = True

    @property
    def n_steps(self) -> int:
        return len(self.learning_rates)


class Plan(NamedTuple):
    """The steps between two checks."""

    by_step: Arrays  # rows, draws of noise and Adam's step size
    shared: Arrays  # rows take their places in a batch by chance, so one pattern of dropout serves all steps

    @property
    def n_steps(self) -> int:
        return len(self.by_step["rows"])


def gate_noise(stage: Stage, weights: Weights, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws × inputs. Noise does not depend on the weights, so steps take it from this pool."""
    n_rows, n_inputs = x.shape
    n_draws, n_mixed = _POOL_BY_ROW if stage.gates_by_row else _SHARED_POOL
    if is_hard(weights):
        return np.zeros((n_draws, n_inputs), np.float32)
    mixed = rng.choice(n_rows, min(n_mixed, n_rows), replace=False)
    return copula_noise(inference.transform(weights, x[mixed]), n_draws, rng)


def plans(
    stage: Stage, weights: Weights, n_rows: int, n_draws: int, rng: np.random.Generator
) -> Iterator[Plan]:
    n_inputs, k = gate_logits(weights).shape
    size = stage.batch_size
    step_sizes = ADAM.step_sizes(stage.learning_rates).astype(np.float32)
    draws_a_step = (k, size) if stage.gates_by_row else (k,)
    queue = np.empty(0, np.int32)
    for steps in blocks(stage.n_steps, stage.check_every):
        n_steps = len(step_sizes[steps])
        n_needed = n_steps * size
        if len(queue) < n_needed:
            epochs = [rng.permutation(n_rows) for _ in range(ceil(n_needed / n_rows))]
            queue = np.concatenate([queue, *epochs], dtype=np.int32)
        by_step = {
            "step_size": step_sizes[steps],
            "rows": queue[:n_needed].reshape(n_steps, size),
            "draws": rng.integers(n_draws, size=(n_steps, *draws_a_step), dtype=np.int32),
        }
        queue = queue[n_needed:]
        if stage.jitter:
            by_step["jitter"] = np.float32(stage.jitter) * rng.standard_normal((n_steps, size, k), np.float32)
        shared = {}
        if stage.dropout:
            kept = rng.random((size, n_inputs), np.float32) >= stage.dropout
            shared["dropout"] = kept * np.float32(1 / (1 - stage.dropout))
        yield Plan(by_step, shared)

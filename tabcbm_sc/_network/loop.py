"""The training loop that every recipe and stage shares.

The data stay on the device, and one compiled call runs all steps between two checks.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache

import numpy as np

from .._core.namespace import NUMPY, Tensor
from . import backend, lanes
from .backend import compiled, load_keras, on_device, ops
from .forward import Tensors
from .journal import Journal, Record
from .objective import Objective, Terms
from .packing import Packing
from .runs import Run
from .shortlists import Shortlists
from .stage import Plan, Stage
from .step import Fixed, Pull, Variable, settings_by_weight, step
from .weights import Arrays, Weights

# More than the kinds of networks and objectives in all recipes, so that a later fit traces nothing.
_MOST_TRACED = 32
# Weights × rows of a batch. Up to this, a second core made a step no faster.
_SMALL_STEP = 500_000_000

# The weights, and the sum of each loss term over the steps so far.
type _State = tuple[Variable, Terms]


def train(
    weights: Weights, rows: Arrays, held: Arrays, stage: Stage, rng: np.random.Generator, journal: Journal
) -> tuple[Weights, list[Record]]:
    """Run one stage on ``rows``, and validate on ``held``. Their arrays have one entry for each row.

    Return the weights, and the records of the steps that led to them.
    """
    run = Run(weights, rows, held, stage, rng, journal)
    if backend.is_card() and lanes.can_pad(stage):
        lanes.train_beside_others(run)
    else:
        _train_alone(run)
    return run.weights, run.records[: run.n_kept]


def _train_alone(run: Run) -> None:
    stage = run.stage
    weights = run.weights
    settings = settings_by_weight(weights, stage)
    constants = stage.constants
    lists = Shortlists.of(weights)
    if lists is not None:
        weights = lists.narrowed(weights)
        settings = list(map(lists.narrowed, settings))
        constants = constants | {"sources": lists.sources}
    packing = Packing(NUMPY, weights)
    pull = Pull(*map(packing.pack, settings))
    fixed = on_device(Fixed(run.rows, run.gate_noise, constants, stage.loss_weights, pull))
    start = on_device(weights)
    variable = on_device(Variable.at_rest(packing.pack(weights)))
    is_small = variable.value.shape[0] * stage.batch_size < _SMALL_STEP
    while (plan := run.next_plan()) is not None:
        arguments = (variable, on_device(plan), fixed, start)
        variable, sums = _compiled_steps(stage.objective, _outline(arguments))(*arguments, is_small=is_small)
        current = packing.unpack(np.array(variable.value))
        if lists is not None:
            current = lists.widened(current, run.weights)
        run.check(current, {name: float(total) for name, total in sums.items()}, plan.n_steps)


def _outline(nested: object) -> Hashable:
    """The names and ranks of nested tensors: what a trace depends on."""
    return tuple((path, len(leaf.shape)) for path, leaf in load_keras().tree.flatten_with_path(nested))


@lru_cache(maxsize=_MOST_TRACED)
def _compiled_steps(objective: Objective, _outline: Hashable) -> Callable[..., _State]:
    def run_steps(variable: Variable, plan: Plan, fixed: Fixed, start: Tensors) -> _State:
        packing = Packing(ops, start)

        def advance(number: Tensor, state: _State) -> _State:
            variable, sums = state
            now = {name: values[number] for name, values in plan.by_step.items()}
            moved, terms = step(objective, packing, variable, {**now, **plan.shared}, fixed)
            return moved, {name: total + terms[name] for name, total in sums.items()}

        sums = {name: ops.zeros(()) for name in ("loss", *fixed.loss_weights)}
        return ops.fori_loop(0, ops.shape(plan.by_step["rows"])[0], advance, (variable, sums))

    return compiled(run_steps, any_size=True)

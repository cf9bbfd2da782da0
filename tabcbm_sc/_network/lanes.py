"""Train on a card: padded runs, each in a lane of one batch, through programs that are compiled once."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._core.namespace import NUMPY, Tensor
from .._core.rows import blocks
from .._core.turns import together
from . import padding
from .backend import compiled, map_leaves, on_device, ops
from .objective import Minibatch, Terms, concept_objective
from .packing import Packing
from .padding import Sizes
from .runs import Run
from .stage import Plan, Stage
from .step import Fixed, Pull, Variable, settings_by_weight, step
from .weights import Weights

_MOST_PROGRAMS = 32  # several sizes of each kind of network in the default recipes
# For the weights that padding adds: they stay where they are.
_IDLE = Pull(rate=0, slope=0, offset=0, floor=-np.inf, ceiling=np.inf)

# With a first axis of lanes: the weights, and the sum of each loss term over the steps so far.
type _State = tuple[Variable, Terms]


class _Program(NamedTuple):
    kind: Hashable
    sizes: Sizes
    n_lanes: int
    run_steps: Callable[..., _State]


_programs: deque[_Program] = deque(maxlen=_MOST_PROGRAMS)


def can_pad(stage: Stage) -> bool:
    """The paper's stages fill a card by themselves, and are far longer than their compilation."""
    return stage.objective is concept_objective and not stage.gates_by_row


def train_beside_others(run: Run) -> None:
    """The others are those of the fits that take turns with this one."""
    together(_train_all, run)


def _train_all(runs: list[Run]) -> None:
    by_kind = defaultdict(list)
    for run in runs:
        by_kind[padding.kind_of(run)].append(run)
    for kind, alike in by_kind.items():
        program = _program_for(kind, alike)
        for block in blocks(len(alike), program.n_lanes):
            _train_in_lanes(program, alike[block])


def _program_for(kind: Hashable, runs: list[Run]) -> _Program:
    """One that exists is faster than a new one, even if it has too few lanes or too many."""
    needed = [padding.sizes_of(run) for run in runs]
    suitable = [one for one in _programs if one.kind == kind and padding.suits(one.sizes, needed)]
    if suitable:
        return min(suitable, key=lambda one: abs(one.n_lanes - len(runs)))
    sizes = padding.with_room(needed)
    like = padding.padded_weights(runs[0].weights, sizes)
    _programs.append(_Program(kind, sizes, len(runs), _compiled_steps(like)))
    return _programs[-1]


def _train_in_lanes(program: _Program, runs: list[Run]) -> None:
    sizes = program.sizes
    starts = [padding.padded_weights(run.weights, sizes) for run in runs]
    packing = Packing(NUMPY, starts[0])
    variables = _stacked([Variable.at_rest(packing.pack(start)) for start in starts], program.n_lanes)
    fixed = _stacked([_padded_fixed(run, packing, sizes) for run in runs], program.n_lanes)
    while any(plans := [run.next_plan() for run in runs]):
        n_steps = np.zeros(program.n_lanes, np.int32)
        n_steps[: len(runs)] = [plan.n_steps if plan else 0 for plan in plans]
        stand_in = next(filter(None, plans))  # for a lane that has ended, and takes no step
        padded = [padding.padded_plan(plan or stand_in, sizes) for plan in plans]
        plan = _stacked(padded, program.n_lanes)
        variables, sums = program.run_steps(variables, plan, fixed, on_device(n_steps))
        values, sums = map_leaves(np.array, (variables.value, sums))
        for lane in np.flatnonzero(n_steps):
            current = padding.unpadded(packing.unpack(values[lane]), runs[lane].weights)
            own_sums = {name: float(totals[lane]) for name, totals in sums.items()}
            runs[lane].check(current, own_sums, int(n_steps[lane]))


def _padded_fixed(run: Run, packing: Packing, sizes: Sizes) -> Fixed:
    settings = zip(settings_by_weight(run.weights, run.stage), _IDLE, strict=True)
    return Fixed(
        rows=padding.padded_rows(run.rows, sizes),
        gate_noise=padding.padded_arrays({"gate_noise": run.gate_noise}, sizes)["gate_noise"],
        constants=padding.padded_arrays(run.stage.constants, sizes),
        loss_weights=run.stage.loss_weights,
        pull=Pull(*(packing.pack(padding.padded_weights(field, sizes, idle)) for field, idle in settings)),
    )


def _stacked[Nested](by_lane: Sequence[Nested], n_lanes: int) -> Nested:
    """On the device. Spare lanes repeat the first."""
    lanes = [on_device(one) for one in by_lane]
    lanes += lanes[:1] * (n_lanes - len(lanes))
    return map_leaves(lambda *leaves: ops.stack(leaves), *lanes)


def _compiled_steps(like: Weights) -> Callable[..., _State]:
    packing = Packing(ops, like)

    def in_one_lane(arguments: tuple[Variable, Minibatch, Fixed]) -> _State:
        return step(concept_objective, packing, *arguments)

    def run_steps(variables: Variable, plan: Plan, fixed: Fixed, n_steps: Tensor) -> _State:
        def advance(number: Tensor, state: _State) -> _State:
            variables, sums = state
            now = {name: ops.take(values, number, axis=1) for name, values in plan.by_step.items()}
            moved, terms = ops.vectorized_map(in_one_lane, (variables, {**now, **plan.shared}, fixed))
            is_on = number < n_steps
            variables = map_leaves(lambda new, old: ops.where(is_on[:, None], new, old), moved, variables)
            return variables, {
                name: total + ops.where(is_on, terms[name], 0.0) for name, total in sums.items()
            }

        sums = {name: ops.zeros(n_steps.shape) for name in ("loss", *fixed.loss_weights)}
        return ops.fori_loop(0, ops.max(n_steps), advance, (variables, sums))

    return compiled(run_steps, any_size=False)

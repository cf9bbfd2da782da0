"""Pad a run to the sizes of a compiled program. XLA compiles each shape anew, for longer than a stage takes.

What is added cannot matter: no plan draws the new rows, the new inputs are behind shut gates, nothing
reads the new concepts, and none of their weights may move.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import ceil

import numpy as np

from .runs import Run
from .schema import CONCEPTS, INPUTS, SLOTS
from .stage import Plan
from .weights import Arrays, Weights, each_weight, gate_logits, mapped

type Sizes = dict[str, int]

_ROWS = "rows"
_STEPS = "steps"
# The axes that vary between seeds, runs and folds, and the least room on each.
_LEAST = {_ROWS: 1024, INPUTS: 64, CONCEPTS: 16, SLOTS: 192, _STEPS: 256}
# A new program has this much more room than its first run needs: enough for all rows after a fold's.
_ROOM = 1.3
# It serves later runs unless it is so many times too large on some axis.
_MOST_WASTE = 8
# The leading axes of the arrays beside the weights. An empty name is an axis that is not padded.
_AXES = {
    "x": (_ROWS, INPUTS),
    "known": (_ROWS, CONCEPTS),
    "known_weights": (_ROWS, CONCEPTS),
    "plain_values": (INPUTS, SLOTS),
    "links": (INPUTS, SLOTS),
    "gate_noise": ("", INPUTS),
    "dropout": ("", INPUTS),
    "draws": (_STEPS, CONCEPTS),
    "jitter": (_STEPS, "", CONCEPTS),
}


def sizes_of(run: Run) -> Sizes:
    n_inputs, k = gate_logits(run.weights).shape
    n_slots = run.weights["columns"]["values"].shape[1] if "columns" in run.weights else 0
    n_rows = len(run.rows["x"])
    return {_ROWS: n_rows, INPUTS: n_inputs, CONCEPTS: k, SLOTS: n_slots, _STEPS: run.stage.check_every}


def with_room(needed: Sequence[Sizes]) -> Sizes:
    return {axis: max(least, *(ceil(_ROOM * one[axis]) for one in needed)) for axis, least in _LEAST.items()}


def suits(sizes: Sizes, needed: Sequence[Sizes]) -> bool:
    fresh = with_room(needed)
    return all(
        one[axis] <= size <= _MOST_WASTE * fresh[axis] for one in needed for axis, size in sizes.items()
    )


def kind_of(run: Run) -> Hashable:
    """All that a program depends on, but for the sizes that padding changes."""
    stage = run.stage

    def fixed_sizes() -> Iterator[Hashable]:
        for weight in each_weight(run.weights):
            sizes = zip(weight.spec.axes, weight.array.shape, strict=True)
            yield weight.part, weight.key, *(size for axis, size in sizes if axis not in _LEAST)
        for name, array in run.rows.items():
            yield name, array.shape[len(_AXES.get(name, (_ROWS,))) :]

    switches = (
        frozenset(stage.loss_weights),
        frozenset(stage.constants),
        stage.jitter > 0,
        stage.dropout > 0,
    )
    return frozenset(fixed_sizes()), stage.batch_size, switches


def padded_weights(weights: Weights, sizes: Sizes, fill: float | None = None) -> Weights:
    """By default with the values of an input that no concept reads."""
    return mapped(
        lambda one: _padded(one.array, one.spec.axes, sizes, one.spec.unread if fill is None else fill),
        weights,
    )


def unpadded(weights: Weights, like: Weights) -> Weights:
    return mapped(lambda one: weights[one.part][one.key][tuple(map(slice, one.array.shape))].copy(), like)


def padded_arrays(arrays: Mapping[str, np.ndarray], sizes: Sizes, leading: str = "") -> Arrays:
    return {name: _padded(array, _AXES.get(name, (leading,)), sizes) for name, array in arrays.items()}


def padded_rows(rows: Arrays, sizes: Sizes) -> Arrays:
    return padded_arrays(rows, sizes, _ROWS)


def padded_plan(plan: Plan, sizes: Sizes) -> Plan:
    return Plan(padded_arrays(plan.by_step, sizes, _STEPS), padded_arrays(plan.shared, sizes))


def _padded(array: np.ndarray, axes: Sequence[str | int], sizes: Sizes, fill: float = 0) -> np.ndarray:
    shape = list(np.shape(array))
    for position, axis in enumerate(axes[: len(shape)]):
        shape[position] = sizes.get(str(axis), shape[position])
    whole = np.full(shape, fill, np.asarray(array).dtype)
    whole[tuple(map(slice, np.shape(array)))] = array
    return whole

"""A network as plain arrays, which is how it is made, edited and stored.

Sizes are U inputs, k concepts, L outputs and S strata. Only ``gates`` and ``head`` are always there.

======== ============================================================================================
columns  ``values`` (U, slots): what each slot of a table column stands for
gates    ``logits`` (U, k) of the masks
linear   ``kernel`` (U, k) and ``bias`` (k): the coordinate of ρ that meets a constant in φ
phi      ``kernel_0`` (U, width), ``bias_0`` (width), ``kernel_1``, ...: shared by all concepts;
         ``centre_i`` and ``scale_i`` standardise the input of a layer that has them
rho      ``kernel_0`` (U, k, width), ``bias_0`` (k, width), ``kernel_1`` (k, width, width), ...
gain     ``log`` (k): a factor on each concept's logit
cosine   ``threshold`` (1): scores are cosines, and 0 below this
strata   ``offset`` (S, k) of the logits; ``kernel`` (S, k, L) and ``bias`` (S, L) of the outputs
shortcut ``kernel_0`` (k, L) and ``bias_0`` (L): the label predictor's linear path
head     ``kernel_0`` (k, width), ``bias_0`` (width), ``kernel_1``, ...: its ReLU path
======== ============================================================================================
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

Arrays = dict[str, np.ndarray]
Weights = dict[str, Arrays]

# A logit this far from zero makes a gate exactly 0 or 1.
HARD = 1e4
# The arrays whose first axis runs over the inputs.
BY_INPUT = frozenset(
    {("columns", "values"), ("gates", "logits"), ("linear", "kernel"), ("rho", "kernel_0")}
    | {("phi", key) for key in ("kernel_0", "centre_0", "scale_0")}
)


def mapped(function: Callable[[str, str, np.ndarray], np.ndarray], weights: Weights) -> Weights:
    """Apply a function of part, key and array to every array."""
    return {
        part: {key: function(part, key, array) for key, array in arrays.items()}
        for part, arrays in weights.items()
    }


def random_stack(
    sizes: Sequence[int], rng: np.random.Generator, *, copies: int | None = None, last_gain: float = 1.0
) -> Arrays:
    """Draw a ReLU network with the given input, hidden and output sizes, or one for each concept."""
    lead = () if copies is None else (copies,)
    arrays = {}
    for depth, (n_in, n_out) in enumerate(pairwise(sizes)):
        gain = last_gain if depth == len(sizes) - 2 else 1.0
        shape = (n_in, *lead, n_out) if depth == 0 else (*lead, n_in, n_out)
        arrays[f"kernel_{depth}"] = rng.normal(0, gain / np.sqrt(n_in), shape).astype(np.float32)
        arrays[f"bias_{depth}"] = np.zeros((*lead, n_out), np.float32)
    return arrays


def with_arrays(weights: Weights, part: str, **arrays: np.ndarray) -> Weights:
    return {**weights, part: {**weights.get(part, {}), **arrays}}


def without(weights: Weights, *parts: str) -> Weights:
    return {part: arrays for part, arrays in weights.items() if part not in parts}


def with_masks(weights: Weights, members: np.ndarray) -> Weights:
    """Fix every gate at 0 or 1."""
    return with_arrays(weights, "gates", logits=np.where(members, HARD, -HARD).astype(np.float32))


def take_inputs(weights: Weights, inputs: np.ndarray) -> Weights:
    return mapped(lambda part, key, array: array[inputs] if (part, key) in BY_INPUT else array, weights)


def take_concepts(weights: Weights, concepts: np.ndarray) -> Weights:
    def take(part: str, key: str, array: np.ndarray) -> np.ndarray:
        if part in {"gates", "linear", "gain", "rho"}:
            return np.take(array, concepts, axis=int((part, key) in BY_INPUT))
        if part == "strata" and key != "bias":
            return array[:, concepts]
        return array[concepts] if part in {"shortcut", "head"} and key == "kernel_0" else array

    return mapped(take, weights)

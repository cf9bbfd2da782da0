"""Make and edit a network's weights, which are plain arrays by part and key (see ``schema``)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .schema import CONCEPTS, HARD, INPUTS, LABEL_PREDICTOR, OUTPUTS, Spec, specs

type Arrays = dict[str, np.ndarray]
type Weights = dict[str, Arrays]


class Weight(NamedTuple):
    part: str
    key: str
    array: np.ndarray
    spec: Spec

    @property
    def is_by_input(self) -> bool:
        return self.spec.axes[0] == INPUTS


def each_weight(weights: Weights) -> Iterator[Weight]:
    for part, arrays in weights.items():
        described = specs(part, arrays)
        for key, array in arrays.items():
            yield Weight(part, key, array, described[key])


def mapped(function: Callable[[Weight], np.ndarray], weights: Weights) -> Weights:
    result: Weights = {part: {} for part in weights}
    for weight in each_weight(weights):
        result[weight.part][weight.key] = function(weight)
    return result


def gate_logits(weights: Weights) -> np.ndarray:
    """Inputs × concepts."""
    return weights["gates"]["logits"]


def is_hard(weights: Weights) -> bool:
    """Whether every gate is fixed at 0 or 1."""
    return bool((np.abs(gate_logits(weights)) >= HARD).all())


def linear_weights(weights: Weights) -> np.ndarray:
    """Inputs × concepts: what a unit of each input adds to each logit, along the linear path."""
    gain = np.exp(weights["gain"]["log"]) if "gain" in weights else 1
    return weights["linear"]["kernel"] * expit(gate_logits(weights)) * gain


def random_stack(
    sizes: Sequence[int], rng: np.random.Generator, *, copies: int | None = None, last_gain: float = 1.0
) -> Arrays:
    """Draw a ReLU network with the given input, hidden and output sizes, or one for each concept.

    A kernel has the variance 1 / inputs (LeCun et al. 1998), and the last is multiplied by ``last_gain``.
    """
    each = () if copies is None else (copies,)
    last = len(sizes) - 2
    arrays = {}
    for layer, (n_in, n_out) in enumerate(pairwise(sizes)):
        gain = last_gain if layer == last else 1.0
        shape = (n_in, *each, n_out) if layer == 0 else (*each, n_in, n_out)
        arrays[f"kernel_{layer}"] = rng.normal(0, gain / np.sqrt(n_in), shape).astype(np.float32)
        arrays[f"bias_{layer}"] = np.zeros((*each, n_out), np.float32)
    return arrays


def with_arrays(weights: Weights, part: str, **arrays: np.ndarray) -> Weights:
    """Add or replace arrays of one part."""
    single = {key: array.astype(np.float32, copy=False) for key, array in arrays.items()}
    return {**weights, part: weights.get(part, {}) | single}


def without(weights: Weights, part: str) -> Weights:
    return {name: arrays for name, arrays in weights.items() if name != part}


def with_masks(weights: Weights, members: np.ndarray) -> Weights:
    """Fix every gate at 0 or 1."""
    return with_arrays(weights, "gates", logits=np.where(members, HARD, -HARD))


def take(weights: Weights, axis: str, positions: np.ndarray) -> Weights:
    """Keep some of the inputs, or of the concepts."""

    def taken(weight: Weight) -> np.ndarray:
        if axis not in weight.spec.axes:
            return weight.array
        return np.take(weight.array, positions, axis=weight.spec.axes.index(axis))

    return mapped(taken, weights)


def with_more_inputs(weights: Weights, positions: np.ndarray, n_inputs: int) -> Weights:
    """Put the present inputs at ``positions`` among ``n_inputs``. No concept reads the new ones."""

    def widened(weight: Weight) -> np.ndarray:
        if not weight.is_by_input:
            return weight.array
        whole = np.full((n_inputs, *weight.array.shape[1:]), weight.spec.unread, np.float32)
        whole[positions] = weight.array
        return whole

    return mapped(widened, weights)


def with_shifted_outputs(weights: Weights, shift: np.ndarray) -> Weights:
    """Add to the label predictor's outputs, through one of the biases that they are a sum of."""
    bias = next(
        one for one in each_weight(weights) if one.key.startswith("bias") and OUTPUTS in one.spec.axes
    )
    return with_arrays(weights, bias.part, **{bias.key: bias.array + shift})


def with_more_concepts(weights: Weights, more: Weights) -> Weights:
    """Append the concepts of a network on the same inputs. They are 0 in the arrays that it lacks."""
    k = gate_logits(more).shape[1]

    def joined(weight: Weight) -> np.ndarray:
        if CONCEPTS not in weight.spec.axes:
            return weight.array
        axis = weight.spec.axes.index(CONCEPTS)
        zeros = np.zeros_like(np.take(weight.array, [0] * k, axis=axis))
        return np.concatenate([weight.array, more.get(weight.part, {}).get(weight.key, zeros)], axis=axis)

    return mapped(joined, weights)


def with_turned_concepts(weights: Weights, which: np.ndarray) -> Weights:
    """Make the marked linear scores 1 − score. The label predictor gives what it gave."""
    weights = _with_absorbed(weights, which)

    def turned(weight: Weight) -> np.ndarray:
        if CONCEPTS not in weight.spec.axes or weight.part in ("gates", "gain"):
            return weight.array
        return np.where(by_concept(which, weight), -weight.array, weight.array)

    return mapped(turned, weights)


def by_concept(values: np.ndarray, weight: Weight) -> np.ndarray:
    """A value for each concept, shaped to broadcast against the weight."""
    return values.reshape([-1 if axis == CONCEPTS else 1 for axis in weight.spec.axes])


def with_fewer_concepts(weights: Weights, kept: np.ndarray, mean_scores: np.ndarray) -> Weights:
    """Keep some concepts. The label predictor goes on as if the others were at their mean scores."""
    is_dropped = ~np.isin(np.arange(len(mean_scores)), kept)
    return take(with_unread_concepts(weights, is_dropped, mean_scores), CONCEPTS, kept)


def with_unread_concepts(weights: Weights, which: np.ndarray, mean_scores: np.ndarray) -> Weights:
    """The label predictor goes on as if the marked concepts were at their mean scores."""

    def unread(weight: Weight) -> np.ndarray:
        return weight.array * by_concept(~which, weight) if _reads_scores(weight) else weight.array

    return mapped(unread, _with_absorbed(weights, mean_scores * which))


def movable(weights: Weights, is_read: np.ndarray, is_learning: np.ndarray) -> dict[str, np.ndarray]:
    """For each "part/key": where the label predictor reads a concept, or a concept's own weights learn.

    What all concepts share stays as it is.
    """

    def of(weight: Weight) -> np.ndarray:
        if CONCEPTS in weight.spec.axes:
            return by_concept(is_read if _reads_scores(weight) else is_learning, weight)
        return np.array(weight.part in LABEL_PREDICTOR)

    return {f"{weight.part}/{weight.key}": of(weight) for weight in each_weight(weights)}


def _reads_scores(weight: Weight) -> bool:
    return weight.part in LABEL_PREDICTOR and weight.key == LABEL_PREDICTOR[weight.part][0]


def _with_absorbed(weights: Weights, scores: np.ndarray) -> Weights:
    """Add what the label predictor makes of these scores to its biases."""
    for part, (kernel, bias) in LABEL_PREDICTOR.items():
        if kernel in weights.get(part, ()):
            weights = with_arrays(
                weights, part, **{bias: weights[part][bias] + scores @ weights[part][kernel]}
            )
    return weights

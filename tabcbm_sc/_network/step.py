"""One step of training, as a pure function of tensors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._core.adam import Moments
from .._core.namespace import Tensor
from .backend import ops, with_gradient
from .forward import Tensors
from .objective import Minibatch, Objective, Terms
from .packing import Packing
from .stage import ADAM, ByArray, Stage
from .weights import Weight, Weights, mapped


class Variable(NamedTuple):
    """The packed weights, with Adam's state."""

    value: Tensor
    moments: Moments

    @classmethod
    def at_rest(cls, value: np.ndarray) -> "Variable":
        return cls(value, Moments(np.zeros_like(value), np.zeros_like(value)))


class Pull(NamedTuple):
    """What acts on the packed weights besides the loss. Its penalties' gradient is slope · value − offset."""

    rate: Tensor
    slope: Tensor
    offset: Tensor
    floor: Tensor
    ceiling: Tensor


class Fixed(NamedTuple):
    """What stays the same through a stage."""

    rows: Minibatch
    gate_noise: Tensor  # draws × inputs
    constants: Minibatch
    loss_weights: Mapping[str, Tensor]
    pull: Pull


def settings_by_weight(weights: Weights, stage: Stage) -> list[Weights]:
    """The fields of a ``Pull``, before packing.

    The gradient of anchor · (w − start)² + decay · w² is 2(anchor + decay) · w − 2 · anchor · start.
    """

    def setting(settings: ByArray, weight: Weight, default: float = 0) -> np.ndarray:
        value = settings.get(f"{weight.part}/{weight.key}", settings.get(weight.part, default))
        return np.broadcast_to(np.float32(value if weight.spec.trainable else 0), weight.array.shape)

    def bound(weight: Weight, side: int) -> np.ndarray:
        kept = setting(stage.kept_shares, weight) * weight.array
        return np.where(side * kept > 0, kept, -side * np.inf)

    fields = Pull(
        rate=lambda one: setting(stage.rate_factors, one, 1) * setting(stage.movable, one, 1),
        slope=lambda one: 2 * (setting(stage.anchors, one) + setting(stage.decays, one)),
        offset=lambda one: 2 * setting(stage.anchors, one) * one.array,
        floor=lambda one: bound(one, 1),
        ceiling=lambda one: bound(one, -1),
    )
    return [mapped(field, weights) for field in fields]


def step(
    objective: Objective, packing: Packing, variable: Variable, now: Minibatch, fixed: Fixed
) -> tuple[Variable, Terms]:
    """``now`` is one step of a plan. Return the moved weights, and the loss with its terms."""
    rows = {name: ops.take(values, now["rows"], axis=0) for name, values in fixed.rows.items()}
    gate_noise = ops.take(fixed.gate_noise, now["draws"], axis=0)
    batch = {**now, **rows, **fixed.constants, "gate_noise": gate_noise}

    def loss(weights: Tensors) -> tuple[Tensor, Terms]:
        terms = objective(weights, batch)
        total = sum(weight * terms[name] for name, weight in fixed.loss_weights.items())
        return total, {"loss": total} | {name: terms[name] for name in fixed.loss_weights}

    gradients, terms = with_gradient(loss, packing.unpack(variable.value))
    pull = fixed.pull
    penalised = packing.pack(gradients) + pull.slope * variable.value - pull.offset
    move, moments = ADAM.step(ops, variable.moments, penalised, now["step_size"] * pull.rate)
    value = ops.minimum(ops.maximum(variable.value - move, pull.floor), pull.ceiling)
    return Variable(value, moments), terms

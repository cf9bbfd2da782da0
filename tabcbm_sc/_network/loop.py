"""The training loop that every recipe and stage shares.

The data stay on the device, and one compiled call runs all steps between two checks.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .._core.adam import Moments
from .._core.namespace import NUMPY, Tensor
from . import inference
from .backend import compiled, keras, ops, with_gradient
from .journal import Journal, Record
from .objective import Minibatch, Objective, Terms
from .packing import Packing
from .schema import has_label_predictor
from .stage import ADAM, ByArray, Stage, noise_pools, plans
from .weights import Arrays, Weight, Weights, mapped

# More than the networks and objectives of one table fit, so that the next fit compiles nothing.
_MOST_COMPILED = 12


class _Variable(NamedTuple):
    """One of the packed tensors, with Adam's state."""

    value: Tensor
    moments: Moments


class _Pull(NamedTuple):
    """What acts on a packed tensor besides the loss. Its penalties' gradient is slope · value − offset."""

    rate: Tensor
    slope: Tensor
    offset: Tensor
    floor: Tensor
    ceiling: Tensor


class _Fixed(NamedTuple):
    """What stays the same through a stage."""

    rows: Minibatch
    pools: Minibatch
    constants: Minibatch
    loss_weights: Mapping[str, Tensor]
    pulls: list[_Pull]


# The variables, and the sum of each loss term over the steps so far.
type _State = tuple[list[_Variable], Terms]


def train(
    weights: Weights, rows: Arrays, held: Arrays, stage: Stage, rng: np.random.Generator, journal: Journal
) -> tuple[Weights, list[Record]]:
    """Run one stage on ``rows``, and validate on ``held``. Their arrays have one entry for each row.

    Return the weights, and the records of the steps that led to them.
    """
    packing = Packing.of(weights)
    pools = noise_pools(stage, weights, rows["x"], rng)
    loss_weights = {name: np.float32(weight) for name, weight in stage.loss_weights.items()}
    fixed = _on_device(_Fixed(rows, pools, stage.constants, loss_weights, _pulls(packing, weights, stage)))
    variables = _on_device([_at_rest(value) for value in packing.pack(weights)])

    records: list[Record] = []
    least_loss = np.inf
    n_kept = 0
    journal.begin(stage.name, stage.n_steps)
    for plan in plans(stage, weights, len(rows["x"]), pools, rng):
        arguments = (variables, _on_device(plan), fixed)
        run_steps = _compiled_steps(packing, stage.objective, _outline(arguments))
        variables, sums = run_steps(*arguments)
        n_steps = len(plan["rows"])
        means = {name: float(total) / n_steps for name, total in sums.items()}
        if not np.isfinite(means["loss"]):
            raise FloatingPointError(
                "Training diverged. Lower `learning_rate` or the loss weights in `config`."
            )
        current = packing.unpack(NUMPY, [np.array(variable.value) for variable in variables])
        loss = float(row_losses(current, held).mean()) if stage.validate else np.nan
        records.append(Record(stage.name, n_steps, means, loss))
        journal.advance(n_steps)
        if stage.patience is None or loss < least_loss:
            weights = current
            least_loss = loss
            n_kept = len(records)
        elif len(records) - n_kept >= stage.patience:
            break
    return weights, records[:n_kept]


def row_losses(weights: Weights, rows: Arrays) -> np.ndarray:
    """Each row's task loss, or without a label that of its concepts. No noise is added."""
    strata = rows.get("strata")
    logits, scores = inference.activity_and_scores(weights, inference.transform(weights, rows["x"]), strata)
    if not has_label_predictor(weights):
        entropies = np.logaddexp(0, logits) - rows["known"] * logits
        return (rows["known_weights"] * entropies).mean(axis=1) / rows["known_weights"].mean()
    return output_losses(inference.outputs(weights, scores, strata), rows)


def output_losses(outputs: np.ndarray, rows: Arrays) -> np.ndarray:
    outputs = outputs + rows.get("offsets", 0)
    if "values" in rows:
        return (outputs[:, 0] - rows["values"]) ** 2
    log_proba = log_softmax(outputs, axis=1)
    return -log_proba[np.arange(len(outputs)), rows["codes"]] * rows["row_weights"]


def _at_rest(value: np.ndarray) -> _Variable:
    return _Variable(value, Moments(np.zeros_like(value), np.zeros_like(value)))


def _on_device[Nested](nested: Nested) -> Nested:
    return keras.tree.map_structure(ops.convert_to_tensor, nested)


def _outline(nested: object) -> Hashable:
    """The names and ranks of nested tensors: what compiled steps depend on."""
    return tuple((path, len(leaf.shape)) for path, leaf in keras.tree.flatten_with_path(nested))


def _pulls(packing: Packing, weights: Weights, stage: Stage) -> list[_Pull]:
    """The gradient of anchor · (w − start)² + decay · w² is 2(anchor + decay) · w − 2 · anchor · start."""

    def packed(settings: ByArray, default: float) -> tuple[np.ndarray, np.ndarray]:
        def setting_of(weight: Weight) -> np.ndarray:
            setting = settings.get(f"{weight.part}/{weight.key}", settings.get(weight.part, default))
            return np.broadcast_to(setting if weight.spec.trainable else 0, weight.array.shape)

        return packing.pack(mapped(setting_of, weights))

    rates = map(np.multiply, packed(stage.rate_factors, default=1), packed(stage.movable, default=1))
    anchors = packed(stage.anchors, default=0)
    decays = packed(stage.decays, default=0)
    kept_shares = packed(stage.kept_shares, default=0)
    return [
        _Pull(
            rate,
            slope=2 * (anchor + decay),
            offset=2 * anchor * start,
            floor=np.where(kept * start > 0, kept * start, -np.inf),
            ceiling=np.where(kept * start < 0, kept * start, np.inf),
        )
        for rate, anchor, decay, kept, start in zip(
            rates, anchors, decays, kept_shares, packing.pack(weights), strict=True
        )
    ]


@lru_cache(maxsize=_MOST_COMPILED)
def _compiled_steps(packing: Packing, objective: Objective, _outline: Hashable) -> Callable[..., _State]:
    def run_steps(variables: list[_Variable], plan: Minibatch, fixed: _Fixed) -> _State:
        def step(number: Tensor, state: _State) -> _State:
            variables, sums = state
            now = {name: values[number] for name, values in plan.items()}
            batch = _batch(now, fixed)

            def loss(packed: list[Tensor]) -> tuple[Tensor, Terms]:
                terms = objective(packing.unpack(ops, packed), batch)
                total = sum(weight * terms[name] for name, weight in fixed.loss_weights.items())
                return total, {"loss": total} | {name: terms[name] for name in fixed.loss_weights}

            gradients, terms = with_gradient(loss, [variable.value for variable in variables])
            moved = [
                _descended(variable, gradient, pull, now["step_size"])
                for variable, gradient, pull in zip(variables, gradients, fixed.pulls, strict=True)
            ]
            return moved, {name: total + terms[name] for name, total in sums.items()}

        sums = {name: ops.zeros(()) for name in ("loss", *fixed.loss_weights)}
        return ops.fori_loop(0, ops.shape(plan["rows"])[0], step, (variables, sums))

    return compiled(run_steps)


def _batch(now: Terms, fixed: _Fixed) -> Minibatch:
    """Take the rows and the noise that one step of a plan names."""
    rows = {name: ops.take(values, now["rows"], axis=0) for name, values in fixed.rows.items()}
    noise = {name: ops.take(pool, now[name], axis=0) for name, pool in fixed.pools.items()}
    return {**now, **rows, **noise, **fixed.constants}


def _descended(variable: _Variable, gradient: Tensor, pull: _Pull, step_size: Tensor) -> _Variable:
    penalised = gradient + pull.slope * variable.value - pull.offset
    move, moments = ADAM.step(ops, variable.moments, penalised, step_size * pull.rate)
    return _Variable(ops.minimum(ops.maximum(variable.value - move, pull.floor), pull.ceiling), moments)

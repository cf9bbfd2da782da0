"""The training loop that every recipe and stage shares.

The data stay on the device, and one compiled call runs many steps. All noise is drawn with NumPy, so
a seed means the same on every backend and no global seed is touched.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil
from typing import Any

import numpy as np
from scipy.special import log_softmax

from .backend import compiled, keras, ops, with_gradient
from .gates import copula_noise
from .inference import Predictor
from .journal import Journal
from .packing import Packing
from .weights import HARD, Arrays, Weights, mapped, without

Terms = Callable[[Any, Mapping[str, Any]], dict[str, Any]]
Records = list[dict[str, float | str]]
# A number or an array for each "part" or "part/key" of the weights.
ByArray = Mapping[str, Any]

_BETA_1, _BETA_2 = 0.9, 0.999
_FIXED = ("centre_", "scale_", "threshold")


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    objective: Terms  # hashable: equal objectives share their compiled program
    strengths: Mapping[str, float]  # the weight of each term
    learning_rates: np.ndarray  # one for each step
    batch_size: int
    rates: ByArray = field(default_factory=dict)  # factors on the learning rate; 0 freezes
    anchors: ByArray = field(default_factory=dict)  # penalties on the squared distance from the start
    decays: ByArray = field(default_factory=dict)  # penalties on the squared distance from zero
    constants: Arrays = field(default_factory=dict)  # join every batch as they are
    jitter: float = 0.0
    dropout: float = 0.0
    gates_by_row: bool = False
    check_every: int = 25
    patience: int | None = None  # checks without a better validation loss; then the best weights return
    validate: bool = True


def row_outputs(weights: Weights, rows: Arrays) -> np.ndarray:
    predictor, strata = Predictor(weights), rows.get("strata")
    return predictor.outputs(predictor.scores(predictor.transform(rows["x"]), strata), strata)


def output_losses(outputs: np.ndarray, rows: Arrays) -> np.ndarray:
    if "values" in rows:
        return (outputs[:, 0] - rows["values"]) ** 2
    return -log_softmax(outputs, axis=1)[np.arange(len(outputs)), rows["codes"]] * rows["row_weights"]


def train(
    weights: Weights, rows: Arrays, held: Arrays, stage: Stage, rng: np.random.Generator, journal: Journal
) -> tuple[Weights, Records]:
    """Run one stage on ``rows``, whose arrays all have one entry for each row."""
    packing = Packing.of(weights)
    pools = _noise_pools(weights, rows["x"], stage, rng)
    strengths = {name: np.float32(strength) for name, strength in stage.strengths.items()}
    fixed = _on_device((rows, pools, stage.constants, strengths, _pulls(packing, weights, stage)))
    start = packing.pack(weights)
    state = _on_device([(block, np.zeros_like(block), np.zeros_like(block)) for block in start])
    records: Records = []
    best, best_at = np.inf, 0
    journal.begin(stage.name, len(stage.learning_rates))
    for plan in _plans(weights, len(rows["x"]), pools, stage, rng):
        arguments = (state, _on_device(plan), *fixed)
        state, sums = _program(packing, stage.objective, _outline(arguments))(*arguments)
        steps = len(plan["rows"])
        means = {name: float(total) / steps for name, total in sums.items()}
        if not np.isfinite(means["loss"]):
            raise FloatingPointError(
                "Training diverged. Lower `learning_rate` or the loss weights in `config`."
            )
        current = packing.unpack(tuple(np.array(block[0]) for block in state))  # type: ignore[arg-type]
        loss = float(output_losses(row_outputs(current, held), held).mean()) if stage.validate else np.nan
        records.append({"stage": stage.name, "step": steps, **means, "validation_loss": loss})
        journal.advance(steps)
        if stage.patience is None or loss < best:
            weights, best, best_at = current, loss, len(records)
        elif len(records) - best_at >= stage.patience:
            break
    return weights, records


def _on_device(nested: Any) -> Any:
    return keras.tree.map_structure(ops.convert_to_tensor, nested)


def _outline(arguments: Any) -> tuple[Any, ...]:
    return tuple((path, len(leaf.shape)) for path, leaf in keras.tree.flatten_with_path(arguments))


def _pulls(packing: Packing, weights: Weights, stage: Stage) -> list[tuple[np.ndarray, ...]]:
    """For each packed tensor: its learning-rate factors, and the slope and offset of its penalties."""

    def spread(settings: ByArray, default: float) -> tuple[np.ndarray, np.ndarray]:
        def look_up(part: str, key: str, array: np.ndarray) -> np.ndarray:
            setting = settings.get(f"{part}/{key}", settings.get(part, default))
            return np.broadcast_to(0 if key.startswith(_FIXED) else setting, array.shape)

        return packing.pack(mapped(look_up, weights))

    blocks = spread(stage.rates, 1), spread(stage.anchors, 0), spread(stage.decays, 0), packing.pack(weights)
    return [
        (rate, 2 * (anchor + decay), 2 * anchor * start)
        for rate, anchor, decay, start in zip(*blocks, strict=True)
    ]


def _noise_pools(weights: Weights, x: np.ndarray, stage: Stage, rng: np.random.Generator) -> Arrays:
    """Noise does not depend on the weights, so steps draw rows of it from a pool."""
    pools: Arrays = {"gate_noise": np.zeros((1, x.shape[1]), np.float32)}
    if (np.abs(weights["gates"]["logits"]) < HARD).any():
        n_draws, n_rows = (4096, 8192) if stage.gates_by_row else (128, 512)
        some = x[rng.choice(len(x), min(n_rows, len(x)), replace=False)]
        pools["gate_noise"] = copula_noise(Predictor(without(weights, "rho")).transform(some), n_draws, rng)
    if stage.dropout:
        kept = rng.random((512, x.shape[1]), np.float32) >= stage.dropout
        pools["dropout"] = kept.astype(np.float32) / (1 - stage.dropout)
    return pools


def _plans(
    weights: Weights, n_rows: int, pools: Arrays, stage: Stage, rng: np.random.Generator
) -> Iterator[Arrays]:
    """For each call, what differs between its steps: rows, draws and Adam's step size."""
    k, size = weights["gates"]["logits"].shape[1], stage.batch_size
    count = np.arange(1, len(stage.learning_rates) + 1)
    step_sizes = stage.learning_rates * np.sqrt(1 - _BETA_2**count) / (1 - _BETA_1**count)
    shapes = {"gate_noise": (k, size) if stage.gates_by_row else (k,), "dropout": (size,)}
    queue = np.empty(0, np.int32)
    for first in range(0, len(count), stage.check_every):
        plan = {"step_size": step_sizes[first : first + stage.check_every].astype(np.float32)}
        steps = len(plan["step_size"])
        if len(queue) < steps * size:
            epochs = [rng.permutation(n_rows) for _ in range(ceil(steps * size / n_rows))]
            queue = np.concatenate([queue, *epochs], dtype=np.int32)
        plan["rows"], queue = queue[: steps * size].reshape(steps, size), queue[steps * size :]
        for name, pool in pools.items():
            plan[name] = rng.integers(len(pool), size=(steps, *shapes[name]), dtype=np.int32)
        if stage.jitter:
            plan["jitter"] = np.float32(stage.jitter) * rng.standard_normal((steps, size, k), np.float32)
        yield plan


@lru_cache(maxsize=12)
def _program(packing: Packing, objective: Terms, _outline: tuple[Any, ...]) -> Callable[..., Any]:
    def run(state: Any, plan: Any, rows: Any, pools: Any, constants: Any, strengths: Any, pulls: Any) -> Any:
        def step(i: Any, carried: Any) -> Any:
            state, sums = carried
            now = {name: values[i] for name, values in plan.items()}
            batch = {name: ops.take(values, now["rows"], axis=0) for name, values in rows.items()}
            batch |= {name: ops.take(pool, now[name], axis=0) for name, pool in pools.items()}

            def loss(packed: Any) -> tuple[Any, Any]:
                terms = objective(packing.unpack(packed, ops), now | batch | constants)
                total = sum(strength * terms[name] for name, strength in strengths.items())
                return total, {"loss": total} | {name: terms[name] for name in strengths}

            gradients, terms = with_gradient(loss, [block[0] for block in state])
            state = [_adam(*one, now["step_size"]) for one in zip(state, gradients, pulls, strict=True)]
            return state, {name: total + terms[name] for name, total in sums.items()}

        sums = {name: ops.zeros(()) for name in ("loss", *strengths)}
        return ops.fori_loop(0, ops.shape(plan["rows"])[0], step, (state, sums))

    return compiled(run)


def _adam(block: Any, gradient: Any, pulls: Any, step_size: Any) -> tuple[Any, Any, Any]:
    # Keras's optimisers cannot run without variables on TensorFlow, as a shared program must.
    (value, momentum, velocity), (rate, slope, offset) = block, pulls
    gradient = gradient + slope * value - offset
    momentum = momentum + (gradient - momentum) * (1 - _BETA_1)
    velocity = velocity + (gradient * gradient - velocity) * (1 - _BETA_2)
    return value - step_size * rate * momentum * ops.rsqrt(velocity + 1e-14), momentum, velocity

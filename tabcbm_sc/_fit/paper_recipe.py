"""The published recipe: random masks, two pre-training stages, a gate for each row, early stopping."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from scipy.special import expit, logit

from .._network import forward as network
from .._network import losses
from .._network.backend import ops
from .._network.gates import relaxed_gates
from .._network.journal import Journal
from .._network.loop import Stage
from .._network.objective import label_loss
from .._network.weights import HARD, Arrays, Weights, random_stack, without
from .problem import Draft, Problem
from .stages import batch_size, objective, run, strengths
from .start import hardened

_HEAD_WIDTH = 500
_EPSILON = 1e-3  # Keras's default in batch normalisation


def fit(problem: Problem, n_directions: int, rng: np.random.Generator, journal: Journal) -> Draft:
    config, design = problem.config, problem.design
    k = problem.n_concepts or max(n_directions + 1, problem.n_asked)
    inputs = np.flatnonzero(problem.sample[0].squares > 0)
    n_inputs, m = len(inputs), config.embedding_size or 16
    strength = np.zeros((problem.features.values.shape[1], k))
    n_outputs = design.n_codes if design.values is None else 1
    weights: Weights = {
        "gates": {"logits": np.full((n_inputs, k), HARD, np.float32)},
        "phi": random_stack((n_inputs, *(config.phi_hidden or (16, 16)), m), rng),
        "head": random_stack((m, *config.head_hidden, n_outputs), rng),
    }
    pretraining = _stage(problem, "pre-training φ", config.pretraining_epochs)
    stage = replace(pretraining, objective=_Latent(config.batch_norm), rates={"gates": 0})
    draft = run(Draft(weights, inputs, strength), problem, stage, rng, journal)
    phi, f = draft.weights["phi"], draft.weights["head"]
    if config.batch_norm:
        phi = phi | _statistics(phi, problem.sample[0].dense(inputs))

    weights = {
        "gates": {"logits": logit(rng.uniform(0.4, 0.6, (n_inputs, k))).astype(np.float32)},
        "phi": phi,
        "rho": random_stack((n_inputs, *(config.rho_hidden or (64,)), m), rng, copies=k),
        "decoder": random_stack((m, 2 * n_inputs), rng),
    }
    stage = replace(pretraining, name="pre-training ρ", objective=_Reconstruction(), gates_by_row=True)
    draft = run(draft.after(weights, []), problem, replace(stage, rates={"gates": 0, "phi": 0}), rng, journal)

    weights = without(draft.weights, "decoder")
    weights["gates"] = {"logits": rng.uniform(-1, 1, (n_inputs, k)).astype(np.float32)}
    weights["head"] = _joined(random_stack((k, _HEAD_WIDTH, m), rng), f)
    if config.scoring == "cosine":
        weights["cosine"] = {"threshold": np.array([config.cosine_threshold], np.float32)}
    draft = draft.after(weights, [])
    stage = _main_stage(problem, draft, "soft masks", round(config.epochs * (1 - config.hard_fraction)))
    draft = run(draft, problem, stage, rng, journal)
    draft.strength[inputs] = expit(draft.weights["gates"]["logits"])
    return polish(hardened(draft, 1), problem, rng, journal) if config.hard_fraction else draft


def polish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Train with fixed masks."""
    epochs = max(round(problem.config.epochs * (problem.config.hard_fraction or 0.1)), 1)
    stage = replace(_main_stage(problem, draft, "hard masks", epochs), gates_by_row=False)
    return run(draft, problem, stage, rng, journal)


def finish(draft: Draft, *_: object) -> Draft:
    return draft


def _stage(problem: Problem, name: str, epochs: int) -> Stage:
    config, size = problem.config, batch_size(problem, 1024)
    per_epoch = ceil(len(problem.training) / size)
    return Stage(
        name=name,
        objective=objective(problem, size),
        strengths={"task": 1.0},
        learning_rates=config.learning_rate * 0.9 ** (np.arange(epochs * per_epoch) // 10_000),
        batch_size=size,
        check_every=per_epoch,
        validate=False,
    )


def _main_stage(problem: Problem, draft: Draft, name: str, epochs: int) -> Stage:
    terms = strengths(problem, draft, specificity=5.0)
    stage = _stage(problem, name, epochs)
    return replace(stage, strengths=terms, gates_by_row=True, validate=True, patience=problem.config.patience)


def _joined(first: Arrays, second: Arrays) -> Arrays:
    """One stack that runs two in turn. The linear layer between them merges with the next."""
    last = len(first) // 2 - 1
    merged = {
        f"kernel_{last}": first[f"kernel_{last}"] @ second["kernel_0"],
        f"bias_{last}": first[f"bias_{last}"] @ second["kernel_0"] + second["bias_0"],
    }
    later = {
        f"{kind}_{last + depth}": second[f"{kind}_{depth}"]
        for depth in range(1, len(second) // 2)
        for kind in ("kernel", "bias")
    }
    return first | merged | later


def _normalised_layers(phi: Mapping[str, Any], x: Any) -> tuple[Any, dict[str, Any]]:
    """Run φ with the statistics of these very rows; return its output and those statistics."""
    statistics: dict[str, Any] = {}
    for depth in range(len(phi) // 2):
        x = ops.relu(x) if depth else x
        centre, scale = ops.mean(x, axis=0), ops.sqrt(ops.var(x, axis=0) + _EPSILON)
        statistics |= {f"centre_{depth}": centre, f"scale_{depth}": scale}
        kernel, bias = network.layer({**phi, **statistics}, depth)
        x = ops.matmul(x, kernel) + bias
    return x, statistics


def _statistics(phi: Arrays, x: np.ndarray) -> Arrays:
    return {
        key: np.array(value) for key, value in _normalised_layers(phi, ops.convert_to_tensor(x))[1].items()
    }


@dataclass(frozen=True)
class _Latent:
    """Train φ and the label predictor on the unmasked input."""

    batch_norm: bool

    def __call__(self, weights: network.Tensors, batch: Mapping[str, Any]) -> dict[str, Any]:
        phi, x = weights["phi"], batch["x"]
        latent = _normalised_layers(phi, x)[0] if self.batch_norm else network.forward(phi, x)
        return {"task": label_loss(network.forward(weights["head"], latent), batch)}


@dataclass(frozen=True)
class _Reconstruction:
    """Train each ρ so that shared heads can tell its gates, and the input, from its embedding."""

    def __call__(self, weights: network.Tensors, batch: Mapping[str, Any]) -> dict[str, Any]:
        x, noise = batch["x"], batch["gate_noise"]
        gates = relaxed_gates(ops.transpose(weights["gates"]["logits"])[:, None], noise)
        rho = network.finish(
            weights["rho"], ops.matmul(x * gates, ops.transpose(weights["rho"]["kernel_0"], (1, 0, 2)))
        )
        kernels, biases = (ops.split(weights["decoder"][key], 2, axis=-1) for key in ("kernel_0", "bias_0"))
        guessed = ops.matmul(rho, kernels[0]) + biases[0]
        gate_loss = ops.mean(ops.softplus(guessed)) - ops.mean(gates * guessed)
        by_concept = 10 * gate_loss + losses.reconstruction(rho, kernels[1], x - biases[1])
        return {"task": by_concept * weights["gates"]["logits"].shape[1]}

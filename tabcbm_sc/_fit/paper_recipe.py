"""The recipe of Espinosa Zarlenga et al. (2023), with the numbers that they give.

It has random masks, two pre-training stages, a gate for each row, and early stopping.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.special import expit, logit

from .._core.namespace import Tensor
from .._network import forward, losses
from .._network.backend import ops
from .._network.forward import Part, Tensors
from .._network.objective import Minibatch, Terms, label_loss
from .._network.schema import HARD, n_layers
from .._network.stage import Stage
from .._network.weights import Arrays, gate_logits, random_stack, with_arrays, without
from .discover.directions import count_directions
from .draft import Draft
from .problem import Problem
from .stages import Trainer, batch_size, loss_weights
from .start import HEAD_WIDTH, with_scoring

# Where `Config` leaves them open, the settings of the paper's synthetic tasks.
_EMBEDDING_SIZE = 16
_PHI_HIDDEN = (16, 16)
_RHO_HIDDEN = (64,)
_BATCH_ROWS = 1024
_SPECIFICITY = 5.0

_RATE_DECAY = 0.9
_STEPS_A_DECAY = 10_000
_ADAPTER_WIDTH = 500  # of the layer that takes the scores to the pre-trained label predictor
_PRETRAINING_MASKS = (0.4, 0.6)  # the range of their values
_GATE_LOSS_WEIGHT = 10  # beside 1 for rebuilding the input
_VARIANCE_FLOOR = 1e-3  # Keras's default in batch normalisation
# The paper has no hard masks. A consensus, which needs them, gets this share of the epochs.
_CONSENSUS_FRACTION = 0.1


def train(trainer: Trainer) -> Draft:
    problem = trainer.problem
    config = problem.config
    k = problem.n_concepts or max(count_directions(*problem.sample, trainer.rng) + 1, problem.n_asked)
    draft = _pretrain_phi(trainer, k)
    pretrained_head = draft.weights["head"]
    draft = _pretrain_rho(trainer, draft)

    first_logits = trainer.rng.uniform(-1, 1, (len(draft.inputs), k))
    adapter = random_stack((k, _ADAPTER_WIDTH, _embedding_size(problem)), trainer.rng)
    weights = with_arrays(without(draft.weights, "decoder"), "gates", logits=first_logits)
    weights["head"] = _chained(adapter, pretrained_head)
    draft = replace(draft, weights=with_scoring(weights, config))

    soft_epochs = round(config.epochs * (1 - config.hard_fraction))
    draft = trainer.run(draft, _main_stage(problem, draft, "soft masks", soft_epochs))
    strength = np.zeros(draft.strength.shape)
    strength[draft.inputs] = expit(gate_logits(draft.weights))
    draft = replace(draft, strength=strength)
    return retrain(trainer, draft.hardened(1)) if config.hard_fraction else draft


def retrain(trainer: Trainer, draft: Draft) -> Draft:
    config = trainer.problem.config
    epochs = max(round(config.epochs * (config.hard_fraction or _CONSENSUS_FRACTION)), 1)
    stage = _main_stage(trainer.problem, draft, "hard masks", epochs)
    return trainer.run(draft, replace(stage, gates_by_row=False))


def _embedding_size(problem: Problem) -> int:
    return problem.config.embedding_size or _EMBEDDING_SIZE


def _pretrain_phi(trainer: Trainer, k: int) -> Draft:
    """Train φ and a label predictor on the unmasked input."""
    problem = trainer.problem
    config = problem.config
    features, design = problem.sample
    inputs = np.flatnonzero(features.squares > 0)
    size = _embedding_size(problem)
    weights = {
        "gates": {"logits": np.full((len(inputs), k), HARD, np.float32)},
        "phi": random_stack((len(inputs), *(config.phi_hidden or _PHI_HIDDEN), size), trainer.rng),
        "head": random_stack((size, *(config.head_hidden or (HEAD_WIDTH,)), design.n_outputs), trainer.rng),
    }
    stage = _stage(problem, "pre-training φ", config.pretraining_epochs)
    stage = replace(stage, objective=_LatentObjective(config.batch_norm), rate_factors={"gates": 0})
    origins = np.where(np.arange(k) < problem.n_supervised, "", problem.origin).astype(object)
    draft = trainer.run(Draft(weights, inputs, np.zeros((features.n_features, k)), origins), stage)
    if not config.batch_norm:
        return draft
    _, statistics = _batch_normalised(draft.weights["phi"], ops.convert_to_tensor(features.dense(inputs)))
    return draft.with_arrays("phi", **{key: np.array(value) for key, value in statistics.items()})


def _pretrain_rho(trainer: Trainer, draft: Draft) -> Draft:
    """Train each ρ without the label, behind random masks."""
    problem = trainer.problem
    rng = trainer.rng
    n_inputs = len(draft.inputs)
    size = _embedding_size(problem)
    masks = rng.uniform(*_PRETRAINING_MASKS, (n_inputs, draft.k))
    weights = {
        "gates": {"logits": logit(masks).astype(np.float32)},
        "phi": draft.weights["phi"],
        "rho": random_stack(
            (n_inputs, *(problem.config.rho_hidden or _RHO_HIDDEN), size), rng, copies=draft.k
        ),
        "decoder": random_stack((size, 2 * n_inputs), rng),  # one half for the gates, one for the input
    }
    stage = _stage(problem, "pre-training ρ", problem.config.pretraining_epochs)
    stage = replace(
        stage, objective=_pretext_objective, gates_by_row=True, rate_factors={"gates": 0, "phi": 0}
    )
    return trainer.run(replace(draft, weights=weights), stage)


def _stage(problem: Problem, name: str, epochs: int) -> Stage:
    batch_rows = batch_size(problem, _BATCH_ROWS)
    steps_an_epoch = ceil(len(problem.training) / batch_rows)
    n_decays = np.arange(epochs * steps_an_epoch) // _STEPS_A_DECAY
    return Stage(
        name=name,
        loss_weights={"task": 1.0},
        learning_rates=problem.config.learning_rate * _RATE_DECAY**n_decays,
        batch_size=batch_rows,
        check_every=steps_an_epoch,
        validate=False,
    )


def _main_stage(problem: Problem, draft: Draft, name: str, epochs: int) -> Stage:
    return replace(
        _stage(problem, name, epochs),
        loss_weights=loss_weights(problem, draft, specificity=_SPECIFICITY),
        gates_by_row=True,
        validate=True,
        patience=problem.config.patience,
    )


def _chained(first: Arrays, second: Arrays) -> Arrays:
    """One stack that runs two in turn. No ReLU lies between them, so the two layers that meet are one."""
    seam = n_layers(first) - 1
    chained = dict(first)
    chained[f"kernel_{seam}"] = first[f"kernel_{seam}"] @ second["kernel_0"]
    chained[f"bias_{seam}"] = first[f"bias_{seam}"] @ second["kernel_0"] + second["bias_0"]
    for depth in range(1, n_layers(second)):
        chained[f"kernel_{seam + depth}"] = second[f"kernel_{depth}"]
        chained[f"bias_{seam + depth}"] = second[f"bias_{depth}"]
    return chained


def _batch_normalised(phi: Part, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Run φ with the statistics of these very rows (Ioffe and Szegedy 2015); return both."""
    statistics = {}
    for depth in range(n_layers(phi)):
        x = ops.relu(x) if depth else x
        statistics[f"centre_{depth}"] = ops.mean(x, axis=0)
        statistics[f"scale_{depth}"] = ops.sqrt(ops.var(x, axis=0) + _VARIANCE_FLOOR)
        kernel, bias = forward.layer(ops, {**phi, **statistics}, depth)
        x = ops.matmul(x, kernel) + bias
    return x, statistics


@dataclass(frozen=True)
class _LatentObjective:
    batch_norm: bool

    def __call__(self, weights: Tensors, batch: Minibatch) -> Terms:
        if self.batch_norm:
            latent, _ = _batch_normalised(weights["phi"], batch["x"])
        else:
            latent = forward.run_stack(ops, weights["phi"], batch["x"])
        return {"task": label_loss(forward.run_stack(ops, weights["head"], latent), batch)}


def _pretext_objective(weights: Tensors, batch: Minibatch) -> Terms:
    """Shared heads must tell each ρ's gates, and the input, from its embedding (Yoon et al. 2020)."""
    x = batch["x"]
    mask_logits = weights["gates"]["logits"]
    gates = forward.relaxed_gates(ops, ops.transpose(mask_logits)[:, None], batch["gate_noise"])
    first_product = ops.matmul(x * gates, ops.transpose(weights["rho"]["kernel_0"], (1, 0, 2)))
    rho = forward.finish_stack(ops, weights["rho"], ops.transpose(first_product, (0, 2, 1)))

    gate_kernel, input_kernel = ops.split(weights["decoder"]["kernel_0"], 2, axis=-1)
    gate_bias, input_bias = ops.split(weights["decoder"]["bias_0"], 2, axis=-1)
    guessed_gates = ops.matmul(ops.transpose(rho, (0, 2, 1)), gate_kernel) + gate_bias
    cross_entropy = ops.mean(ops.softplus(guessed_gates)) - ops.mean(gates * guessed_gates)
    mean_loss = _GATE_LOSS_WEIGHT * cross_entropy + losses.reconstruction(rho, input_kernel, x - input_bias)
    return {"task": mean_loss * batch["n_concepts"]}  # the paper sums over the concepts

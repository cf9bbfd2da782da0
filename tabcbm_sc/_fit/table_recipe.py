"""The default recipe for tables: ever more flexible networks, of which validation rows pick one.

Until the last trial the label predictor is linear. Otherwise it would learn the concepts' work, and a
score could mean "on" in a middle band.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data.training import PlacedTable
from .._network.schema import HARD
from .._network.stage import Stage
from .._network.weights import gate_logits
from .discover.tables import table_programs
from .draft import Draft
from .problem import Problem
from .pruning import without_idle
from .stages import (
    LINEAR_PATH,
    Trainer,
    batch_size,
    cosine_decay,
    loss_weights,
    soft_and_hard,
    validation_losses,
)
from .start import GATE_REACH, complete, warm_start, with_relu_coordinates, with_relu_head

# Penalties, in nats of the whole training set: they matter less as rows are added.
_OPEN_GATE = 3
_ROUGHNESS = 12  # of a column's transform
_MOVED_CATEGORY = 2  # times the square of the move
_RELU_DECAY = 10
_HEAD_DECAY = 2
_SOFT_DECAY_DIVISOR = 3  # ReLU coordinates start near zero, where the full decay would hold them
# A value that recurs exactly may have a meaning of its own, so it is tied less to its neighbours.
_DISCRETE_STIFFNESS = 0.15

# Factors on the learning rate. Gates have to cross several logits, and the label predictor's weights, which
# read scores from 0 to 1, have to reach several nats; a regression's stay near 1.
_GATE_RATE = 5
_CLASSIFIER_RATE = 6
_JITTER = 0.1  # keeps the label predictor from reading meaning into a score's last digits
_BATCH_ROWS = 256
_LARGE_BATCH_ROWS = 1024
_ROWS_FOR_LARGE_BATCHES = 60_000
_CHECKS_A_STAGE = 8
_LEAST_STEPS_A_CHECK = 25

# Steps grow with the root of the rows, as a multiple of this many. A small table would be learnt by heart,
# and a large one keeps gaining, but for long only with ReLU coordinates.
_USUAL_ROWS = 10_000
_LEAST_MULTIPLE = 0.05
_MOST_MULTIPLE = 4
_MOST_RELU_MULTIPLE = 100
_RETRAINING_STEPS = 400  # at half the learning rate, since the weights are near their end

# The ReLU coordinates: how many, how far from zero they start, and their hidden width, for few and many rows.
_EMBEDDING_SIZE = 8
_RELU_GAIN = 0.1
_NARROW = 16
_WIDE = 48
_ROWS_FOR_WIDE = 200_000

# So many of the strongest columns get another chance in each trial.
_SPARE_INPUTS = 32
# A trial replaces a simpler network if its validation loss is lower by so many standard errors.
_BETTER_Z = 0.5
# Below these, flexibility has nothing left to gain. Each is a share of the loss of guessing.
_NEARLY_PERFECT_CLASSES = 0.025
_NEARLY_PERFECT_VALUES = 0.0125


@dataclass(frozen=True)
class _Trial:
    """The rates are factors on the learning rate."""

    name: str
    steps: int  # for the usual number of rows
    gain_rate: float = 0.0
    column_rate: float = 0.0
    relu: bool = False
    head_rate: float = 0.0
    afresh: bool = False


_SUMS = _Trial("sums", 800, gain_rate=3)
_TRANSFORMS = _Trial("transforms", 800, gain_rate=2, column_rate=2)
# A network that has stood in for an interaction with sums does not find its way to the product.
_INTERACTIONS = _Trial("interactions", 1400, column_rate=0.3, relu=True, afresh=True)
_COMBINATIONS = _Trial("combinations", 1000, column_rate=0.3, relu=True, head_rate=1)
_CONSENSUS = _Trial("consensus", _RETRAINING_STEPS)


def train(trainer: Trainer) -> Draft:
    problem = trainer.problem
    rng = trainer.rng
    features, design = problem.sample
    found = table_programs(features, design, None if problem.n_asked else problem.n_concepts, rng)
    programs = complete(found.explaining(problem.origin), problem, rng)
    start = warm_start(programs, problem, most=problem.config.n_candidates, least=1, spread=1)

    best = _run_trial(trainer, start, _SUMS)
    best_losses = validation_losses(best, problem)
    for trial in _trials(problem):
        is_required = trial.relu and bool(problem.config.embedding_size) and "rho" not in best.weights
        if _is_nearly_perfect(best_losses, problem) and not is_required:
            continue
        tried = _run_trial(trainer, _prepared(trainer, trial, start, best), trial)
        losses = validation_losses(tried, problem)
        if is_required or _is_clearly_lower(losses, best_losses):
            best = tried
            best_losses = losses
    return without_idle(best, problem) if problem.n_concepts is None else best


def retrain(trainer: Trainer, draft: Draft) -> Draft:
    return trainer.run(draft, retraining(trainer.problem, draft))


def retraining(problem: Problem, draft: Draft) -> Stage:
    """The stage for a trained network whose masks have been changed."""
    rates = cosine_decay(problem.config.learning_rate / 2, problem.config.steps or _CONSENSUS.steps)
    return _stage(problem, draft, _CONSENSUS, rates)


def _trials(problem: Problem) -> list[_Trial]:
    """Those that follow the sums, and have a part to add."""
    trials = []
    if _may_transform(problem):
        trials.append(_TRANSFORMS)
    if problem.config.embedding_size != 0:
        trials.append(_INTERACTIONS)
    return [*trials, _COMBINATIONS]


def _may_transform(problem: Problem) -> bool:
    """Batch offsets hold for the plain values only, so those must then stay as they are."""
    return problem.batch_offsets is None


def _is_clearly_lower(new: np.ndarray, old: np.ndarray) -> bool:
    """A paired test of the same rows' losses."""
    gains = old - new
    return bool(gains.mean() > _BETTER_Z * gains.std() / np.sqrt(len(gains)))


def _is_nearly_perfect(losses: np.ndarray, problem: Problem) -> bool:
    if problem.design.is_regression:
        return bool(losses.mean() < _NEARLY_PERFECT_VALUES)  # the label has variance 1
    return bool(losses.mean() < _NEARLY_PERFECT_CLASSES * np.log(problem.design.n_codes))


def _prepared(trainer: Trainer, trial: _Trial, start: Draft, best: Draft) -> Draft:
    """The network that a trial begins with: the best so far or the start, with the trial's new parts."""
    problem = trainer.problem
    draft = _reopened(start.hardened(1) if trial.afresh else best, start, problem)
    if problem.table is not None and _may_transform(problem) and "columns" not in draft.weights:
        draft = draft.with_arrays("columns", values=_first_values(problem.table, best)[draft.inputs])
    if trial.relu and "rho" not in draft.weights and problem.config.embedding_size != 0:
        width = _NARROW if len(problem.training) < _ROWS_FOR_WIDE else _WIDE
        draft = with_relu_coordinates(
            draft, problem.config, trainer.rng, width=width, size=_EMBEDDING_SIZE, gain=_RELU_GAIN
        )
    return with_relu_head(draft, problem, trainer.rng) if trial.head_rate else draft


def _reopened(draft: Draft, start: Draft, problem: Problem) -> Draft:
    """Let masks change again. Columns that a simpler network had no use for get another chance."""
    strongest = np.argsort(-start.strength[start.inputs].max(axis=1), kind="stable")[:_SPARE_INPUTS]
    draft = draft.widened(np.union1d(draft.inputs, start.inputs[strongest]), problem)
    members = draft.members[draft.inputs]
    first_logits = gate_logits(start.weights)[np.searchsorted(start.inputs, draft.inputs)]
    # Only in a narrow table are there rows enough to try every column in every concept.
    lowest = 0 if problem.features.n_features <= _SPARE_INPUTS else -GATE_REACH
    draft = draft.with_arrays("linear", kernel=draft.weights["linear"]["kernel"] * members)
    logits = np.where(members, GATE_REACH, first_logits.clip(lowest, 1))
    logits = np.where(problem.allowed(draft.origins)[draft.inputs], logits, -HARD)
    is_fixed = problem.are_fixed(draft.k)
    return draft.with_arrays("gates", logits=np.where(is_fixed, gate_logits(draft.weights), logits))


def _first_values(table: PlacedTable, learnt: Draft) -> np.ndarray:
    """The plain values of all slots, but with what is slow to learn again: those of discrete columns."""
    values = table.plain.copy()
    if "columns" in learnt.weights:
        discrete = table.discrete[learnt.inputs]
        values[learnt.inputs[discrete]] = learnt.weights["columns"]["values"][discrete]
    return values


def _run_trial(trainer: Trainer, draft: Draft, trial: _Trial) -> Draft:
    problem = trainer.problem
    most = _MOST_RELU_MULTIPLE if trial.relu else _MOST_MULTIPLE
    multiple = np.clip(len(problem.training) / _USUAL_ROWS, _LEAST_MULTIPLE, most)
    n_steps = problem.config.steps or round(trial.steps * multiple**0.5)
    soft_rates, hard_rates = soft_and_hard(problem.config, n_steps)
    draft = trainer.run(draft, _stage(problem, draft, trial, soft_rates))
    if not len(hard_rates):
        return draft
    draft = draft.hardened(1)
    return trainer.run(draft, _stage(problem, draft, trial, hard_rates))


def _stage(problem: Problem, draft: Draft, trial: _Trial, learning_rates: np.ndarray) -> Stage:
    n_rows = len(problem.training)
    batch_rows = batch_size(problem, _BATCH_ROWS if n_rows < _ROWS_FOR_LARGE_BATCHES else _LARGE_BATCH_ROWS)
    # The specificity loss is a mean over all gates.
    specificity = _OPEN_GATE / n_rows * len(draft.inputs) * draft.k
    relu_decay = (_RELU_DECAY if draft.is_hard else _RELU_DECAY / _SOFT_DECAY_DIVISOR) / n_rows
    factors = {
        "gates": _GATE_RATE,
        "gain": trial.gain_rate,
        "columns": trial.column_rate,
        "head": trial.head_rate,
    }
    stage = Stage(
        name=f"{trial.name}, {'hard' if draft.is_hard else 'soft'} masks",
        loss_weights=loss_weights(problem, draft, specificity=specificity),
        learning_rates=learning_rates,
        batch_size=batch_rows,
        rate_factors=factors
        | dict.fromkeys(LINEAR_PATH, 1 if problem.design.is_regression else _CLASSIFIER_RATE),
        decays={"rho": relu_decay, "phi": relu_decay, "head": _HEAD_DECAY / n_rows},
        jitter=_JITTER,
        check_every=max(len(learning_rates) // _CHECKS_A_STAGE, _LEAST_STEPS_A_CHECK),
    )
    if problem.table is None or "columns" not in draft.weights:
        return stage
    return _with_column_penalties(stage, problem.table, draft.inputs, n_rows)


def _with_column_penalties(stage: Stage, table: PlacedTable, inputs: np.ndarray, n_rows: int) -> Stage:
    """Neighbouring knots should move alike from their plain values, and categories should move little."""
    plain = table.plain[inputs]
    is_knot = np.arange(plain.shape[1]) < table.n_knots[inputs, None]
    stiffness = np.where(table.discrete[inputs, None], _DISCRETE_STIFFNESS, 1)
    links = (is_knot * stiffness).astype(np.float32)
    return replace(
        stage,
        loss_weights={**stage.loss_weights, "roughness": _ROUGHNESS / n_rows},
        anchors={"columns": ~is_knot * _MOVED_CATEGORY / n_rows},
        constants={"plain_values": plain, "links": links},
    )

"""Train one network on a table, and judge it against another."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.training import PlacedTable
from ..._network.stage import Stage
from ..draft import Draft
from ..problem import Problem
from ..stages import LINEAR_PATH, Trainer, batch_size, loss_weights, soft_and_hard

# Penalties, in nats of the whole training set: they matter less as rows are added.
_ROUGHNESS = 12  # of a column's transform
_MOVED_CATEGORY = 2  # times the square of the move
_RELU_DECAY = 10
_SOFT_DECAY_DIVISOR = 3  # ReLU coordinates start near zero, where the full decay would hold them
# A value that recurs exactly may have a meaning of its own, so it is tied less to its neighbours.
_DISCRETE_STIFFNESS = 0.15

_USUAL_COLUMNS = 100  # in a wider table an open gate costs more
_GATE_RATE = 5  # times the learning rate, since gates have to cross several logits
_BATCH_ROWS = 256
_LARGE_BATCH_ROWS = 1024
_ROWS_FOR_LARGE_BATCHES = 60_000
_CHECKS_A_STAGE = 4
_LEAST_STEPS_A_CHECK = 25

# Steps grow with the root of the rows, as a multiple of this many. A small table would be learnt by heart,
# and a large one keeps gaining, but for long only with ReLU units.
_USUAL_ROWS = 10_000
_LEAST_MULTIPLE = 0.05
_LEAST_MULTIPLE_WITH_DROPOUT = 0.3
_MOST_MULTIPLE = 1
_MOST_RELU_MULTIPLE = 100

# A trial replaces a simpler network if it is better on the validation rows by so many standard errors.
BETTER_Z = 0.5
# Below these, flexibility has nothing left to gain. Each is a share of the loss of guessing.
_NEARLY_PERFECT_CLASSES = 0.025
_NEARLY_PERFECT_VALUES = 0.0125


@dataclass(frozen=True)
class Trial:
    """The rates are factors on the learning rate, and the penalties are in nats of the whole training set."""

    name: str
    steps: int  # for the usual number of rows
    rate: float = 1.0  # for all weights
    gain_rate: float = 0.0
    column_rate: float = 0.0
    head_rate: float = 0.0
    classifier_rate: float = 6  # a linear one reads scores from 0 to 1, and has to reach several nats
    open_gate: float = 3
    head_decay: float = 2
    jitter: float = 0.1  # keeps the label predictor from reading meaning into a score's last digits
    dropout: float = 0.0
    longest_list: int | None = None
    relu: bool = False  # whether concepts have ReLU coordinates


def run_trial(trainer: Trainer, draft: Draft, trial: Trial) -> Draft:
    problem = trainer.problem
    most = _MOST_RELU_MULTIPLE if trial.relu or trial.head_rate else _MOST_MULTIPLE
    least = _LEAST_MULTIPLE_WITH_DROPOUT if trial.dropout else _LEAST_MULTIPLE
    multiple = np.clip(len(problem.training) / _USUAL_ROWS, least, most)
    n_steps = problem.config.steps or round(trial.steps * multiple**0.5)
    soft_rates, hard_rates = soft_and_hard(problem.config, n_steps)
    draft = trainer.run(draft, stage_of(problem, draft, trial, soft_rates))
    if not len(hard_rates):
        return draft
    draft = draft.hardened(1, trial.longest_list)
    return trainer.run(draft, stage_of(problem, draft, trial, hard_rates))


def stage_of(problem: Problem, draft: Draft, trial: Trial, learning_rates: np.ndarray) -> Stage:
    n_rows = len(problem.training)
    # The best of many idle columns gains their log by chance (Foster and George 1994).
    open_gate = trial.open_gate * max(np.log(problem.features.n_features) / np.log(_USUAL_COLUMNS), 1)
    # The specificity loss is a mean over all gates.
    specificity = open_gate / n_rows * len(draft.inputs) * draft.k
    relu_decay = (_RELU_DECAY if draft.is_hard else _RELU_DECAY / _SOFT_DECAY_DIVISOR) / n_rows
    factors = {
        "gates": _GATE_RATE,
        "gain": trial.gain_rate,
        "columns": trial.column_rate,
        "head": trial.head_rate,
    }
    linear_path_rate = 1 if problem.design.is_regression else trial.classifier_rate
    stage = Stage(
        name=f"{trial.name}, {'hard' if draft.is_hard else 'soft'} masks",
        loss_weights=loss_weights(problem, draft, specificity=specificity),
        learning_rates=learning_rates * trial.rate,
        batch_size=batch_size(
            problem, _BATCH_ROWS if n_rows < _ROWS_FOR_LARGE_BATCHES else _LARGE_BATCH_ROWS
        ),
        rate_factors=factors | dict.fromkeys(LINEAR_PATH, linear_path_rate),
        decays={"rho": relu_decay, "phi": relu_decay, "head": trial.head_decay / n_rows},
        jitter=trial.jitter,
        dropout=trial.dropout,
        check_every=max(len(learning_rates) // _CHECKS_A_STAGE, _LEAST_STEPS_A_CHECK),
    )
    if problem.table is None or "columns" not in draft.weights or not trial.column_rate:
        return stage
    return _with_column_penalties(stage, problem.table, draft.inputs, n_rows)


def may_transform(problem: Problem) -> bool:
    """Batch offsets hold for the plain values only, so those must then stay as they are."""
    return problem.batch_offsets is None


def gain_z(new: np.ndarray, old: np.ndarray) -> float:
    """A paired test of the same rows' losses: by how many standard errors the new ones are lower."""
    gains = old - new
    return float(gains.mean() * np.sqrt(len(gains)) / (gains.std() or 1))


def is_nearly_perfect(losses: np.ndarray, problem: Problem) -> bool:
    if problem.design.is_regression:
        return bool(losses.mean() < _NEARLY_PERFECT_VALUES)  # the label has variance 1
    return bool(losses.mean() < _NEARLY_PERFECT_CLASSES * np.log(problem.design.n_codes))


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

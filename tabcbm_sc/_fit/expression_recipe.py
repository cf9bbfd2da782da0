"""The default recipe for expression: programs from the class means, fine-tuned as linear scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._config import asks_for_relu
from .._network.stage import Stage
from .arrows import KEPT_SHARES, turned_up, without_strays
from .coherent import only_coherent
from .discover.programs import LEAST_FEATURES
from .draft import Draft
from .label_programs import label_programs
from .off_levels import relevelled
from .predictable import validation_predictions
from .problem import Problem
from .pruning import without_duplicates
from .stages import (
    LINEAR_PATH,
    Trainer,
    batch_size,
    cosine_decay,
    loss_weights,
    soft_and_hard,
)
from .start import complete, warm_start, with_relu_coordinates, with_relu_head

_MOST_GENES = 80  # a list that a person can read
LOSS_OF_AN_OPEN_GATE = 5e-6  # in nats a cell: enough to shut the gates of genes that add nothing
_BATCH_ROWS = 256
CHECK_EVERY = 50  # steps
# About twenty passes over the cells, but enough steps for few to settle, and no more than pay with many.
_CELLS_A_CHECK = 650
_LEAST_CHECKS = 6
_MOST_CHECKS = 16
# A start that gets this share of the validation cells right gains little from more steps.
_SOLVED = 0.995
# Factors on the learning rate. Gates have to cross several logits, and the label predictor's weights, which
# read scores from 0 to 1, have to reach several nats; a regression's stay near 1.
GATE_RATE = 1.5
_CLASSIFIER_RATE = 16
_HARD_JITTER = 0.1  # small, so that the label predictor ends on scores like those that it will see
_FEW_CELLS = 300
_MANY_CELLS = 2500

# ReLU coordinates only correct a trained linear score, so they are few, start near zero and train briefly.
_EMBEDDING_SIZE = 4
_RELU_WIDTH = 4
_RELU_GAIN = 0.05
_STEPS_FOR_A_RELU_STEP = 10
_FIRST_LAYER_RATE = 0.5  # these kernels hold most of the weights, and would overfit first
_RELU_DECAYS = {"rho": 1e-3, "phi": 1e-4}


class _Regularisation(NamedTuple):
    spread: float  # of the logits at the start
    gain_rate: float
    anchor: float  # the pull of the kernel towards its start
    jitter: float
    dropout: float


# Sharp scores would learn a few hundred cells by heart, so such fits stay closer to linear. The two ends
# were tuned on the benchmarks' validation cells, and a fit interpolates between them.
_WITH_FEW_CELLS = _Regularisation(spread=0.8, gain_rate=0, anchor=0.003, jitter=0.1, dropout=0.5)
_WITH_MANY_CELLS = _Regularisation(spread=1.3, gain_rate=1, anchor=0.01, jitter=0.4, dropout=0.4)


def train(trainer: Trainer) -> Draft:
    problem = trainer.problem
    programs = complete(label_programs(problem, trainer.rng), problem, trainer.rng)
    programs = only_coherent(programs, problem)
    most = most_genes(problem)
    spread = _regularisation(problem).spread
    draft = warm_start(programs, problem, most=most, least=LEAST_FEATURES, spread=spread)

    soft, hard = _stages(problem, draft, is_solved=_is_solved(draft, problem))
    draft = trainer.run(draft, soft)
    if hard.n_steps:
        draft = relevelled(turned_up(draft.hardened(LEAST_FEATURES, most), problem), problem)
    if problem.n_concepts is None:
        draft = without_duplicates(draft, problem)
    draft = trainer.run(draft, hard)
    return turned_up(without_strays(draft, problem), problem) if hard.n_steps else draft


def retrain(trainer: Trainer, draft: Draft) -> Draft:
    problem = trainer.problem
    return trainer.run(relevelled(draft, problem), retraining(problem, draft))


def retraining(problem: Problem, draft: Draft) -> Stage:
    """The stage for a trained network whose masks have been changed."""
    _, hard = _stages(problem, draft)
    rates = cosine_decay(problem.config.learning_rate, _n_steps(problem))
    return replace(hard, name="consensus", learning_rates=rates)


def add_relu(trainer: Trainer, draft: Draft) -> Draft:
    """If the user asks, add ReLU coordinates and the label predictor's ReLU path, and train them briefly."""
    problem = trainer.problem
    config = problem.config
    if not asks_for_relu(config):
        return draft
    draft = with_relu_coordinates(
        draft, config, trainer.rng, width=_RELU_WIDTH, size=_EMBEDDING_SIZE, gain=_RELU_GAIN
    )
    draft = with_relu_head(draft, problem, trainer.rng)
    _, hard = _stages(problem, draft)
    n_steps = max(_n_steps(problem) // _STEPS_FOR_A_RELU_STEP, 1)
    stage = replace(
        hard,
        name="ReLU coordinates",
        loss_weights=loss_weights(problem, draft, specificity=0.0),
        learning_rates=cosine_decay(config.learning_rate / 2, n_steps),
        rate_factors={
            **hard.rate_factors,
            "rho/kernel_0": _FIRST_LAYER_RATE,
            "phi/kernel_0": _FIRST_LAYER_RATE,
        },
        decays=_RELU_DECAYS,
    )
    return trainer.run(draft, stage)


def most_genes(problem: Problem) -> int:
    return max(round(_MOST_GENES / problem.sparsity), LEAST_FEATURES)


def _is_solved(draft: Draft, problem: Problem) -> bool:
    if problem.design.is_regression:
        return False
    predicted = validation_predictions(draft, problem).argmax(axis=1)
    return bool(np.mean(predicted == problem.design.codes[problem.validation]) >= _SOLVED)


def _n_steps(problem: Problem, *, is_solved: bool = False) -> int:
    most = _LEAST_CHECKS if is_solved else _MOST_CHECKS
    n_checks = np.clip(len(problem.training) // _CELLS_A_CHECK, _LEAST_CHECKS, most)
    return problem.config.steps or CHECK_EVERY * int(n_checks)


def _regularisation(problem: Problem) -> _Regularisation:
    n_cells = len(problem.training)
    ends = zip(_WITH_FEW_CELLS, _WITH_MANY_CELLS, strict=True)
    return _Regularisation(*(float(np.interp(n_cells, [_FEW_CELLS, _MANY_CELLS], pair)) for pair in ends))


def _stages(problem: Problem, draft: Draft, *, is_solved: bool = False) -> tuple[Stage, Stage]:
    """With soft masks, and with hard ones."""
    settings = _regularisation(problem)
    batch_rows = batch_size(problem, _BATCH_ROWS)
    soft_rates, hard_rates = soft_and_hard(problem.config, _n_steps(problem, is_solved=is_solved))
    linear_path_rate = 1 if problem.design.is_regression else _CLASSIFIER_RATE
    # The strata's offsets are set, not learnt: see `off_levels`.
    factors = {"gates": GATE_RATE, "strata/offset": 0} | dict.fromkeys(LINEAR_PATH, linear_path_rate)
    # The specificity loss is a mean over all gates.
    specificity = LOSS_OF_AN_OPEN_GATE * len(draft.inputs) * draft.k
    soft = Stage(
        name="soft masks",
        loss_weights=loss_weights(problem, draft, specificity=specificity),
        learning_rates=soft_rates,
        batch_size=batch_rows,
        rate_factors=factors | {"gain": settings.gain_rate},
        anchors={"linear/kernel": settings.anchor},
        kept_shares=KEPT_SHARES,
        jitter=settings.jitter,
        dropout=settings.dropout,
        check_every=CHECK_EVERY,
    )
    hard = replace(
        soft,
        name="hard masks",
        learning_rates=hard_rates,
        jitter=_HARD_JITTER,
        rate_factors=factors | {"gain": 0},
    )
    return soft, hard

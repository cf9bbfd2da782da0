"""The default recipe for tables: a few concepts, or with "auto" many short ones if they predict better."""

from dataclasses import replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from ..._data.splits import VALIDATION, split_rows
from ..._network.stage import Stage
from ..draft import Draft
from ..problem import Problem
from ..pruning import without_idle
from ..stages import Trainer, cosine_decay, on_this_machine, validation_losses
from . import few, growth
from .joint import Joint
from .trials import BETTER_Z, Trial, gain_z, is_nearly_perfect, stage_of

_CONSENSUS = Trial("consensus", 400, head_rate=1)
# Many concepts are much to read, so they must also take this share off the error of a few.
_WORTH_READING = 0.05
# Fewer validation rows than this often pick the wrong network, unless they are this sure.
_ENOUGH_ROWS = 300
_SURE_Z = 2.5
_HELD_FOR_A_SECOND_OPINION = 1 / 3
# One long list is hard to read, so it is tried only if it promises to leave this share of the error.
_CLEARLY_LESS = 0.8
_REGRESSED_ROWS = 10_000  # fifty for each of the most columns


class _Rivals(NamedTuple):
    few: Draft
    many: Draft


def train(trainer: Trainer) -> Draft:
    problem = trainer.problem
    start = few.started(trainer)
    sums = few.best_sums(trainer, start.draft)
    if _may_grow(problem):
        best = _unless_one_sum_wins(trainer, _few_or_many(trainer, start, sums))
    else:
        best = few.with_interactions(trainer, start.draft, sums)
        best = few.with_combinations(trainer, start.draft, best)
    return without_idle(best, problem) if problem.n_concepts is None else best


def retrain(trainer: Trainer, draft: Draft) -> Draft:
    return trainer.run(draft, retraining(trainer.problem, draft))


def retraining(problem: Problem, draft: Draft) -> Stage:
    """The stage for a trained network whose masks have been changed. Its weights are near their end."""
    rates = cosine_decay(problem.config.learning_rate / 2, problem.config.steps or _CONSENSUS.steps)
    return stage_of(problem, draft, _CONSENSUS, rates)


def _may_grow(problem: Problem) -> bool:
    """Whether the user has left the concepts open."""
    return problem.n_concepts is None and not problem.n_asked and not problem.config.embedding_size


def _few_or_many(trainer: Trainer, start: few.Start, sums: Draft) -> Draft:
    problem = trainer.problem
    if _leaves_nothing(sums, problem):
        return sums
    rivals = _rivals(trainer, start, sums)
    if _leaves_nothing(rivals.few, problem):
        return rivals.few
    is_promising = growth.is_promising(rivals.many, sums, problem)
    if is_promising:
        rivals = rivals._replace(many=growth.grown(trainer, rivals.many, start.evidence))
    errors = _errors(rivals, problem)
    if is_promising and _is_open(errors, problem):
        errors = np.hstack([errors, _errors_on_other_rows(trainer)])
    of_few, of_many = errors
    is_worth_reading = of_many.mean() < (1 - _WORTH_READING) * of_few.mean()
    return rivals.many if is_worth_reading and gain_z(of_many, of_few) > BETTER_Z else rivals.few


def _unless_one_sum_wins(trainer: Trainer, best: Draft) -> Draft:
    """Short lists cannot add up many columns that each say little.

    That shows where a regression on all columns predicts left-out rows clearly better than ``best`` does.
    """
    problem = trainer.problem
    rows = problem.some_training(_REGRESSED_ROWS)
    has_one_direction = problem.design.is_regression or problem.design.n_codes == 2
    joint = Joint.of(problem, rows) if has_one_direction else None
    if joint is None or _leaves_nothing(best, problem):
        return best
    bar = joint.errors.mean() / _CLEARLY_LESS
    errors = growth.errors_of(best, problem)
    fails_its_own_rows = growth.errors_of(best, replace(problem, validation=rows)).mean() > bar
    if not (fails_its_own_rows or errors.mean() > bar):
        return best
    tried = few.one_sum(trainer, joint)
    least_z = -BETTER_Z if fails_its_own_rows else BETTER_Z
    return tried if gain_z(growth.errors_of(tried, problem), errors) > least_z else best


def _leaves_nothing(draft: Draft, problem: Problem) -> bool:
    return is_nearly_perfect(validation_losses(draft, problem), problem)


def _rivals(trainer: Trainer, start: few.Start, sums: Draft) -> _Rivals:
    """Neither needs the other, so they train at once."""
    trainings = [
        partial(few.with_interactions, start=start.draft, best=sums),
        partial(growth.smallest, evidence=start.evidence),
    ]
    trainers = [replace(trainer, rng=rng) for rng in trainer.rng.spawn(len(trainings))]
    return _Rivals(*on_this_machine(call, trainings, trainers))


def _errors(rivals: _Rivals, problem: Problem) -> np.ndarray:
    """Rivals × validation rows."""
    return np.stack([growth.errors_of(draft, problem) for draft in rivals])


def _is_open(errors: np.ndarray, problem: Problem) -> bool:
    """Whether more rows could change the choice. Rows that come in groups have none to spare."""
    has_few_rows = len(problem.validation) < _ENOUGH_ROWS and problem.design.groups is None
    return has_few_rows and abs(gain_z(*errors)) < _SURE_Z


def _errors_on_other_rows(trainer: Trainer) -> np.ndarray:
    """Train both kinds again without some of the training rows, and judge them on those."""
    rows = trainer.problem.training
    codes = trainer.problem.design.codes[rows]
    is_held = split_rows(codes, _HELD_FOR_A_SECOND_OPINION, trainer.rng) == VALIDATION
    problem = replace(trainer.problem, training=rows[~is_held], validation=rows[is_held])
    trainer = replace(trainer, problem=problem)
    start = few.started(trainer)
    return _errors(_rivals(trainer, start, few.best_sums(trainer, start.draft)), problem)

"""For "auto": ever more concepts of a few columns each, under a ReLU label predictor, while validation gains.

A few sums cannot tell 26 letters apart, nor classes that are mixtures. Each size starts afresh.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._core.features import Features
from ..._data.columns import placed_values
from ..._network import inference
from ..discover.programs import SIGNIFICANT
from ..discover.short import short_programs
from ..draft import Draft
from ..problem import Problem
from ..stages import Trainer, validation_losses
from ..start import warm_start, with_relu_head
from .trials import BETTER_Z, Trial, gain_z, is_nearly_perfect, may_transform, run_trial


class _Size(NamedTuple):
    k: int
    width: int  # of the label predictor
    steps: int


_SIZES = (_Size(16, 64, 1200), _Size(32, 256, 3000), _Size(64, 256, 3000))
# Many concepts are much to read, so they must also take this share off the error of a few.
_WORTH_READING = 0.05
# Larger sizes are tried only if the first takes this share off the error of plain sums.
_PROMISING = 0.1
_CLEAR_GAIN_Z = 1.0  # over the size before, for one more to be tried
_LONGEST_LIST = 8
_SPREAD = 0.8  # of the logits at the start, which keeps scores nearly linear
# The cap keeps lists short, and noise keeps rows from being learnt by heart, so penalties are light.
_GROWN = Trial(
    "more concepts",
    steps=0,
    rate=3,
    head_rate=1,
    classifier_rate=1,
    open_gate=0.1,
    head_decay=0.07,
    jitter=0.25,
    dropout=0.04,
)
_CATEGORY_RATE = 0.3  # a category starts as one number, which serves two classes but not many


def grown(trainer: Trainer, sums: Draft, few: Draft, evidence: np.ndarray) -> Draft:
    """The best network of ``few`` concepts, or one that beats it. ``evidence`` is of each column."""
    if is_nearly_perfect(validation_losses(few, trainer.problem), trainer.problem):
        return few
    errors_of_few = _errors(few, trainer.problem)
    error_of_sums = _errors(sums, trainer.problem).mean()
    trainer = replace(trainer, problem=_on_own_scales(trainer.problem))
    problem = trainer.problem
    first, *larger = _SIZES
    best = _trained(trainer, first, evidence)
    errors = _errors(best, problem)
    is_promising = errors.mean() < (1 - _PROMISING) * error_of_sums
    for size in larger:
        if not is_promising or is_nearly_perfect(validation_losses(best, problem), problem):
            break
        tried = _trained(trainer, size, evidence)
        tried_errors = _errors(tried, problem)
        z = gain_z(tried_errors, errors)
        if z > 0:
            best = tried
            errors = tried_errors
        is_promising = z > _CLEAR_GAIN_Z and np.count_nonzero(evidence > SIGNIFICANT) > size.k
    is_worth_reading = errors.mean() < (1 - _WORTH_READING) * errors_of_few.mean()
    return best if is_worth_reading and gain_z(errors, errors_of_few) > BETTER_Z else few


def _errors(draft: Draft, problem: Problem) -> np.ndarray:
    """Each validation row's squared error, which for classes is Brier's (1950).

    A large network is too sure until it is calibrated, and a few of its mistakes would decide a log loss.
    """
    held = problem.design.take(problem.validation)
    outputs = inference.outputs(draft.weights, draft.scores_of(problem, problem.validation), held.strata)
    outputs = outputs + problem.labels_of(problem.validation, draft.k).get("offsets", 0)
    predictions = outputs if held.is_regression else softmax(outputs, axis=1)
    return np.square(predictions - held.targets).sum(axis=1)


def _on_own_scales(problem: Problem) -> Problem:
    table = problem.table
    if table is None or not may_transform(problem):
        return problem
    features = Features.plain(placed_values(table.mild, table.places))
    return replace(problem, features=features, table=table._replace(plain=table.mild))


def _trained(trainer: Trainer, size: _Size, evidence: np.ndarray) -> Draft:
    problem = trainer.problem
    programs = short_programs(*problem.sample, evidence, size.k).explaining(problem.origin)
    draft = warm_start(programs, problem, most=problem.config.n_candidates, least=1, spread=_SPREAD)
    draft = with_relu_head(draft, problem, trainer.rng, width=size.width)
    trial = replace(_GROWN, steps=size.steps, longest_list=max(round(_LONGEST_LIST / problem.sparsity), 1))
    if problem.table is not None and may_transform(problem):
        draft = draft.with_arrays("columns", values=problem.table.plain[draft.inputs])
        if not problem.table.n_knots[draft.inputs].all():
            trial = replace(trial, column_rate=_CATEGORY_RATE)
    return run_trial(trainer, draft, trial)

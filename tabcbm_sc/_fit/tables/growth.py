"""For "auto": ever more concepts of a few columns each, under a ReLU label predictor, while validation gains.

A few sums cannot tell 26 letters apart, nor classes that are mixtures. Each size starts afresh.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.features import Features
from ..._data.columns import placed_values
from ..discover.programs import SIGNIFICANT
from ..discover.short import short_programs
from ..draft import Draft
from ..predictable import validation_predictions
from ..problem import Problem
from ..stages import Trainer, validation_losses
from ..start import warm_start, with_relu_head
from .trials import Trial, gain_z, is_nearly_perfect, may_transform, run_trial


class _Size(NamedTuple):
    k: int
    width: int  # of the label predictor
    steps: int


_SIZES = (_Size(16, 64, 1200), _Size(32, 256, 3000), _Size(64, 256, 3000))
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


def smallest(trainer: Trainer, evidence: np.ndarray) -> Draft:
    """``evidence`` is of each column."""
    return _trained(trainer, _SIZES[0], evidence)


def is_promising(many: Draft, sums: Draft, problem: Problem) -> bool:
    return bool(errors_of(many, problem).mean() < (1 - _PROMISING) * errors_of(sums, problem).mean())


def grown(trainer: Trainer, best: Draft, evidence: np.ndarray) -> Draft:
    """The smallest network, which is ``best``, or a larger one that beats it."""
    problem = trainer.problem
    for size in _SIZES[1:]:
        if is_nearly_perfect(validation_losses(best, problem), problem):
            break
        tried = _trained(trainer, size, evidence)
        z = gain_z(errors_of(tried, problem), errors_of(best, problem))
        if z > 0:
            best = tried
        if z <= _CLEAR_GAIN_Z or np.count_nonzero(evidence > SIGNIFICANT) <= size.k:
            break
    return best


def errors_of(draft: Draft, problem: Problem) -> np.ndarray:
    """Each validation row's squared error, which for classes is Brier's (1950).

    A large network is too sure until it is calibrated, and a few of its mistakes would decide a log loss.
    """
    offsets = problem.labels_of(problem.validation, draft.k).get("offsets", 0)
    predictions = validation_predictions(draft, problem, offsets)
    return np.square(predictions - problem.design.take(problem.validation).targets).sum(axis=1)


def _on_own_scales(problem: Problem) -> Problem:
    table = problem.table
    if table is None or not may_transform(problem):
        return problem
    features = Features.plain(placed_values(table.mild, table.places))
    return replace(problem, features=features, table=table._replace(plain=table.mild))


def _trained(trainer: Trainer, size: _Size, evidence: np.ndarray) -> Draft:
    problem = _on_own_scales(trainer.problem)
    programs = short_programs(*problem.sample, evidence, size.k).explaining(problem.origin)
    draft = warm_start(programs, problem, most=problem.config.n_candidates, least=1, spread=_SPREAD)
    draft = with_relu_head(draft, problem, trainer.rng, width=size.width)
    trial = replace(_GROWN, steps=size.steps, longest_list=max(round(_LONGEST_LIST / problem.sparsity), 1))
    if problem.table is not None and may_transform(problem):
        draft = draft.with_arrays("columns", values=problem.table.plain[draft.inputs])
        if not problem.table.n_knots[draft.inputs].all():
            trial = replace(trial, column_rate=_CATEGORY_RATE)
    return run_trial(replace(trainer, problem=problem), draft, trial)

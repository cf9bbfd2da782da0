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
from ..problem import Problem
from ..stages import Trainer, validation_losses
from ..start import warm_start, with_relu_head
from .trials import Trial, gain_z, is_nearly_perfect, may_transform, run_trial


class _Size(NamedTuple):
    k: int
    width: int  # of the label predictor
    steps: int


_SIZES = (_Size(16, 64, 1200), _Size(32, 256, 3000), _Size(64, 256, 3000))
# Many concepts are much to read, so they must win by so many standard errors, and this share of the loss.
_WORTH_READING_Z = 1.0
_WORTH_READING_SHARE = 0.05
# Larger sizes are tried only if the first takes this share off the loss of plain sums.
_PROMISING_SHARE = 0.1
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


def grown(trainer: Trainer, few: Draft, evidence: np.ndarray, loss_of_sums: float) -> Draft:
    """The network of ``few`` concepts, or one that beats it. ``evidence`` is of each column."""
    losses_of_few = validation_losses(few, trainer.problem)
    if is_nearly_perfect(losses_of_few, trainer.problem):
        return few
    trainer = replace(trainer, problem=_on_own_scales(trainer.problem))
    problem = trainer.problem
    first, *larger = _SIZES
    best = _trained(trainer, first, evidence)
    losses = validation_losses(best, problem)
    is_promising = losses.mean() < (1 - _PROMISING_SHARE) * loss_of_sums
    for size in larger:
        if not is_promising or is_nearly_perfect(losses, problem):
            break
        tried = _trained(trainer, size, evidence)
        tried_losses = validation_losses(tried, problem)
        z = gain_z(tried_losses, losses)
        if z > 0:
            best = tried
            losses = tried_losses
        is_promising = z > _WORTH_READING_Z and np.count_nonzero(evidence > SIGNIFICANT) > size.k
    is_better = losses.mean() < (1 - _WORTH_READING_SHARE) * losses_of_few.mean()
    return best if is_better and gain_z(losses, losses_of_few) > _WORTH_READING_Z else few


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

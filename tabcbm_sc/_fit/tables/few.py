"""Ever more flexible networks of a few concepts, of which validation rows pick one.

Until the last trials the label predictor is linear. Otherwise it would learn the concepts' work, and a
score could mean "on" in a middle band.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.training import PlacedTable
from ..._network.schema import HARD
from ..._network.weights import gate_logits
from ..discover.programs import SIGNIFICANT, Programs
from ..discover.tables import table_programs
from ..draft import Draft
from ..problem import Problem
from ..stages import Trainer, validation_losses
from ..start import GATE_REACH, complete, warm_start, with_relu_coordinates, with_relu_head
from .joint import Joint
from .trials import BETTER_Z, Trial, gain_z, is_nearly_perfect, may_transform, run_trial

# The ReLU coordinates: how many, how far from zero they start, and their hidden width, for few and many rows.
_EMBEDDING_SIZE = 8
_RELU_GAIN = 0.1
_NARROW = 16
_WIDE = 48
_ROWS_FOR_WIDE = 200_000

# A column that gains a nat improves predictions (Akaike 1974), and has this t.
_USEFUL_T = 2**0.5
_LINEAR_SPREAD = 0.5  # of the logits, over which the sigmoid hardly bends

# So many of the strongest columns get another chance in each trial.
_SPARE_INPUTS = 32

_SUMS = Trial("sums", 800, gain_rate=3)
_ONE_SUM = Trial("one sum", 800, gain_rate=1, open_gate=1, jitter=0.02)
_TRANSFORMS = Trial("transforms", 800, gain_rate=2, column_rate=2)
_INTERACTIONS = Trial("interactions", 1400, column_rate=0.3, relu=True)
_COMBINATIONS = Trial("combinations", 1000, column_rate=0.3, relu=True, head_rate=1)


class Start(NamedTuple):
    draft: Draft
    evidence: np.ndarray  # of each column


def started(trainer: Trainer) -> Start:
    problem = trainer.problem
    rng = trainer.rng
    features, design = problem.sample
    found = table_programs(features, design, None if problem.n_asked else problem.n_concepts, rng)
    programs = complete(found.explaining(problem.origin), problem, rng)
    draft = warm_start(programs, problem, most=problem.config.n_candidates, least=1, spread=1)
    return Start(draft, np.linalg.norm(programs.evidence, axis=1))


def best_sums(trainer: Trainer, start: Draft) -> Draft:
    """Of the columns as they are, or of learnt transforms."""
    sums = run_trial(trainer, start, _SUMS)
    return _better_of(trainer, _TRANSFORMS, start, sums) if may_transform(trainer.problem) else sums


def one_sum(trainer: Trainer, joint: Joint) -> Draft:
    """A single concept that starts from the joint regression, for a quantity or two classes."""
    problem = trainer.problem
    program = Programs.blank(problem.features.n_features, 1)
    slopes = joint.slopes[:, -1]
    program.z[joint.columns, 0] = slopes
    t = np.abs(slopes) / joint.slope_errors
    program.evidence[joint.columns, 0] = SIGNIFICANT * t / _USEFUL_T
    program = program.explaining(problem.origin)
    start = warm_start(program, problem, most=len(joint.columns), least=1, spread=_LINEAR_SPREAD)
    # A squared error is in nats once it is divided by twice the variance of the residuals.
    nat = min(2 * joint.errors.mean(), 1) if problem.design.is_regression else 1
    return run_trial(trainer, start, replace(_ONE_SUM, open_gate=_ONE_SUM.open_gate * nat))


def with_interactions(trainer: Trainer, start: Draft, best: Draft) -> Draft:
    is_wanted = trainer.problem.config.embedding_size != 0
    return _better_of(trainer, _INTERACTIONS, start, best) if is_wanted else best


def with_combinations(trainer: Trainer, start: Draft, best: Draft) -> Draft:
    return _better_of(trainer, _COMBINATIONS, start, best)


def _better_of(trainer: Trainer, trial: Trial, start: Draft, best: Draft) -> Draft:
    """The trial's network if it beats the best so far, and else that."""
    problem = trainer.problem
    best_losses = validation_losses(best, problem)
    is_required = trial.relu and bool(problem.config.embedding_size) and "rho" not in best.weights
    if is_nearly_perfect(best_losses, problem) and not is_required:
        return best
    tried = run_trial(trainer, _prepared(trainer, trial, start, best), trial)
    is_better = gain_z(validation_losses(tried, problem), best_losses) > BETTER_Z
    return tried if is_better or is_required else best


def _prepared(trainer: Trainer, trial: Trial, start: Draft, best: Draft) -> Draft:
    """The network that a trial begins with: the best so far or the start, with the trial's new parts."""
    problem = trainer.problem
    # A network that has stood in for an interaction with sums does not find its way to the product.
    draft = _reopened(start.hardened(1) if trial is _INTERACTIONS else best, start, problem)
    if problem.table is not None and may_transform(problem) and "columns" not in draft.weights:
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

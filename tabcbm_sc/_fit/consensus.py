"""Join several runs on resampled cells into one model, as in stability selection.

See Meinshausen and Bühlmann (2010). Here the runs first have to agree on which concept is which.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.rows import ranks_from_top
from .._evidence.evidence import Evidence
from .._stats.correlation import correlations, match
from .discover.programs import CLEAR, SIGNIFICANT, strength_of
from .draft import Agreement, Draft
from .label_programs import programs_of_conditions
from .problem import Problem
from .start import evidence_bar

# Each run leaves out one of so many parts of the training rows.
_PARTS = 5
_ENOUGH_GROUPS = 2 * _PARTS  # for the parts to be whole groups
_LEAST_CLASS_ROWS = 2  # a class with fewer left keeps all its rows
_COMPARED_ROWS = 5000  # give a correlation to ±0.02
# Scores that correlate less than this are different concepts.
_SAME = 0.7
# Mean evidence, from 0 to 1, orders a list, since a few votes are coarse. Votes only break its near ties.
_VOTE_WEIGHT = 0.02
# Borderline genes come and go with the cells drawn, so a consensus asks for more than a run does.
_CONSENSUS_Z = CLEAR
# With "auto", a concept stays if one run in so many has it.
_ONE_RUN_IN = 3


class _Tally(NamedTuple):
    """What the runs say of each concept of one of them. Axes are features × concepts."""

    lists: np.ndarray  # with runs as a first axis; empty where a run lacks the concept
    n_found: np.ndarray  # for each concept, the number of runs that have it
    strength: np.ndarray  # the mean of those runs
    kernel: np.ndarray  # the mean linear weight of the runs that list the feature


class Resample(NamedTuple):
    rows: np.ndarray  # that a run trains on
    evidence: Evidence  # without the other training rows, where tests fix any list


def resampled(
    problem: Problem,
    n_runs: int,
    evidence_without: Callable[[np.ndarray], Evidence],
    rng: np.random.Generator,
) -> list[Resample]:
    """One for each run, or none for a single run."""
    if n_runs == 1:
        return []
    resamples = []
    for rows in _resampled_rows(problem, n_runs, rng):
        left_out = np.setdiff1d(problem.training, rows)
        resamples.append(
            Resample(rows, evidence_without(left_out) if problem.conditions else problem.evidence)
        )
    return resamples


def _resampled_rows(problem: Problem, n_runs: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The training rows of each run. Parts are left out in turn, so that the runs' errors cancel."""
    design = problem.design.take(problem.training)
    units = np.arange(len(design.codes))
    if design.groups is not None and len(np.unique(design.groups)) >= _ENOUGH_GROUPS:
        units = design.groups
    rows = []
    for run in range(n_runs):
        left_out = run % _PARTS
        if left_out == 0:
            parts = (rng.permutation(units.max() + 1) % _PARTS)[units]
        kept = parts != left_out
        class_sizes = np.bincount(design.codes[kept], minlength=design.n_codes)
        kept |= class_sizes[design.codes] < _LEAST_CLASS_ROWS
        rows.append(problem.training[kept])
    return rows


def join(runs: list[Draft], resamples: list[Resample], problem: Problem) -> Draft:
    """Give the most typical run the features that the runs agree on for each of its concepts."""
    rows = problem.some_training(_COMPARED_ROWS)
    scores = [run.scores_of(problem, rows) for run in runs]
    r = [[correlations(ours, theirs) for theirs in scores] for ours in scores]
    position = int(np.argmax([_likeness(with_each_run) for with_each_run in r]))
    typical = runs[position]
    tally = _tally(typical, runs, r[position])
    members = _agreed_members(tally, problem)
    members |= typical.members & ~members.any(axis=0)  # runs that agree on nothing leave the typical list
    members = problem.with_fixed_lists(members)

    kept = np.arange(typical.k)
    if problem.n_concepts is None:
        enough = min(len(runs) / _ONE_RUN_IN, tally.n_found.max())
        kept = kept[(kept < problem.n_asked) | (tally.n_found >= enough)]
    # Every run starts from a condition's tested lists, so only a test of its own rows can dispute them.
    lists = tally.lists.copy()
    is_tested = np.isin(typical.origins, problem.conditions)
    if is_tested.any() and problem.table is None and problem.lists_need_evidence:
        for listed, resample in zip(lists, resamples, strict=True):
            listed[:, is_tested] = _retested(
                members[:, is_tested], replace(problem, evidence=resample.evidence)
            )
    jaccard = (lists & members).sum(axis=1) / (lists | members).sum(axis=1).clip(1)
    agreement = Agreement(stability=jaccard.mean(axis=0), frequency=lists.mean(axis=0))

    joined = typical.widened(np.arange(len(members)), problem)
    joined = replace(joined, strength=tally.strength, agreement=agreement)
    if "linear" in joined.weights:
        joined = joined.with_arrays("linear", kernel=tally.kernel)
    return joined.only(kept).with_members(members[:, kept])


def _retested(members: np.ndarray, problem: Problem) -> np.ndarray:
    """For each list, the likest of those that the problem's own evidence gives, or an empty one."""
    programs = programs_of_conditions(problem)
    found = programs.top(members.sum(axis=0).max()) & (programs.evidence > SIGNIFICANT)
    lists = np.zeros_like(members)
    if len(programs):
        ours, theirs = match(members.T.astype(float) @ found)
        lists[:, ours] = found[:, theirs]
    return lists


def _likeness(with_each_run: list[np.ndarray]) -> float:
    """Sum over the runs the mean |r| of matched concepts."""
    return sum(np.abs(r[match(r)]).mean() for r in with_each_run)


def _tally(typical: Draft, runs: list[Draft], with_each_run: list[np.ndarray]) -> _Tally:
    shape = typical.strength.shape
    lists = np.zeros((len(runs), *shape), bool)
    n_found = np.zeros(typical.k)
    strengths = np.zeros(shape)
    kernels = np.zeros(shape)
    for listed, run, r in zip(lists, runs, with_each_run, strict=True):
        ours, theirs = match(r)
        if run is not typical:
            same = np.abs(r[ours, theirs]) >= _SAME
            ours = ours[same]
            theirs = theirs[same]
        n_found[ours] += 1
        listed[:, ours] = run.members[:, theirs]
        strengths[:, ours] += run.strength[:, theirs]
        if "linear" in run.weights:
            gated = run.weights["linear"]["kernel"] * run.members[run.inputs]
            kernels[np.ix_(run.inputs, ours)] += gated[:, theirs] * np.sign(r[ours, theirs])
    return _Tally(lists, n_found, strengths / n_found.clip(1), kernels / lists.sum(axis=0).clip(1))


def _agreed_members(tally: _Tally, problem: Problem) -> np.ndarray:
    """Features × concepts. A list is as long as the runs' lists are on average."""
    votes = tally.lists.sum(axis=0) / tally.n_found.clip(1)
    mean_length = np.rint(votes.sum(axis=0))
    ranks = ranks_from_top(tally.strength + _VOTE_WEIGHT * votes)
    members = (ranks < mean_length) & (votes > 0)
    if problem.table is None:
        members &= tally.strength > strength_of(evidence_bar(_CONSENSUS_Z, problem.sparsity))
    return members

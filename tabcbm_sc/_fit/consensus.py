"""Join several runs on resampled cells into one model."""

from dataclasses import dataclass, replace

import numpy as np

from .._network.weights import with_arrays
from .._stats.correlation import correlations, match
from .discover.programs import SIGNIFICANT, strength_of
from .problem import Draft, Problem

# Each run leaves out one part of the training rows, or of the groups.
_PARTS, _ENOUGH_GROUPS = 5, 10
# Scores that correlate less than this are different concepts.
_SAME = 0.7
_VOTE = 0.02


@dataclass(frozen=True)
class Agreement:
    stability: np.ndarray  # of each concept: the mean Jaccard index of a run's list with the consensus
    frequency: np.ndarray  # features × concepts: the share of runs that list the feature


def resampled_rows(problem: Problem, n_runs: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The training rows of each run. Parts are left out in turn, so that the runs' errors cancel."""
    design = problem.design.take(problem.training)
    by_group = design.groups is not None and len(np.unique(design.groups)) >= _ENOUGH_GROUPS
    units = design.groups if by_group and design.groups is not None else np.arange(len(design.codes))
    rows = []
    for run in range(n_runs):
        if run % _PARTS == 0:
            parts = (rng.permutation(units.max() + 1) % _PARTS)[units]
        kept = parts != run % _PARTS
        kept |= np.bincount(design.codes[kept], minlength=design.n_codes)[design.codes] < 2
        rows.append(problem.training[kept])
    return rows


def join(runs: list[Draft], problem: Problem) -> tuple[Draft, Agreement]:
    """Give the most typical run the features that the runs agree on for each of its concepts."""
    rows = problem.some_training(5000)
    scores = [run.scores_of(problem, rows) for run in runs]
    r = [[correlations(one, other) for other in scores] for one in scores]
    typical = int(np.argmax([sum(np.abs(one[match(one)]).mean() for one in row) for row in r]))
    base, n_found = runs[typical], np.zeros(runs[typical].k)
    lists = np.zeros((len(runs), *base.strength.shape), bool)
    kernels, strength = np.zeros(base.strength.shape), np.zeros(base.strength.shape)
    for listed, run, likeness in zip(lists, runs, r[typical], strict=True):
        ours, theirs = match(likeness)
        same = np.abs(likeness[ours, theirs]) >= _SAME
        ours, theirs = (ours, theirs) if run is base else (ours[same], theirs[same])
        n_found[ours] += 1
        listed[:, ours] = run.members[:, theirs]
        strength[:, ours] += run.strength[:, theirs]
        if "linear" in run.weights:
            gated = (run.weights["linear"]["kernel"] * run.members[run.inputs])[:, theirs]
            kernels[np.ix_(run.inputs, ours)] += gated * np.sign(likeness[ours, theirs])
    frequency = lists.mean(axis=0)
    votes, strength = lists.sum(axis=0) / n_found.clip(1), strength / n_found.clip(1)
    # A list is as long as the runs' lists are. Mean evidence orders it, since five votes are coarse.
    rank = np.argsort(np.argsort(-(strength + _VOTE * votes), axis=0, kind="stable"), axis=0)
    members = (rank < np.rint(votes.sum(axis=0))) & (votes > 0)
    if problem.table is None:  # borderline genes come and go with the cells drawn
        members &= strength > strength_of((SIGNIFICANT + 1) * problem.sparsity**0.25)
    members |= base.members & ~members.any(axis=0)  # runs that agree on nothing leave the typical one's list
    overlap, union = (lists & members).sum(axis=1), (lists | members).sum(axis=1)
    joined = replace(base.widened(np.arange(len(members)), problem), strength=strength)
    if "linear" in joined.weights:
        kernel = (kernels / lists.sum(axis=0).clip(1)).astype(np.float32)
        joined = replace(joined, weights=with_arrays(joined.weights, "linear", kernel=kernel))
    kept, stability = np.arange(base.k), (overlap / union.clip(1)).mean(axis=0)
    if problem.n_concepts is None:
        kept = kept[(kept < problem.n_asked) | (n_found >= min(len(runs) / 3, n_found.max()))]
    return joined.only(kept).hardened(members[:, kept]), Agreement(stability[kept], frequency[:, kept])

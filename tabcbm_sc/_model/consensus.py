"""Join several runs on resampled cells into one model."""

from dataclasses import dataclass, replace

import numpy as np

from .._stats.alignment import correlations, match
from .problem import Draft, Problem
from .weights import replace as with_arrays

# The share of training rows, or of groups, that each run sees.
_SHARE = 0.8
_ENOUGH_GROUPS = 10


@dataclass(frozen=True)
class Agreement:
    stability: np.ndarray  # of each concept: the mean Jaccard index of a run's list with the consensus
    frequency: np.ndarray  # features × concepts: the share of runs that list the feature


def resampled(problem: Problem, rng: np.random.Generator) -> Problem:
    design = problem.design.take(problem.training)
    by_group = design.groups is not None and len(np.unique(design.groups)) >= _ENOUGH_GROUPS
    units = design.groups if by_group and design.groups is not None else np.arange(len(design.codes))
    kept = (rng.random(units.max() + 1) < _SHARE)[units]
    kept |= np.bincount(design.codes[kept], minlength=design.n_codes)[design.codes] < 2
    return replace(problem, training=problem.training[kept])


def join(runs: list[Draft], problem: Problem) -> tuple[Draft, Agreement]:
    """Give the most typical run the features that most runs list for each of its concepts."""
    rows = problem.training[:: -(-len(problem.training) // 5000)]
    scores = [run.scores_of(problem, rows) for run in runs]
    r = [[correlations(one, other) for other in scores] for one in scores]
    typical = int(np.argmax([sum(np.abs(one[match(one)]).mean() for one in row) for row in r]))
    base = runs[typical]
    lists = np.zeros((len(runs), *base.strength.shape), bool)
    kernels, strength = np.zeros(base.strength.shape), np.zeros(base.strength.shape)
    for listed, run, likeness in zip(lists, runs, r[typical], strict=True):
        ours, theirs = match(likeness)
        listed[:, ours] = run.members[:, theirs]
        strength[:, ours] += run.strength[:, theirs] / len(runs)
        if "linear" in run.weights:
            gated = (run.weights["linear"]["kernel"] * run.members[run.inputs])[:, theirs]
            kernels[np.ix_(run.inputs, ours)] += gated * np.sign(likeness[ours, theirs])
    frequency = lists.mean(axis=0)
    members = (frequency > 0.5) | ((frequency == 0.5) & base.members)
    members |= base.members & ~members.any(axis=0)  # runs that agree on nothing leave the typical one's list
    overlap, union = (lists & members).sum(axis=1), (lists | members).sum(axis=1)
    joined = replace(base.widened(np.arange(len(members)), problem), strength=strength)
    if "linear" in joined.weights:
        kernel = (kernels / lists.sum(axis=0).clip(1)).astype(np.float32)
        joined = replace(joined, weights=with_arrays(joined.weights, "linear", kernel=kernel))
    return joined.hardened(members), Agreement((overlap / union.clip(1)).mean(axis=0), frequency)

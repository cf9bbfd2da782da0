"""Scatter chains over the modes of the posterior.

A short chain stays near its start, and Gaussian starts seldom put a boundary at the edge of the data.
So each chain is assembled from random cuts through the data, one concept at a time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.rows import ranks_from_top
from .bottleneck import Bottlenecks, Task, with_ones_last

# More cuts give better starts, but the covariances of all pairs of them are computed.
_CUTS_A_KIND = 384
# A chain takes the best of a random share of the cuts: some chains are nearly blind, others nearly greedy.
_LEAST_SHARE = 1 / 96
_LARGEST_SHARE = 1 / 2
# Each chain takes cuts of one kind. In a common pool the many near copies of a cut in one feature would
# win, and most chains would end in the same mode.
_FEATURES_PER_CUT = (1, 2, 8)
# A cut lies midway between the quantiles this far to either side, so that it can fall into a gap or beside
# a gene's zeros.
_QUANTILE_REACH = 0.03
# The length of a start's weights, in scales of their prior: long enough for a cut to be sharp.
_WEIGHT_NORM = 2.0
# Turns the slopes of class probabilities into those of logits.
_HEAD_GAIN = 6.0
_RIDGE = 1e-3  # keeps constant and repeated cuts solvable
_LEAST_VARIANCE = 1e-6  # against rounding, for a cut that those taken already explain


class Starts(NamedTuple):
    bottlenecks: Bottlenecks
    panels: np.ndarray  # chains × features: what each chain may read


@dataclass(frozen=True)
class _LeastSquares:
    """Regressions of the one-hot label on a few *candidates*: the given concepts, and then the cuts."""

    bits: np.ndarray  # rows × candidates
    class_shares: np.ndarray
    covariances: np.ndarray  # candidates × candidates
    effects: np.ndarray  # candidates × classes: the covariances with the label

    @classmethod
    def of(cls, task: Task, cuts: np.ndarray) -> "_LeastSquares":
        is_above = with_ones_last(task.x) @ cuts.T > 0
        bits = np.column_stack([task.given, is_above]).astype(np.float32)
        labels = np.eye(task.n_classes, dtype=np.float32)[task.codes]
        centred = bits - bits.mean(axis=0)
        covariances = centred.T @ centred / len(bits)
        covariances[np.diag_indices_from(covariances)] += _RIDGE
        return cls(bits, labels.mean(axis=0), covariances, centred.T @ labels / len(bits))

    def gains(self, taken: list[int], offered: np.ndarray) -> np.ndarray:
        """How much of the label's variance each offered cut explains beyond those taken.

        That is Σ over classes of cov(r, label)² / var(r), where r is the cut's residual on those taken.
        """
        shared = self.covariances[np.array(taken, np.intp)[:, None], offered]
        slopes = np.linalg.solve(self.covariances[np.ix_(taken, taken)], shared)
        residual_variances = self.covariances[offered, offered] - (shared * slopes).sum(axis=0)
        residual_effects = self.effects[offered] - slopes.T @ self.effects[taken]
        gains = (residual_effects**2).sum(axis=1) / residual_variances.clip(_LEAST_VARIANCE)
        return np.where(np.isin(offered, taken), -1, gains)

    def head(self, taken: list[int]) -> np.ndarray:
        """Classes × (concepts + 1): linear class probabilities, for bits that enter as ±½."""
        slopes = np.linalg.solve(self.covariances[np.ix_(taken, taken)], self.effects[taken])
        intercepts = self.class_shares + (0.5 - self.bits[:, taken].mean(axis=0)) @ slopes
        return np.vstack([slopes, intercepts]).T


def draw_starts(task: Task, n_chains: int, panel_size: int, rng: np.random.Generator) -> Starts:
    cuts = _random_cuts(task.x, rng)
    regressions = _LeastSquares.of(task, cuts)
    directions = np.empty((n_chains, task.n_free, task.n_features + 1))
    heads = np.empty((n_chains, task.n_classes, task.n_concepts + 1))
    for chain, share in enumerate(np.geomspace(_LEAST_SHARE, _LARGEST_SHARE, n_chains)):
        kind = chain % len(_FEATURES_PER_CUT)
        taken = _take_cuts(task, regressions, kind, share, rng)
        directions[chain] = cuts[np.subtract(taken[task.n_given :], task.n_given)]
        heads[chain] = regressions.head(taken)
    weights = directions * _WEIGHT_NORM * task.weight_scale
    heads = _HEAD_GAIN * (heads - heads.mean(axis=1, keepdims=True))
    return Starts(Bottlenecks(weights, heads), _panels(weights, panel_size, rng))


def _take_cuts(
    task: Task, regressions: _LeastSquares, kind: int, share: float, rng: np.random.Generator
) -> list[int]:
    """Forward selection of one chain's candidates, each from a new random share of one kind's cuts."""
    taken = list(range(task.n_given))
    first_of_kind = task.n_given + kind * _CUTS_A_KIND
    n_offered = round(share * _CUTS_A_KIND)
    for _ in range(task.n_free):
        offered = first_of_kind + rng.choice(_CUTS_A_KIND, n_offered, replace=False)
        taken.append(offered[regressions.gains(taken, offered).argmax()])
    return taken


def _panels(weights: np.ndarray, panel_size: int, rng: np.random.Generator) -> np.ndarray:
    """Each chain's panel has the features of its cuts, and is filled up at random."""
    in_cuts = weights[..., :-1].any(axis=1)
    priority = rng.random(in_cuts.shape) + in_cuts
    return panel_size > ranks_from_top(priority.T).T


def _random_cuts(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cuts × (features + 1): unit directions in a few features, each through a random quantile."""
    n_used = np.repeat(_FEATURES_PER_CUT, _CUTS_A_KIND)[:, None]
    shape = (len(n_used), x.shape[1])
    used = rng.random(shape).argsort(axis=1) < n_used
    directions = rng.standard_normal(shape) * used
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)

    projections = np.sort(directions.astype(np.float32) @ x.T, axis=1)
    quantiles = rng.random(n_used.shape) + np.array([-_QUANTILE_REACH, _QUANTILE_REACH])
    positions = (quantiles.clip(0, 1) * (len(x) - 1)).astype(np.intp)
    thresholds = np.take_along_axis(projections, positions, axis=1).mean(axis=1)
    return np.column_stack([directions, -thresholds])

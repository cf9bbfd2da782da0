"""Scatter chains over the modes of the posterior.

A short chain stays near its start, and Gaussian starts seldom put a boundary at the edge of the data.
So each chain is assembled from random cuts through the data, one concept at a time.
"""

import numpy as np

from .bottleneck import PRIOR_SCALE, Models, Task, with_intercept

_CUTS = 384  # of each kind
# A chain takes the best of a random share of the cuts: some chains are nearly blind, others nearly greedy.
_SHARES = (1 / 96, 1 / 2)
# Each chain takes cuts of one kind. In a common pool the many near copies of a cut in one feature would
# win, and most chains would end in the same mode.
_FEATURES_PER_CUT = (1, 2, 8)
_WEIGHT_NORM = 10.0
_HEAD_GAIN = 6.0


def draw_starts(
    task: Task, n_chains: int, panel_size: int, rng: np.random.Generator
) -> tuple[Models, np.ndarray]:
    """Return the starts, and chains × features: the random panel that each chain may read."""
    cuts, n_given = _random_cuts(task.x, rng), task.given.shape[1]
    bits = np.column_stack([task.given, with_intercept(task.x) @ cuts.T > 0]).astype(np.float32)
    labels = np.eye(task.n_classes, dtype=np.float32)[task.codes]
    shares = np.geomspace(*_SHARES, n_chains)
    chosen = np.empty((n_chains, task.n_concepts), np.intp)
    heads = np.empty((n_chains, task.n_classes, task.n_concepts + 1))
    centred = bits - bits.mean(axis=0)
    gram, effects = centred.T @ centred / len(bits), centred.T @ labels / len(bits)
    gram[np.diag_indices_from(gram)] += 1e-3  # keeps constant and repeated cuts solvable
    for chain, share in enumerate(shares):
        taken, first = list(range(n_given)), n_given + _CUTS * (chain % len(_FEATURES_PER_CUT))
        for _ in range(task.n_free):
            offered = first + rng.choice(_CUTS, round(share * _CUTS), replace=False)
            taken.append(offered[_gains(gram, effects, taken, offered).argmax()])
        slopes = np.linalg.solve(gram[np.ix_(taken, taken)], effects[taken])
        intercepts = labels.mean(axis=0) + (0.5 - bits[:, taken].mean(axis=0)) @ slopes
        chosen[chain], heads[chain] = taken, np.vstack([slopes, intercepts]).T
    weights = cuts[chosen[:, n_given:] - n_given] * _WEIGHT_NORM * task.weight_scale / PRIOR_SCALE
    priority = rng.random((n_chains, task.x.shape[1])) + weights[..., :-1].any(axis=1)
    panels = (-priority).argsort(axis=1).argsort(axis=1) < panel_size
    return Models(weights, _HEAD_GAIN * (heads - heads.mean(axis=1, keepdims=True))), panels


def _random_cuts(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cuts × (features + 1): unit directions in a few features, each through a random quantile."""
    sizes = np.repeat(_FEATURES_PER_CUT, _CUTS)[:, None]
    shape = (len(sizes), x.shape[1])
    used = rng.random(shape).argsort(axis=1) < sizes
    directions = rng.standard_normal(shape) * used
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    along = np.sort(directions.astype(np.float32) @ x.T, axis=1)
    # Between two quantiles, so that a cut can fall into a gap or beside a gene's zeros.
    quantiles = (rng.random(sizes.shape) + np.array([-0.03, 0.03])).clip(0, 1)
    ends = np.take_along_axis(along, (quantiles * (len(x) - 1)).astype(np.intp), axis=1)
    return np.column_stack([directions, -ends.mean(axis=1)])


def _gains(gram: np.ndarray, effects: np.ndarray, taken: list[int], offered: np.ndarray) -> np.ndarray:
    """How much of the label's variance each offered cut explains beyond those taken, by least squares."""
    shared = gram[np.array(taken, np.intp)[:, None], offered]
    slopes = np.linalg.solve(gram[np.ix_(taken, taken)], shared)
    spread = gram[offered, offered] - (shared * slopes).sum(axis=0)
    gains = ((effects[offered] - slopes.T @ effects[taken]) ** 2).sum(axis=1) / spread.clip(1e-6)
    return np.where(np.isin(offered, taken), -1, gains)

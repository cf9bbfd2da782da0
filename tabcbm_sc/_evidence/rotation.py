"""Test whether a comparison changes any features at all, by a rotation test (Langsrud 2005).

A rotation is a permutation's smooth kin: it turns the label's direction at random among those that the
samples leave free. It keeps the correlation between genes, and serves any design and as few as three pairs.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .moderation import Moderated

# How many features a program is expected to change. It weighs many weak ones against a strong.
_CHANGED_FEATURES = 20
_POOLED_FEATURES = 2000  # the best measured; the others would add time and no power
# Rotations come in rounds, until so many have done better than the label (Besag and Clifford 1991).
_ROTATIONS_A_ROUND = 100
_ENOUGH_BETTER = 10
_TINY = 1e-9


def pooled_p(moderated: Moderated, most_rotations: int, rng: np.random.Generator) -> float:
    """How often a rotation finds as much support in all features together as the label does."""
    features = moderated.effects.best_measured(_POOLED_FEATURES)
    observed = _support(moderated, moderated.effects.z[features], features).sum(keepdims=True)

    def totals(support: np.ndarray) -> np.ndarray:
        return support.sum(axis=1, keepdims=True)

    return float(_share_better(moderated, features, observed, totals, most_rotations, rng)[0])


def chosen_p(
    moderated: Moderated, lists: np.ndarray, most_rotations: int, rng: np.random.Generator
) -> np.ndarray:
    """For each list: how often a rotation's best list of that length has as much support.

    That holds however the lists were chosen, even by this very label. ``lists`` is tested features × lists.
    """
    features = moderated.effects.best_measured(_POOLED_FEATURES)
    lists = lists[features]
    observed = _support(moderated, moderated.effects.z[features], features) @ lists
    lengths = lists.sum(axis=0).clip(1)

    def best_lists(support: np.ndarray) -> np.ndarray:
        return np.sort(support, axis=1)[:, ::-1].cumsum(axis=1)[:, lengths - 1]

    return _share_better(moderated, features, observed, best_lists, most_rotations, rng)


def _share_better(
    moderated: Moderated,
    features: np.ndarray,
    observed: np.ndarray,
    statistics: Callable[[np.ndarray], np.ndarray],
    most_rotations: int,
    rng: np.random.Generator,
) -> np.ndarray:
    n_better = np.zeros(len(observed))
    n_tried = 0
    for z in _rotations(moderated, features, rng):
        n_better += (statistics(_support(moderated, z, features)) >= observed).sum(axis=0)
        n_tried += len(z)
        if n_better.min() >= _ENOUGH_BETTER or n_tried >= most_rotations:
            break
    return (n_better + 1) / (n_tried + 1)


def _support(moderated: Moderated, z: np.ndarray, features: np.ndarray) -> np.ndarray:
    """log(1 + odds · B), where B is a feature's Bayes factor for a change (Lönnstedt and Speed 2002).

    A change widens the variance of t by a factor w, so B = ((d + t²) / (d + t² / w))^((d + 1) / 2) / √w.
    """
    t_squared = moderated.t_squared(z, features)
    widening = (1 + moderated.effects.reach**2 / moderated.prior_variance)[features].astype(z.dtype)
    freedom = float(moderated.freedom)
    ratios = (freedom + t_squared) / (freedom + t_squared / widening)
    prior_odds = min(_CHANGED_FEATURES / len(features), 1)
    log_odds = (freedom + 1) / 2 * np.log(ratios) + np.log(prior_odds / np.sqrt(widening))
    return log_odds.clip(0) + np.log1p(np.exp(-np.abs(log_odds)))


def _rotations(moderated: Moderated, features: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rounds of rotations × features: the z along a random direction among the term and the residuals."""
    effects = moderated.effects
    residuals = effects.residuals[:, features]
    _, lengths, directions = np.linalg.svd(residuals, full_matrices=False)
    axes = (lengths[:, None] * directions)[: effects.freedom]
    # Features weigh the units differently, so these axes miss a little of each one's residuals.
    axes *= np.linalg.norm(residuals, axis=0) / (np.linalg.norm(axes, axis=0) + _TINY)
    axes = np.vstack([effects.z[features], axes]).astype(np.float32)
    n_unspanned = effects.freedom + 1 - len(axes)  # with more samples than features
    while True:
        draws = rng.standard_normal((_ROTATIONS_A_ROUND, len(axes)))
        squared_lengths = (draws**2).sum(axis=1) + 2 * rng.standard_gamma(n_unspanned / 2, len(draws))
        yield (draws / np.sqrt(squared_lengths)[:, None]).astype(np.float32) @ axes

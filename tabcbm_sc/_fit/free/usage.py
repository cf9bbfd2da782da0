"""Put the use of a program on one scale: 0 in the cells that lack it, and 1 in those that run it."""

import numpy as np

from ..._core.codes import compact

# Levels are first looked for at these percentiles. The upper one lies inside a type of 1% of the cells.
_LOW_PERCENTILE = 10
_HIGH_PERCENTILE = 99.5
_SPLIT_ROUNDS = 10
# Without the sides' sizes, a weak rare program would be cut in the middle of its noise. With their full
# weight, a graded one would be cut at its tip.
_PRIOR_WEIGHT = 0.5
# Logits between the two levels, which then score 0.05 and 0.95. A program of 1% of the cells has 14.
_LEAST_STEEPNESS = 6.0
_STEEPNESS_BY_RARITY = 3.0
_FLOOR_BY_RARITY = 0.1  # usage counts from 0.07 in a program of half of the cells, and from 0.46 in one of 1%
_LEAST_SHARE = 0.01
_TINY = 1e-6


def levelled(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Rows × programs. Each stratum's lowest cells lack the program."""
    strata = compact(strata)
    lows = [np.percentile(values[strata == one], _LOW_PERCENTILE, axis=0) for one in range(strata.max() + 1)]
    values = values - np.array(lows, np.float32)[strata]
    off, on = _levels(values)
    return (values - off) / (on - off).clip(_TINY)


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means on the two sides of a threshold, which lies between them as a discriminant's does."""
    n_rows = len(values)
    totals = values.sum(axis=0)
    squares = np.square(values).sum(axis=0)
    threshold = np.percentile(values, _HIGH_PERCENTILE, axis=0).astype(np.float32) / 2
    for _ in range(_SPLIT_ROUNDS):
        is_on = values > threshold
        n_on = is_on.sum(axis=0, dtype=np.float32).clip(1)
        n_off = (n_rows - n_on).clip(1)
        on = (values * is_on).sum(axis=0) / n_on
        off = (totals - n_on * on) / n_off
        variance = (squares - n_on * on**2 - n_off * off**2) / n_rows
        towards_rarer = variance * np.log(n_off / n_on) / (on - off).clip(_TINY)
        threshold = (off + on) / 2 + _PRIOR_WEIGHT * towards_rarer
    return off, on


def logits_of(usage: np.ndarray) -> np.ndarray:
    """Those that a concept is to have, which is on from halfway between the levels."""
    return np.maximum(_LEAST_STEEPNESS, _STEEPNESS_BY_RARITY * _rarity(usage)) * (usage - 0.5)


def beyond_noise(usage: np.ndarray) -> np.ndarray:
    """Usage that is 0 in most of the cells that lack the program."""
    return (usage - _FLOOR_BY_RARITY * _rarity(usage)).clip(0)


def _rarity(usage: np.ndarray) -> np.ndarray:
    """Minus the log of the share of cells that run each program: the fewer, the more noise beside them."""
    shares = (usage > 0.5).mean(axis=0, dtype=np.float32)
    return -np.log(shares.clip(_LEAST_SHARE))

"""Put the use of a program on one scale: 0 in the cells that lack it, and 1 in those that run it."""

import numpy as np

from ..._core.codes import compact

# Levels are first looked for at these percentiles. The upper one lies inside a type of 1% of the cells.
_LOW_PERCENTILE = 10
_HIGH_PERCENTILE = 99.5
_SPLIT_ROUNDS = 10
# Logits between the two levels, which then score 0.05 and 0.95.
_STEEPNESS = 6.0
_TINY = 1e-6


def levelled(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Rows × programs. Each stratum's lowest cells lack the program, and two means divide the rest."""
    strata = compact(strata)
    lows = [np.percentile(values[strata == one], _LOW_PERCENTILE, axis=0) for one in range(strata.max() + 1)]
    values = values - np.array(lows, np.float32)[strata]
    off = np.zeros(values.shape[1], np.float32)
    on = np.percentile(values, _HIGH_PERCENTILE, axis=0).astype(np.float32)
    totals = values.sum(axis=0)
    for _ in range(_SPLIT_ROUNDS):
        is_on = values > (off + on) / 2
        n_on = is_on.sum(axis=0, dtype=np.float32)
        on_totals = (values * is_on).sum(axis=0)
        on = on_totals / n_on.clip(1)
        off = (totals - on_totals) / (len(values) - n_on).clip(1)
    return (values - off) / (on - off).clip(_TINY)


def logits_of(usage: np.ndarray) -> np.ndarray:
    """Those that a concept is to have, which is on from halfway between the levels."""
    return _STEEPNESS * (usage - 0.5)

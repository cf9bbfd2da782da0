"""Which scores follow a program, and the values that stand for "off" and "on" in an intervention."""

import numpy as np

from .._core.rows import evenly_spaced
from .correlation import correlations

_MOST_ROWS = 5000  # for one median
# A state is rare below this share of the rows, and its pairs get a second look from this correlation up.
_RARE, _LEAST_RARE_ROWS, _PROMISING = 0.05, 10, 0.2


def score_levels(scores: np.ndarray, on: np.ndarray, *, published: bool) -> np.ndarray:
    """Return the low and the high level of each score, as 2 × concepts.

    ``on`` marks the rows where a score should be high, with NaN for unknown. The levels are the medians
    of the two sides. The paper's 5th and 95th percentiles would both be low for a rare concept.
    """
    if published:
        return _percentiles(scores)
    levels = np.array([scores.min(axis=0), scores.max(axis=0)], np.float32)
    for concept, (score, state) in enumerate(zip(scores.T, on.T, strict=True)):
        for side in (0, 1):
            if (state == side).any():
                levels[side, concept] = _median(score, state == side)
    return levels


def pair_levels(scores: np.ndarray, states: np.ndarray, r: np.ndarray, *, published: bool) -> np.ndarray:
    """Return each score's level where each program is off and on, as 2 × concepts × programs.

    ``states`` is rows × programs, with both 0 and 1 in every column. ``r`` is concepts × programs.
    """
    if published:
        ends = _percentiles(scores)[..., None]
        return np.where(r >= 0, ends, ends[::-1])
    levels = np.zeros((2, *r.shape), np.float32)
    for program, state in enumerate(states.T):
        levels[..., program] = [_median(scores, state == side) for side in (0, 1)]
    return levels


def fair_to_rare(scores: np.ndarray, states: np.ndarray, r: np.ndarray) -> np.ndarray:
    """For a rare program, the stronger of ``r`` and the correlation of the score cut at the program's share.

    The small noise of the many other rows holds Pearson's r near 0.5 even when the rare rows lead the score.
    """
    r = r.copy()
    for program, state in enumerate(states.T):
        rows = np.flatnonzero(~np.isnan(state))
        side = 1 if state[rows].mean() < 0.5 else 0
        rare = state[rows] == side
        if not _LEAST_RARE_ROWS <= rare.sum() < _RARE * len(rows):
            continue
        for concept in np.flatnonzero(np.abs(r[:, program]) >= _PROMISING):
            sign = np.sign(r[concept, program])
            score = scores[rows, concept] * (sign if side else -sign)
            leading = score >= np.partition(score, -rare.sum())[-rare.sum()]
            r[concept, program] = sign * max(abs(r[concept, program]), correlations(leading, rare)[0, 0])
    return r


def _percentiles(scores: np.ndarray) -> np.ndarray:
    return np.percentile(scores, [5, 95], axis=0).astype(np.float32)


def _median(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.median(scores[evenly_spaced(np.flatnonzero(chosen), _MOST_ROWS)], axis=0)

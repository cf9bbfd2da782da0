"""The scores that stand for "off" and "on" in an intervention."""

import numpy as np

_MOST_ROWS = 5000  # for one median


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


def _percentiles(scores: np.ndarray) -> np.ndarray:
    return np.percentile(scores, [5, 95], axis=0).astype(np.float32)


def _median(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return np.median(scores[rows[:: -(-len(rows) // _MOST_ROWS)]], axis=0)

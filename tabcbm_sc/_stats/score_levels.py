"""Which scores follow a program, and the values that stand for "off" and "on" in an intervention."""

import numpy as np

from .._core.rows import scattered
from .correlation import correlations

_OFF, _ON = range(2)
# The levels of Espinosa Zarlenga et al. (2023).
_PUBLISHED_PERCENTILES = (5, 95)
# A median barely moves with more rows. Many pairs of concepts and programs share a number of values.
_MOST_ROWS = 5000
_LEAST_ROWS = 200
_VALUES_OF_ALL_PAIRS = 5_000_000
# A state is rare below this share of the rows.
_RARE_SHARE = 0.05
# Fewer rows could lead some score by chance.
_LEAST_RARE_ROWS = 10
# A pair gets a second look from this |r| up, since each look is a pass over the rows.
_PROMISING_R = 0.2


def score_levels(scores: np.ndarray, on: np.ndarray, *, is_published: bool) -> np.ndarray:
    """Return the low and the high level of each score, as 2 × concepts.

    ``on`` marks the rows where a score should be high, with NaN for unknown. The levels are the medians
    of the two sides. The paper's 5th and 95th percentiles would both be low for a rare concept.
    """
    if is_published:
        return _percentiles(scores)
    # A side without rows keeps the score's extreme.
    levels = np.array([scores.min(axis=0), scores.max(axis=0)], np.float32)
    for concept, state in enumerate(on.T):
        for side in (_OFF, _ON):
            chosen = state == side
            if chosen.any():
                levels[side, concept] = _median(scores[:, concept], chosen)
    return levels


def pair_levels(scores: np.ndarray, states: np.ndarray, r: np.ndarray, *, is_published: bool) -> np.ndarray:
    """Return each score's level where each program is off and on, as 2 × concepts × programs.

    ``states`` is rows × programs, with both 0 and 1 in every column. ``r`` is concepts × programs.
    """
    if is_published:
        low_high = _percentiles(scores)[..., None]
        return np.where(r >= 0, low_high, low_high[::-1])
    levels = np.zeros((2, *r.shape), np.float32)
    most = int(np.clip(_VALUES_OF_ALL_PAIRS // r.size, _LEAST_ROWS, _MOST_ROWS))
    for program, state in enumerate(states.T):
        for side in (_OFF, _ON):
            levels[side, :, program] = _median(scores, state == side, most)
    return levels


def fair_to_rare(scores: np.ndarray, states: np.ndarray, r: np.ndarray) -> np.ndarray:
    """For a rare program, the stronger of ``r`` and the correlation of the score cut at the program's share.

    The small noise of the many other rows holds Pearson's r near 0.5 even when the rare rows lead the score.
    """
    r = r.copy()
    for program, state in enumerate(states.T):
        rows = np.flatnonzero(~np.isnan(state))
        rare_side = _ON if state[rows].mean() < 1 / 2 else _OFF
        is_rare = state[rows] == rare_side
        if not _LEAST_RARE_ROWS <= is_rare.sum() < _RARE_SHARE * len(rows):
            continue
        for concept in np.flatnonzero(np.abs(r[:, program]) >= _PROMISING_R):
            plain_r = r[concept, program]
            sign = np.sign(plain_r)
            towards_rare = sign if rare_side == _ON else -sign
            cut_r = _correlation_of_leaders(scores[rows, concept] * towards_rare, is_rare)
            r[concept, program] = sign * max(abs(plain_r), cut_r)
    return r


def _correlation_of_leaders(score: np.ndarray, marked: np.ndarray) -> float:
    """Pearson's r of being among the n marked rows with being among the n highest."""
    n_marked = marked.sum()
    cut = np.partition(score, -n_marked)[-n_marked]
    return correlations(score >= cut, marked)[0, 0]


def _percentiles(scores: np.ndarray) -> np.ndarray:
    return np.percentile(scores, _PUBLISHED_PERCENTILES, axis=0).astype(np.float32)


def _median(scores: np.ndarray, chosen: np.ndarray, most: int = _MOST_ROWS) -> np.ndarray:
    rows = scattered(np.flatnonzero(chosen), most)
    ordered = np.sort(np.ascontiguousarray(scores[rows].T))  # vectorised, unlike the selection in np.median
    return (ordered[..., (len(rows) - 1) // 2] + ordered[..., len(rows) // 2]) / 2

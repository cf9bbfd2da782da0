"""The scores that stand for "off" and "on" in an intervention."""

import numpy as np


def score_levels(scores: np.ndarray, on: np.ndarray, *, published: bool) -> np.ndarray:
    """Return the low and the high level of each score, as 2 × concepts.

    ``on`` marks the rows where a score should be high, with NaN for unknown. The levels are the medians
    of the two sides. The paper's 5th and 95th percentiles would both be low for a rare concept.
    """
    if published:
        return np.percentile(scores, [5, 95], axis=0).astype(np.float32)
    levels = np.array([scores.min(axis=0), scores.max(axis=0)], np.float32)
    for concept, (score, state) in enumerate(zip(scores.T, on.T, strict=True)):
        for side in (0, 1):
            if (state == side).any():
                levels[side, concept] = np.median(score[state == side])
    return levels

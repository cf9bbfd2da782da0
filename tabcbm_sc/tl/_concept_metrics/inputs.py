"""Check and prepare the scores and the truth that a metric is given."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._stats.correlation import as_columns

# Bounds the time of the metrics that cluster or fit trees.
MAX_ROWS = 3000
_MIN_ROWS = 4  # two to fit on and two to test on


class Prepared(NamedTuple):
    scores: np.ndarray  # rows × learnt concepts, each from 0 to 1
    truth: np.ndarray  # rows × true concepts, boolean


def prepared(
    scores: ArrayLike,
    truth: ArrayLike,
    *,
    sample: np.random.Generator | None = None,
    drop_constant: bool = True,
) -> Prepared:
    """The fully annotated rows, of which the generator ``sample`` draws at most ``MAX_ROWS``."""
    scores = as_columns(scores, "scores")
    truth = as_columns(truth, "truth")
    _check(scores, truth)
    rows = np.flatnonzero(~np.isnan(truth).any(axis=1))
    if len(rows) < _MIN_ROWS:
        raise ValueError(f"Concept metrics need at least {_MIN_ROWS} fully annotated rows, not {len(rows)}.")
    if sample is not None and len(rows) > MAX_ROWS:
        rows = sample.choice(rows, MAX_ROWS, replace=False)

    # scikit-learn's trees work in float32 and take values within 1e-7 as equal.
    scaled = scores[rows].astype(np.float64, copy=False)
    scaled -= scaled.min(axis=0)
    highest = scaled.max(axis=0)
    scaled /= np.where(highest > 0, highest, 1)
    states = truth[rows].astype(bool)
    if drop_constant:
        states = states[:, varies(states)]
    return Prepared(scaled, states)


def varies(states: np.ndarray) -> np.ndarray:
    """Whether a boolean vector, or each column of a matrix, has both values."""
    return np.asarray(states.any(axis=0) & ~states.all(axis=0))


def mean_or_nan(values: list[float]) -> float:
    return float(np.mean(values)) if values else np.nan


def _check(scores: np.ndarray, truth: np.ndarray) -> None:
    if len(scores) != len(truth):
        raise ValueError(f"`scores` has {len(scores)} rows but `truth` has {len(truth)}.")
    if not (scores.shape[1] and np.isfinite(scores).all()):
        raise ValueError("`scores` must be finite, with at least one column.")
    is_valid = np.isnan(truth) | (truth == 0) | (truth == 1)
    if not is_valid.all():
        raise ValueError(f"`truth` must hold only 0, 1 or missing values, not {truth[~is_valid][0]:g}.")

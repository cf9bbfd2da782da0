"""Choose the numbers at which a quantity's transform may bend. None is the value of a few rows."""

import numpy as np
from scipy.special import ndtr

# More knots follow a column more closely, and leave fewer rows to learn each from.
_KNOTS = 48
# Up to this many distinct values may each get a knot, so that ages or scores are not interpolated.
MOST_EXACT_KNOTS = 3 * _KNOTS
# In normal scores. Beyond this lie too few rows for any knots but the extremes.
_OUTERMOST_KNOT = 3
# A model may be shared, so it holds only what this many rows have in common, or means of so many values.
_CROWD = 5
# A mean that is nearer to a value than this share of its values' span is that value, but for rounding.
_ROUNDING = 1e-3
# The bound below a positive column stays above 0, which shows a query's 0 to be new.
_ABOVE_ZERO = float(np.finfo(np.float32).tiny)


def shared_values(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The values that many rows have. One patient's many rows, which are one of the ``groups``, are few."""
    found = np.unique_counts(values)
    is_shared = found.counts >= _CROWD
    if groups is not None:
        by_value = groups[np.lexsort((groups, values))]
        ends = np.cumsum(found.counts)
        is_shared &= by_value[ends - found.counts] != by_value[ends - 1]
    return found.values[is_shared]


def choose_knots(values: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Knots that span the finite ``values``, of which only the ``shared`` ones may be given away."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return shared
    rare = np.setdiff1d(distinct, shared, assume_unique=True)
    lowest = distinct[0] if distinct[0] in shared else 0 - _bound_above(-distinct[::-1])
    if lowest == 0 and distinct[0] > _ABOVE_ZERO:
        lowest = _ABOVE_ZERO
    highest = distinct[-1] if distinct[-1] in shared else _bound_above(distinct)
    allowed = np.unique(np.r_[lowest, shared, _means(rare), highest])
    nearest = np.rint(np.interp(_wanted(values, distinct), allowed, np.arange(len(allowed))))
    return np.union1d(allowed[nearest.astype(np.intp)], [lowest, highest])


def _wanted(values: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """The values near which knots would serve best."""
    if len(distinct) <= MOST_EXACT_KNOTS:
        return distinct
    # Quantiles at evenly spaced normal scores resolve the tails.
    normal_scores = np.linspace(-_OUTERMOST_KNOT, _OUTERMOST_KNOT, _KNOTS - 2)
    shares = np.r_[0, ndtr(normal_scores), 1]
    by_row = np.quantile(values, shares, method="nearest")
    # Where many rows share a value, those coincide. Quantiles of the distinct values resolve what it hides.
    n_coinciding = _KNOTS - len(np.unique(by_row))
    by_value = np.quantile(distinct, np.linspace(0, 1, 2 * n_coinciding), method="nearest")
    return np.union1d(by_row, by_value)


def _means(ordered: np.ndarray) -> np.ndarray:
    """Of runs of neighbours (microaggregation), but for those that happen to equal one of their values."""
    n_runs, n_left = divmod(len(ordered), _CROWD)
    start = n_left // 2
    runs = ordered[start : start + n_runs * _CROWD].reshape(n_runs, _CROWD)
    means = runs.mean(axis=1)
    distances = np.abs(runs - means[:, None]).min(axis=1)
    return means[distances > _ROUNDING * np.ptp(runs, axis=1)]


def _bound_above(ordered: np.ndarray) -> float:
    """A round number above the last value, which tells it only to within the span of the last few."""
    span = np.ptp(ordered[-_CROWD:])
    step = 2 ** np.ceil(np.log2(span))
    return float((np.floor(ordered[-1] / step) + 1) * step)

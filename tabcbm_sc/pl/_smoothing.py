"""Running means of scores along a quantity."""

from typing import NamedTuple

import numpy as np

from .._core.codes import compact, means_by
from .._data.labels import MOST_GRADES
from ._samples import LEAST_CELLS

# More values than grades have are cut into bins, which are the points of a curve.
_BINS = 100
# A bin's weight falls to 0 at this share of the bins. Few values, such as donors' ages, need more.
_LEAST_REACH = 0.06


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray  # points × concepts


class Smoothed(NamedTuple):
    mean: Curve
    samples: list[Curve]


def are_grades(along: np.ndarray) -> bool:
    """Whether the values are so few that each has a mean of its own, as doses or days do."""
    return len(np.unique(along)) <= MOST_GRADES


def smooth(along: np.ndarray, values: np.ndarray, samples: np.ndarray | None) -> Smoothed:
    """Average cells × concepts, and ``along`` with them, so that a curve is not biased at its ends.

    With ``samples``, each has a curve of its own, and the mean counts samples and not cells.
    """
    bins, kernel = _bins(along)
    n_bins = len(kernel)
    units = bins if samples is None else compact(samples, bins)
    # In double precision, since a bin may have very many cells.
    means, sizes = means_by(np.column_stack([along.astype(float), values]), units)
    examples = np.unique_all(units).indices
    unit_bins = bins[examples]
    if samples is None:
        weights = kernel * sizes
        n_cells = weights.sum(axis=1)
        is_point = are_grades(along) | (n_cells >= min(LEAST_CELLS, n_cells.max()))
        return Smoothed(_curve(weights[is_point], means), [])

    curves = []
    counts = np.zeros(len(examples), bool)
    unit_samples = samples[examples]
    for sample in np.unique(unit_samples):
        own = np.flatnonzero(unit_samples == sample)
        weights = kernel[np.ix_(unit_bins[own], unit_bins[own])] * sizes[own]
        counts[own] = weights.sum(axis=1) >= LEAST_CELLS
        if counts[own].any():
            curves.append(_curve(weights[counts[own]], means[own]))
    counted_bins = unit_bins[counts]
    is_point = np.isin(np.arange(n_bins), counted_bins)
    return Smoothed(_curve(kernel[is_point][:, counted_bins], means[counts]), curves)


def _bins(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's bin, and bins × bins of weights. Equal values share a bin."""
    values, codes, sizes = np.unique(along, return_inverse=True, return_counts=True)
    if are_grades(values):
        return codes, np.eye(len(values))
    # Windows of equal width would blur where cells crowd, and those of equal size where they are few.
    by_rank = (sizes.cumsum() - sizes / 2) / len(along)
    by_value = (values - values[0]) / np.ptp(values)
    places, bins = np.unique_inverse(np.floor(_BINS * (by_rank + by_value) / 2))
    reach = _BINS * max(_LEAST_REACH, len(values) ** -0.5)
    return bins[codes], (1 - np.abs(places[:, None] - places) / reach).clip(0)


def _curve(weights: np.ndarray, means: np.ndarray) -> Curve:
    points = weights @ means / weights.sum(axis=1, keepdims=True)
    return Curve(points[:, 0], points[:, 1:])

"""Differences between class means, as z-scores."""

from dataclasses import dataclass

import numpy as np

from ..._core.codes import compact
from ..._core.design import Design
from ..._core.features import Features

# An effect is shrunk to nothing below this z-score, but for a small share that keeps weak programs in view.
_NOISE_Z = 2
_UNSHRUNK_SHARE = 0.05
# Features have unit variance overall. One that hardly varies in a stratum must not get a huge z-score there.
_LEAST_STRATUM_VARIANCE = 0.5
# In a stratum of a few cells, one odd cell would pass for a program. A contrast of so many rows counts half.
_ROWS_FOR_HALF_TRUST = 3
# A batch's shift is shrunk as if this many more rows had none, which also makes the equations solvable.
_BATCH_PRIOR_ROWS = 2.0


@dataclass(frozen=True)
class Contrasts:
    z: np.ndarray  # contrasts × features
    sizes: np.ndarray  # the number of rows that each contrast is worth

    def __len__(self) -> int:
        return len(self.z)

    @property
    def effects(self) -> np.ndarray:
        """In standard deviations."""
        return self.z / np.sqrt(self.sizes)[:, None]

    @property
    def shrunk_effects(self) -> np.ndarray:
        """Without most of the noise that would dominate the rows of small classes.

        The factor is that of the non-negative garrote (Breiman 1995), 1 − (t / z)² from |z| = t up.
        """
        removed = _NOISE_Z**2 / np.maximum(self.z**2, _NOISE_Z**2)
        return self.z * (1 + _UNSHRUNK_SHARE - removed) / np.sqrt(self.sizes)[:, None]


def variance_within(features: Features, codes: np.ndarray) -> np.ndarray:
    """Each feature's variance inside the classes."""
    means, sizes = features.means(compact(codes))
    explained = sizes @ means.astype(float) ** 2
    return (features.squares - explained).clip(0) / max(len(codes) - len(sizes), 1)


def class_contrasts(features: Features, design: Design, *, from_median: bool) -> Contrasts:
    """Compare each class with the others of its stratum: with their median, or else their mean."""
    if design.strata is None:
        parts = [_in_one_stratum(features, design, from_median)]
    else:
        by_stratum = (np.flatnonzero(design.strata == stratum) for stratum in np.unique(design.strata))
        parts = [_in_one_stratum(features.take(rows), design.take(rows), from_median) for rows in by_stratum]
    z = np.concatenate([part.z for part in parts], dtype=float)
    return Contrasts(z, np.concatenate([part.sizes for part in parts], dtype=float))


def batch_offsets(features: Features, classes: np.ndarray, batches: np.ndarray, n_batches: int) -> np.ndarray:
    """Each batch's shift of each feature, net of which classes it holds. Small batches shrink to zero.

    This solves row = class mean + batch shift by ridge regression, with the class means eliminated.
    """
    classes = compact(classes)
    class_means, class_sizes = features.means(classes)
    batch_means, batch_sizes = features.means(batches, n_batches)
    counts = np.zeros((n_batches, len(class_sizes)), int)
    np.add.at(counts, (batches, classes), 1)
    normal_matrix = np.diag(batch_sizes + _BATCH_PRIOR_ROWS) - counts / class_sizes @ counts.T
    residual_sums = batch_sizes[:, None] * batch_means - counts @ class_means
    return np.linalg.solve(normal_matrix, residual_sums).astype(np.float32)


def _in_one_stratum(features: Features, design: Design, from_median: bool) -> Contrasts:
    """z = difference · √n / deviation, where n is the number of rows that the difference is worth."""
    means, sizes = features.means(compact(design.codes))
    if len(sizes) == 1:
        return Contrasts(means[:0], sizes[:0])
    if len(sizes) == 2:
        differences = means[1:] - means[:1]
        worth = 1 / (1 / sizes).sum(keepdims=True)
    elif from_median:
        differences = means - np.median(means, axis=0)
        # The median counts as the mean of as many typical classes.
        variance_of_centre = np.median(1 / sizes) / len(sizes)
        worth = 1 / (1 / sizes + variance_of_centre)
    else:
        differences = means - sizes @ means / sizes.sum()
        worth = sizes
    trust = 1.0 if design.strata is None else worth / (worth + _ROWS_FOR_HALF_TRUST)
    z = differences * (trust * np.sqrt(worth))[:, None] / _deviation(features, design)
    return Contrasts(z, worth)


def _deviation(features: Features, design: Design) -> np.ndarray | float:
    if design.strata is None:
        return 1.0
    return np.sqrt(variance_within(features, design.codes).clip(_LEAST_STRATUM_VARIANCE))

"""Differences between class means, as z-scores."""

from dataclasses import dataclass

import numpy as np

from ..._core.codes import compact
from ..._core.design import Design
from ..._core.features import Features

# The most sums by class and group that are held at once. Pooling groups leaves their variance unbiased.
_UNITS = 1000


@dataclass(frozen=True)
class Contrasts:
    z: np.ndarray  # contrasts × features
    sizes: np.ndarray  # the number of rows that each contrast is worth

    @property
    def effects(self) -> np.ndarray:
        """Effect sizes without most of the noise that would dominate the rows of small classes."""
        return self.z * (1.05 - 4 / np.maximum(self.z**2, 4)) / np.sqrt(self.sizes)[:, None]


def noise(features: Features, codes: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's variance within classes, and the factor by which groups inflate that of a mean."""
    codes = compact(codes)
    means, sizes = features.means(codes)
    between = sizes @ means.astype(float) ** 2
    variance = (features.squares - between).clip(0) / max(len(codes) - len(sizes), 1)
    if groups is not None:
        unit_means, unit_sizes = features.means(compact(codes, groups % max(_UNITS // len(sizes), 4)))
        if len(unit_sizes) > len(sizes):
            by_unit = (unit_sizes @ unit_means.astype(float) ** 2 - between) / (len(unit_sizes) - len(sizes))
            return variance, (by_unit / (variance + 1e-6)).clip(1)
    return variance, np.ones_like(variance)


def class_contrasts(features: Features, design: Design, *, from_median: bool) -> Contrasts:
    """Compare each class with the others of its stratum: with their median, or else their mean."""
    z, worth = [np.zeros((0, features.values.shape[1]))], [np.zeros(0)]
    for stratum in np.unique(design.stratum_codes):
        rows = np.flatnonzero(design.stratum_codes == stratum)
        inside, part = (
            (features, design) if design.strata is None else (features.take(rows), design.take(rows))
        )
        means, sizes = inside.means(compact(part.codes))
        if len(sizes) < 2:
            continue
        if len(sizes) == 2:
            effects, n = means[1:] - means[:1], 1 / (1 / sizes).sum(keepdims=True)
        elif from_median:
            effects, n = means - np.median(means, axis=0), 1 / (1 / sizes + np.median(1 / sizes) / len(sizes))
        else:
            effects, n = means - sizes @ means / sizes.sum(), sizes
        spread = 1.0
        if design.groups is not None or design.strata is not None:
            variance, inflation = noise(inside, part.codes, part.groups)
            # Features have unit variance overall. In one stratum they may have much more, or hardly any.
            spread = np.sqrt(inflation if design.strata is None else (variance * inflation).clip(0.5))
        # In a stratum of a few cells, one odd cell would pass for a program.
        trust = np.ones_like(n) if design.strata is None else n / (n + 3)
        z.append(effects * (trust * np.sqrt(n))[:, None] / spread)
        worth.append(n)
    return Contrasts(np.concatenate(z), np.concatenate(worth))


def batch_offsets(features: Features, cells: np.ndarray, batches: np.ndarray, n_batches: int) -> np.ndarray:
    """Each batch's shift of each feature, net of which classes it holds. Small batches shrink to zero."""
    cells = compact(cells)
    (cell_means, cell_sizes), (batch_means, sizes) = features.means(cells), features.means(batches, n_batches)
    table = np.bincount(batches * len(cell_sizes) + cells, minlength=n_batches * len(cell_sizes))
    table = table.reshape(n_batches, -1)
    normal = np.diag(sizes + 2.0) - table / cell_sizes @ table.T
    return np.linalg.solve(normal, sizes[:, None] * batch_means - table @ cell_means).astype(np.float32)

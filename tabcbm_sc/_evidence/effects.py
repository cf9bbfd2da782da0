"""Fit one comparison: every feature with and without the label's term."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._core.codes import compact
from .._core.sums import Sums
from .regression import Regressors, count_means, count_weights, deviance_residuals

# With fewer molecules in all units together, no gene could pass.
_LEAST_MOLECULES = 5
# Size factors and the overdispersion rest on the best measured genes, where counting noise matters least.
_REFERENCE_GENES = 500
_LEAST_REFERENCE_GENES = 20
_LEAST_EXPECTED = 2  # molecules, for a unit's ratio to be worth a median
# The squared coefficient of variation between samples: what a first fit assumes, and the values to try.
_FIRST_OVERDISPERSION = 0.05
_OVERDISPERSIONS = np.geomspace(1e-4, 4, 47)
_NO_OVERDISPERSION = 1e-6  # cells have none beyond their dispersion; this keeps one formula for both
# The size of an effect worth finding, which decides how much a feature's test is worth: twofold, or half a
# standard deviation.
_USUAL_LOG_FOLD = float(np.log(2))
_USUAL_SHIFT = 0.5
# One donor in so many of the smaller side may be an outlier, and at least one. It is pulled in to the next
# donor's level, plus so many standard errors.
_UNITS_AN_OUTLIER = 5
_OUTLIER_ERRORS = 3
_TINY = 1e-9


class Layout(NamedTuple):
    """The units of a comparison."""

    term: np.ndarray  # 0 and 1, or a quantity
    nuisance: Regressors
    are_replicates: bool  # if not, the units are only sums of cells, and the cells are the replicates


class Effects(NamedTuple):
    """Of the features that could be tested. Under the model, ``z`` and the residuals have variance 1."""

    features: np.ndarray
    z: np.ndarray  # the signed root of what the term explains
    residuals: np.ndarray  # units × features
    reach: np.ndarray  # the z that a usual effect would have
    least_variance: np.ndarray  # the share of the model's variance that comes from sampling the cells
    freedom: int  # of the residuals

    def best_measured(self, most: int) -> np.ndarray:
        return np.argsort(-self.reach, kind="stable")[:most]

    def only(self, kept: np.ndarray) -> "Effects":
        arrays = (self.features, self.z, self.residuals, self.reach, self.least_variance)
        features, z, residuals, reach, least_variance = (one[..., kept] for one in arrays)
        return Effects(features, z, residuals, reach, least_variance, self.freedom)


def effects_of(sums: Sums, layout: Layout, *, are_counts: bool) -> Effects:
    dispersion = _dispersion(sums, layout, are_counts)
    full = Regressors(layout.nuisance.blocks, np.column_stack([layout.term, layout.nuisance.columns]))
    fit = _count_effects if are_counts else _mean_effects
    return fit(sums, dispersion, layout, full)


def _dispersion(sums: Sums, layout: Layout, are_counts: bool) -> np.ndarray:
    """Between cells. The smaller side's own counts if it is higher, since that side decides the error."""
    dispersion = sums.dispersion(slice(None), are_counts=are_counts)
    if not layout.are_replicates:
        sides = compact((layout.term > layout.term.mean()).astype(int))
        smaller = np.bincount(sides, sums.n).argmin()
        dispersion = np.maximum(dispersion, sums.dispersion(sides == smaller, are_counts=are_counts))
    if not are_counts:
        return dispersion
    # A rare gene shows little of its dispersion, but has at least that of a single molecule.
    totals = sums.y.sum(axis=0)
    seen = totals > 0
    typical = np.median(dispersion[seen]) if seen.any() else 0
    return dispersion.clip(typical if typical > _TINY else 1)


def _count_effects(sums: Sums, dispersion: np.ndarray, layout: Layout, full: Regressors) -> Effects:
    """A quasi-likelihood negative binomial test (Lund et al. 2012), with the variance φμ + αμ².

    φ is each gene's dispersion between cells, and α is common to the genes. Dividing by φ leaves μ + αμ².
    """
    features = np.flatnonzero(sums.y.sum(axis=0) >= _LEAST_MOLECULES * dispersion)
    y = sums.y[:, features] / dispersion[features]
    reference = np.argsort(-y.sum(axis=0))[:_REFERENCE_GENES]
    sizes = _size_factors(y[:, reference], sums.n)[:, None].astype(np.float32)
    if n_outliers := _n_outliers(layout):
        usual = sizes * np.sort(y / sizes, axis=0)[-1 - n_outliers]
        y = np.minimum(y, usual + _OUTLIER_ERRORS * np.sqrt(usual + 1))
    start = sizes * layout.nuisance.block_means(y / sizes, sizes)

    overdispersion = _NO_OVERDISPERSION
    if layout.are_replicates and len(features):
        first = count_means(y[:, reference], start[:, reference], full, _FIRST_OVERDISPERSION)
        variances = (first + alpha * first**2 for alpha in _OVERDISPERSIONS)
        overdispersion = _matching(variances, (y[:, reference] - first) ** 2, full.residual_freedom)
    without = count_means(y, start, layout.nuisance, overdispersion)
    means = count_means(y, without, full, overdispersion)

    residuals = deviance_residuals(y, means, overdispersion)
    explained = (deviance_residuals(y, without, overdispersion) ** 2 - residuals**2).sum(axis=0)
    weights = count_weights(without, overdispersion)
    own = _own_term(layout, weights)
    direction = np.sign((own * weights * (y / without - 1)).sum(axis=0))
    return Effects(
        features=features,
        z=direction * np.sqrt(explained.clip(0)),
        residuals=residuals,
        reach=_USUAL_LOG_FOLD * np.sqrt((weights * own**2).sum(axis=0)),
        least_variance=weights.sum(axis=0) / without.sum(axis=0),
        freedom=full.residual_freedom,
    )


def _mean_effects(sums: Sums, dispersion: np.ndarray, layout: Layout, full: Regressors) -> Effects:
    """Weighted least squares on the means of standardised values, with the variance φ / cells + α."""
    n = sums.n[:, None]
    means = sums.y / n
    features = np.flatnonzero((dispersion > _TINY) | (np.ptp(means, axis=0) > _TINY))
    means = means[:, features]
    sampling = dispersion[features] / n + _TINY
    if n_outliers := _n_outliers(layout):
        ordered = np.sort(means, axis=0)
        margin = _OUTLIER_ERRORS * np.sqrt(sampling)
        means = means.clip(ordered[n_outliers] - margin, ordered[-1 - n_outliers] + margin)

    overdispersion = 0.0
    if layout.are_replicates and len(features):
        first = full.fitted(means, 1 / (sampling + _FIRST_OVERDISPERSION))
        variances = (sampling + alpha for alpha in _OVERDISPERSIONS)
        overdispersion = _matching(variances, (means - first) ** 2, full.residual_freedom)
    weights = 1 / (sampling + overdispersion)
    own = _own_term(layout, weights)
    information = (weights * own**2).sum(axis=0)
    return Effects(
        features=features,
        z=(weights * own * means).sum(axis=0) / np.sqrt(information + _TINY),
        residuals=(means - full.fitted(means, weights)) * np.sqrt(weights),
        reach=_USUAL_SHIFT * np.sqrt(information),
        least_variance=(weights * sampling).mean(axis=0),
        freedom=full.residual_freedom,
    )


def _n_outliers(layout: Layout) -> int:
    """How many of each feature's most extreme donors are pulled in. That does not look at their classes."""
    n_above = int((layout.term > layout.term.mean()).sum())
    smaller = min(n_above, len(layout.term) - n_above)
    return max(smaller // _UNITS_AN_OUTLIER, 1) if layout.are_replicates and smaller > 1 else 0


def _own_term(layout: Layout, weights: np.ndarray) -> np.ndarray:
    """The part of the term that blocks and covariates do not explain."""
    term = np.broadcast_to(layout.term[:, None].astype(np.float32), weights.shape)
    return term - layout.nuisance.fitted(term, weights)


def _size_factors(y: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Each unit's total, times its median ratio to the pooled profile (Anders and Huber 2010).

    Otherwise a few genes that rise would make all others seem to fall.
    """
    shares = totals / totals.sum()
    expected = np.outer(shares, y.sum(axis=0))
    factors = np.ones(len(y))
    for unit, (counts, means) in enumerate(zip(y, expected, strict=True)):
        measured = means >= _LEAST_EXPECTED
        if measured.sum() >= _LEAST_REFERENCE_GENES:
            factors[unit] = np.median(counts[measured] / means[measured]) or 1
    return shares * factors


def _matching(variances: Iterable[np.ndarray], squares: np.ndarray, freedom: int) -> float:
    """Of the overdispersions that give these variances, the first that leaves the median χ² as by chance."""
    median_by_chance = freedom * (1 - 2 / (9 * freedom)) ** 3  # Wilson and Hilferty (1931)
    for overdispersion, variance in zip(_OVERDISPERSIONS, variances, strict=True):
        if np.median((squares / variance).sum(axis=0)) <= median_by_chance:
            return float(overdispersion)
    return float(_OVERDISPERSIONS[-1])

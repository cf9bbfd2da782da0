"""Test whether a program divides the cells of some donors more than those of others.

A change in all cells of a donor leaves this alone, and so do the donor's own levels of the genes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from .._core.codes import compact, indicator
from .comparisons import LEAST_FREEDOM
from .effects import Layout
from .regression import Regressors
from .residuals import Residuals

_LEAST_CELLS = 5  # of a donor, to show a spread
_LEAST_DONORS = 2  # on each side, or one outlier would be the evidence
_LEAST_SPREAD = 0.25  # of the noise of counting: an estimate below that is chance, and may have no log
# The variance of a log spread between donors that the weights assume, so that no large sample rules.
_BETWEEN_DONORS = 0.1
_TINY = 1e-9


class Spreads(NamedTuple):
    """How far each cell lies from its sample's mean along each program."""

    beyond_noise: np.ndarray  # cells × programs: a squared score, in multiples of the noise of counting
    sizes: np.ndarray

    @classmethod
    def of(cls, residuals: Residuals, weights: np.ndarray) -> "Spreads":
        """Counting noise is each gene's own, so only the products of different genes count."""
        own = residuals.values**2 @ weights**2
        shared = (residuals.values @ weights) ** 2 - own
        return cls(shared / (own.mean(axis=0) + _TINY), residuals.stratum.sizes)


class SpreadTest(NamedTuple):
    """For each program."""

    t: np.ndarray  # positive where the group's cells differ more from each other
    p: np.ndarray


def spread_test(spreads: Spreads, units: np.ndarray, layout: Layout) -> SpreadTest | None:
    """``units`` has each cell's unit in the layout, or -1. ``None`` if too few have enough cells."""
    members = indicator(units + 1, len(layout.term) + 1)[1:]
    kept = np.flatnonzero(np.diff(members.indptr) >= _LEAST_CELLS)
    term = layout.term[kept, None]
    if not len(kept) or np.bincount(term[:, 0] > term.mean(), minlength=2).min() < _LEAST_DONORS:
        return None
    nuisance = Regressors(compact(layout.nuisance.blocks[kept]), layout.nuisance.columns[kept])
    freedom = nuisance.residual_freedom - 1
    if freedom < LEAST_FREEDOM:
        return None

    members = members[kept]
    n_cells = np.diff(members.indptr)[:, None]
    per_cell = members @ spreads.beyond_noise / (n_cells - 1)
    mean_sizes = members @ spreads.sizes[:, None] / n_cells
    sampling = 2 / (n_cells - 1)  # the variance of the log variance of normal scores
    # A real spread grows with depth, and the part that the search fitted to noise does not. Depth must
    # explain the difference in neither case.
    first, second = (
        _t(np.log((1 + spread).clip(_LEAST_SPREAD)), term, nuisance, sampling)
        for spread in (per_cell / mean_sizes, per_cell)
    )
    t = np.median([first, second, np.zeros_like(first)], axis=0)
    return SpreadTest(t, 2 * stdtr(freedom, -np.abs(t)))


def _t(values: np.ndarray, term: np.ndarray, nuisance: Regressors, sampling: np.ndarray) -> np.ndarray:
    """By weighted least squares. No variance is below that of sampling the cells."""
    weights = 1 / (sampling + _BETWEEN_DONORS)
    own = term - nuisance.fitted(term, weights)
    left = values - nuisance.fitted(values, np.broadcast_to(weights, values.shape))
    z = (weights * own * left).sum(axis=0) / np.sqrt((weights * own**2).sum() + _TINY)
    variance = ((weights * left**2).sum(axis=0) - z**2) / (nuisance.residual_freedom - 1)
    return z / np.sqrt(variance.clip((weights * sampling).mean()))

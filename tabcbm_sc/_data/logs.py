"""What non-negative values show of how they were normalised and logged."""

import numpy as np
from scipy import sparse

from .._core.rows import evenly_spaced

# A unit is the natural log of a base. 0 stands for values that are not logged.
UNITS = (1.0, float(np.log(2)), float(np.log(10)))
_STEP_ROWS = 200
_LEAST_TOTAL_ROWS, _TOTAL_ROWS, _LARGEST_MEDIAN = 16, 24, 1e5


def unlogged(values: sparse.csr_array, unit: float = 1.0) -> sparse.csr_array:
    data = np.expm1((values.data * np.float32(unit)).clip(max=60)) if unit else values.data
    return sparse.csr_array((data, values.indices, values.indptr), values.shape)


def find_unit(values: sparse.csr_array) -> float | None:
    """The unit that gives all cells one total or evenly spaced values, if there is one."""
    units = (*UNITS, 0.0) if has_dropouts(values) else UNITS
    for holds in (has_one_total, has_even_steps):
        for unit in units:
            if holds(unlogged(values, unit)):
                return unit
    return None


def has_dropouts(values: sparse.csr_array) -> bool:
    return bool(values.nnz < 0.9 * np.prod(values.shape))


def has_one_total(linear: sparse.csr_array) -> bool:
    """Whether these are whole cells, normalised. A gene that is constant and not 0 would only feign it."""
    totals = _totals(linear)
    if len(totals) < 2 or not np.ptp(totals) < 1e-3 * totals.max():
        return False
    everywhere = linear[:, np.flatnonzero(np.bincount(linear.indices) == linear.shape[0])].toarray()
    return bool(np.ptp(everywhere, axis=0).all())


def has_even_steps(linear: sparse.csr_array) -> bool:
    """Whether most cells' values are 1, 2, 3, … times their lowest, as when they stand for molecules."""
    return len(_steps(linear)) > 0


def _steps(linear: sparse.csr_array) -> np.ndarray:
    """The value of one molecule in some cells, if most show it."""
    rows = evenly_spaced(range(linear.shape[0]), _STEP_ROWS)
    cells = (linear.data[slice(*linear.indptr[row : row + 2])] for row in rows)
    varied = [one for one in cells if len(one) and 0 < one.min() < one.max()]
    steps = [one.min() for one in varied if _are_multiples(one / one.min())]
    return np.array(steps if len(steps) > len(varied) / 2 else [], float)


def _are_multiples(ratios: np.ndarray) -> bool:
    exact = np.abs(ratios - np.round(ratios)) < 0.02
    return bool(abs(ratios[ratios > 1].min(initial=3) - 2) < 2e-3 and exact.mean() > 0.9)


def find_total(linear: sparse.csr_array) -> float | None:
    """The total that counts were normalised to, even if genes have been removed since.

    In every cell it is a whole multiple of the value of one molecule.
    """
    steps = np.unique(_steps(linear))
    if len(steps) < _LEAST_TOTAL_ROWS:
        return None
    # Shallow cells suffer least from rounding. Each one rules out most of the totals that are left.
    steps = steps[:: -max(len(steps) // (2 * _TOTAL_ROWS), 1)][:_TOTAL_ROWS]
    least = max(np.floor(0.999 * _totals(linear).max()), 1)
    totals = np.r_[np.arange(least, _LARGEST_MEDIAN + 1, 0.5), 1e6]  # a median may end in a half
    errors = np.zeros(len(totals))
    for step in steps:
        errors += np.abs(totals / step - np.round(totals / step)).clip(max=0.05)
        possible = errors < 0.01 * len(steps)
        totals, errors = totals[possible], errors[possible]
    if not len(totals):
        return None
    # A total that was not tried, such as a mean, is found by one of its multiples.
    total = totals[errors.argmin()]
    molecules = np.round(total / steps).astype(int)
    divisors = np.r_[1, np.gcd(molecules[1:], molecules[:-1])]
    return float(total / divisors[(molecules % divisors[:, None] == 0).mean(axis=1) > 0.9].max())


def allows_total(linear: sparse.csr_array, total: float) -> bool:
    """Whether counts may have been normalised to this total. Unlike finding it, this needs only one cell."""
    molecules = total / _steps(linear)
    return bool(len(molecules) and np.median(np.abs(molecules - np.round(molecules))) < 0.02)


def spread_of_totals(linear: sparse.csr_array) -> float:
    """How many times a large cell's total is a small one's."""
    totals = _totals(linear)
    return float(np.divide(*np.quantile(totals, [0.95, 0.05]))) if len(totals) else 1.0


def has_similar_totals(linear: sparse.csr_array) -> bool:
    """Whether these are normalised cells that have lost few genes since."""
    return spread_of_totals(linear) < 1.15


def _totals(linear: sparse.csr_array) -> np.ndarray:
    totals = linear.sum(axis=1, dtype=float)
    return totals[totals > 0]

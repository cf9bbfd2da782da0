"""What non-negative values show of how they were normalised and logged."""

import numpy as np
from scipy import sparse

# A unit is the natural log of a base. 0 stands for values that are not logged.
UNITS = (1.0, float(np.log(2)), float(np.log(10)))
_STEP_ROWS = 200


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
    rows = range(0, linear.shape[0], -(-linear.shape[0] // _STEP_ROWS))
    cells = (linear.data[slice(*linear.indptr[row : row + 2])] for row in rows)
    even = [_are_multiples(one / one.min()) for one in cells if len(one) and 0 < one.min() < one.max()]
    return sum(even) > len(even) / 2


def _are_multiples(ratios: np.ndarray) -> bool:
    exact = np.abs(ratios - np.round(ratios)) < 0.02
    return bool(abs(ratios[ratios > 1].min(initial=3) - 2) < 2e-3 and exact.mean() > 0.9)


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

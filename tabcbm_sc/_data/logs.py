"""What non-negative values show of how they were normalised and logged.

A unit is the natural log of a base, or 0 for values that are not logged. A cell's step is its lowest value on
the linear scale, which stands for one molecule if its other values are whole multiples of it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.features import Features
from .._core.rows import evenly_spaced
from .._core.sparse_rows import column_sums, row_totals, with_data

_LOG_UNITS = (1.0, float(np.log(2)), float(np.log(10)))
# Values may be taken for logs that are none. The exponential of this, and sums of it, fit single precision.
_LARGEST_EXPONENT = 60
# With a larger share of non-zeros, a matrix has too few zeros to call them dropouts.
NEARLY_DENSE = 0.9
# A cell's highest linear value is this many times its typical one, which is never so for dense logs.
_LONG_TAIL = 10
# Totals that differ by a smaller share differ by rounding only.
_TOTAL_ROUNDING = 1e-3
# Losing a few genes leaves a normalised cell's total within this factor of the others'.
_SIMILAR_SPREAD = 1.15
_LARGE_AND_SMALL = (0.95, 0.05)  # quantiles of the totals, so that outliers have no say
_ENOUGH_CELLS = 16  # with fewer, totals are similar or some total fits by chance

_STEP_CELLS = 200  # steps are sought cell by cell, so in this many only
_MOST_MOLECULES = 50  # rounding blurs larger multiples
_MOLECULE_ROUNDING = 0.02  # how far it may move a smaller one
# Single molecules are at least this share of a cell's values, unlike the lowest of rounded numbers.
_LEAST_SINGLE_SHARE = 0.03
# The totals that are tried: every median up to the first, and counts per million.
_LARGEST_MEDIAN = 1e5
_PER_MILLION = 1e6
_TOTAL_CELLS = 24  # each one rules out most of the totals that are left
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Look:
    """Robust summaries of some cells, which no single value can change."""

    values: sparse.csr_array

    @property
    def has_dropouts(self) -> bool:
        return has_dropouts(self.values)

    @cached_property
    def is_signed(self) -> bool:
        return bool((self.values.data < 0).any())

    @cached_property
    def is_whole(self) -> bool:
        return not (self.values.data % 1).any()

    @cached_property
    def top(self) -> float:
        """The typical cell's highest value."""
        return float(np.median(by_cell(np.maximum, self.values))) if self.values.nnz else 0.0

    @cached_property
    def unit(self) -> float | None:
        """The unit that gives cells one total, else even steps, else similar totals, if there is one."""
        if self.is_signed:
            return None
        if self.is_whole:
            return 0.0
        may_be_linear = self.has_dropouts or self.top > _LONG_TAIL * np.median(self.values.data)
        linear = {unit: unlogged(self.values, unit) for unit in (*_LOG_UNITS, 0.0)[: 3 + may_be_linear]}
        with_one_total = [unit for unit in linear if has_one_total(linear[unit])]
        if len(with_one_total) == 1:  # quantile normalisation gives one total in any unit
            return with_one_total[0]
        # Small values are nearly their own logs, so several units may pass, and the best one counts.
        errors = {unit: _steps(linear[unit])[1] for unit in linear}
        best = min(errors, key=errors.__getitem__)
        if errors[best] < _MOLECULE_ROUNDING:
            return best
        best = min(linear, key=lambda unit: spread_of_totals(linear[unit]))
        may_tell = self.has_dropouts and self.values.shape[0] >= _ENOUGH_CELLS
        return best if best and may_tell and has_similar_totals(linear[best]) else None


def unlogged(values: sparse.csr_array, unit: float = 1.0) -> sparse.csr_array:
    """exp(unit × value) − 1, or for the unit 0 the values as they are."""
    data = values.data
    if unit:
        data = data * np.float32(unit)
        np.expm1(data.clip(max=_LARGEST_EXPONENT, out=data), out=data)
    return with_data(values, data)


def by_cell(reduction: np.ufunc, values: sparse.csr_array) -> np.ndarray:
    """Reduce the stored values of each cell that has any."""
    return reduction.reduceat(values.data, values.indptr[:-1][np.diff(values.indptr) > 0])


def n_detected(values: sparse.csr_array) -> np.ndarray:
    """For each gene, the number of cells in which it is not 0."""
    return column_sums(values, power=0).astype(np.intp)


def detections(values: sparse.csr_array) -> sparse.csr_array:
    """1 wherever a gene is not 0."""
    return with_data(values, np.ones(values.nnz, np.float32))


def has_dropouts(values: sparse.csr_array | Features) -> bool:
    if isinstance(values, Features):
        return bool(values.n_stored.mean() < NEARLY_DENSE * values.n_features)
    return bool(values.nnz < NEARLY_DENSE * np.prod(values.shape))


def has_one_total(linear: sparse.csr_array) -> bool:
    """Whether these are whole cells, normalised. A gene that is constant and not 0 would only feign it."""
    totals = _of_filled_cells(row_totals(linear))
    if len(totals) < 2 or np.ptp(totals) > _TOTAL_ROUNDING * totals.max():
        return False
    in_every_cell = np.flatnonzero(n_detected(linear) == linear.shape[0])
    return bool(np.ptp(linear[:, in_every_cell].toarray(), axis=0).all())


def spread_of_totals(linear: sparse.csr_array) -> float:
    """How many times a large cell's total is a small one's."""
    return _spread(row_totals(linear))


def has_similar_totals(linear: sparse.csr_array) -> bool:
    """Whether these are normalised cells that have lost few genes since."""
    return are_similar(row_totals(linear))


def are_similar(totals: np.ndarray) -> bool:
    return _spread(totals) < _SIMILAR_SPREAD


def step_cells(rows: np.ndarray) -> np.ndarray:
    """Those of the rows that steps are sought in."""
    return evenly_spaced(rows, _STEP_CELLS)


def even_steps(linear: sparse.csr_array) -> np.ndarray:
    """The steps of some cells, if the values stand for molecules, and else none."""
    steps, error = _steps(linear)
    return steps if error < _MOLECULE_ROUNDING else steps[:0]


def allows_total(steps: np.ndarray, total: float) -> bool:
    """Whether cells may have been normalised to this total. With steps of 1 they were not normalised."""
    fits = _off_whole(total / steps) < _MOLECULE_ROUNDING
    return bool(fits.mean() > _NEARLY_ALL and not np.allclose(steps, 1))


def find_total(steps: np.ndarray) -> float | None:
    """The total that cells were normalised to, even if they have lost genes: a multiple of every step."""
    steps = np.unique(steps)
    if len(steps) < _ENOUGH_CELLS:
        return None
    # Shallow cells, whose steps are large, suffer least from rounding. Spread the choice over that half.
    steps = steps[:: -max(len(steps) // (2 * _TOTAL_CELLS), 1)][:_TOTAL_CELLS]
    totals = np.append(np.arange(steps[0] // 1 + 1, _LARGEST_MEDIAN + 1, 0.5), _PER_MILLION)
    for step in steps:
        totals = totals[_off_whole(totals / step) < _MOLECULE_ROUNDING]
    if not len(totals):
        return None
    total = totals[_off_whole(totals[:, None] / steps).sum(axis=1).argmin()]
    # A total that was not tried, such as a mean, is found by one of its multiples.
    return float(total / np.gcd.reduce(np.round(total / steps).astype(int)))


def _spread(totals: np.ndarray) -> float:
    totals = _of_filled_cells(totals)
    large, small = np.quantile(totals, _LARGE_AND_SMALL) if len(totals) else (1, 1)
    return float(large / small)


def _of_filled_cells(totals: np.ndarray) -> np.ndarray:
    return totals[totals > 0]


def _steps(linear: sparse.csr_array) -> tuple[np.ndarray, float]:
    """The steps that some cells show, and how far the typical cell's values lie from multiples of its own."""
    rows = step_cells(np.arange(linear.shape[0]))
    cells = (linear.data[linear.indptr[row] : linear.indptr[row + 1]] for row in rows)
    varied = [cell for cell in cells if len(cell) and 0 < cell.min() < cell.max()]
    errors = np.array([_error_of_multiples(cell / cell.min()) for cell in varied])
    steps = np.array([cell.min() for cell in varied], float)
    return steps[errors < _MOLECULE_ROUNDING], float(np.median(errors)) if varied else np.inf


def _error_of_multiples(multiples: np.ndarray) -> float:
    small = multiples[(multiples > 1) & (multiples < _MOST_MOLECULES)]
    has_pairs = (np.round(small) == 2).any()
    if not has_pairs or (multiples == 1).mean() < _LEAST_SINGLE_SHARE:
        return np.inf
    return float(_off_whole(small).mean())


def _off_whole(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers - np.round(numbers))

"""What non-negative values show of how they were normalised and logged.

A cell's step is the value of one molecule in it, on the linear scale.
"""

import numpy as np
from scipy import sparse

from .._core.rows import evenly_spaced

# A unit is the natural log of a base. 0 stands for values that are not logged.
UNITS = (1.0, float(np.log(2)), float(np.log(10)))
# Values may be taken for logs that are none. The exponential of this, and sums of it, fit single precision.
_LARGEST_EXPONENT = 60
# With a larger share of non-zeros, a matrix has too few zeros to call them dropouts.
_NEARLY_DENSE = 0.9
# Totals that differ by a smaller share differ by rounding only.
_TOTAL_ROUNDING = 1e-3
# Losing a few genes leaves a normalised cell's total within this factor of the others'.
_SIMILAR_SPREAD = 1.15
# The quantiles that stand for a large and a small cell, so that outliers have no say.
_LARGE_AND_SMALL = (0.95, 0.05)

# Steps are sought cell by cell, so in this many only.
_STEP_CELLS = 200
# How far rounding may move a number of molecules from a whole one. It moves a small number, 2, far less.
_MOLECULE_ROUNDING = 0.02
_TWO_MOLECULES_ROUNDING = 2e-3
# A rule for all values or cells may fail in a few, since rounding is worst for the largest numbers.
_NEARLY_ALL = 0.9

# With fewer cells some total fits by chance, and more of them take longer.
_LEAST_TOTAL_CELLS = 16
_TOTAL_CELLS = 24
# The totals that are tried: every median up to the first, and counts per million.
_LARGEST_MEDIAN = 1e5
_PER_MILLION = 1e6
# In molecules. The first is what a total may miss a cell by on average, and the second keeps a single cell
# from ruling it out.
_MEAN_ERROR = 0.01
_LARGEST_ERROR = 0.05


def unlogged(values: sparse.csr_array, unit: float = 1.0) -> sparse.csr_array:
    """exp(unit × value) − 1, or for the unit 0 the values as they are."""
    data = values.data
    if unit:
        exponents = data * np.float32(unit)
        data = np.expm1(exponents.clip(max=_LARGEST_EXPONENT))
    return sparse.csr_array((data, values.indices, values.indptr), values.shape)


def n_detected(values: sparse.csr_array) -> np.ndarray:
    """For each gene, the number of cells in which it is not 0."""
    return np.bincount(values.indices, minlength=values.shape[1])


def find_unit(values: sparse.csr_array) -> float | None:
    """The unit that gives all cells one total or evenly spaced values, if there is one."""
    units = (*UNITS, 0.0) if has_dropouts(values) else UNITS
    for holds in (has_one_total, has_even_steps):
        for unit in units:
            if holds(unlogged(values, unit)):
                return unit
    return None


def has_dropouts(values: sparse.csr_array) -> bool:
    return bool(values.nnz < _NEARLY_DENSE * np.prod(values.shape))


def has_one_total(linear: sparse.csr_array) -> bool:
    """Whether these are whole cells, normalised. A gene that is constant and not 0 would only feign it."""
    totals = _totals(linear)
    are_equal = len(totals) > 1 and np.ptp(totals) < _TOTAL_ROUNDING * totals.max()
    if not are_equal:
        return False
    in_every_cell = np.flatnonzero(n_detected(linear) == linear.shape[0])
    ranges = np.ptp(linear[:, in_every_cell].toarray(), axis=0)
    return bool(ranges.all())


def has_even_steps(linear: sparse.csr_array) -> bool:
    """Whether most cells' values are 1, 2, 3, … times their lowest, as when they stand for molecules."""
    return len(_steps(linear)) > 0


def find_total(linear: sparse.csr_array) -> float | None:
    """The total that counts were normalised to, even if genes have been removed since.

    In every cell it is a whole multiple of the step.
    """
    steps = np.unique(_steps(linear))
    if len(steps) < _LEAST_TOTAL_CELLS:
        return None
    # Shallow cells, whose steps are large, suffer least from rounding. Spread the choice over that half.
    stride = max(len(steps) // (2 * _TOTAL_CELLS), 1)
    steps = steps[::-stride][:_TOTAL_CELLS]
    total = _best_multiple(_candidate_totals(linear), steps)
    if total is None:
        return None
    # A total that was not tried, such as a mean, is found by one of its multiples.
    molecules = np.round(total / steps).astype(int)
    return float(total / _common_divisor(molecules))


def allows_total(linear: sparse.csr_array, total: float) -> bool:
    """Whether counts may have been normalised to this total. Unlike finding it, this needs only one cell."""
    molecules = total / _steps(linear)
    return bool(len(molecules) and np.median(_off_whole(molecules)) < _MOLECULE_ROUNDING)


def spread_of_totals(linear: sparse.csr_array) -> float:
    """How many times a large cell's total is a small one's."""
    totals = _totals(linear)
    if not len(totals):
        return 1.0
    large, small = np.quantile(totals, _LARGE_AND_SMALL)
    return float(large / small)


def has_similar_totals(linear: sparse.csr_array) -> bool:
    """Whether these are normalised cells that have lost few genes since."""
    return spread_of_totals(linear) < _SIMILAR_SPREAD


def _totals(linear: sparse.csr_array) -> np.ndarray:
    totals = linear.sum(axis=1, dtype=float)
    return totals[totals > 0]


def _steps(linear: sparse.csr_array) -> np.ndarray:
    """The steps of some cells, if most show one."""
    rows = evenly_spaced(np.arange(linear.shape[0]), _STEP_CELLS)
    cells = (linear.data[linear.indptr[row] : linear.indptr[row + 1]] for row in rows)
    varied = [cell for cell in cells if len(cell) and 0 < cell.min() < cell.max()]
    steps = [cell.min() for cell in varied if _are_molecules(cell / cell.min())]
    if len(steps) <= len(varied) / 2:
        return np.empty(0)
    return np.array(steps, float)


def _are_molecules(multiples: np.ndarray) -> bool:
    """Whether the multiples of a cell's lowest value go on with 2, and nearly all are whole."""
    second_lowest = multiples[multiples > 1].min(initial=np.inf)
    are_whole = _off_whole(multiples) < _MOLECULE_ROUNDING
    return bool(abs(second_lowest - 2) < _TWO_MOLECULES_ROUNDING and are_whole.mean() > _NEARLY_ALL)


def _off_whole(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers - np.round(numbers))


def _candidate_totals(linear: sparse.csr_array) -> np.ndarray:
    """From the most that any cell has left."""
    least = np.floor((1 - _TOTAL_ROUNDING) * _totals(linear).max())
    medians = np.arange(max(least, 1), _LARGEST_MEDIAN + 1, 0.5)  # a median may end in a half
    return np.append(medians, _PER_MILLION)


def _best_multiple(totals: np.ndarray, steps: np.ndarray) -> float | None:
    """The total that is nearest to a whole multiple of every step, if any is near."""
    errors = np.zeros(len(totals))
    for step in steps:  # each one rules out most of the totals that are left
        errors += _off_whole(totals / step).clip(max=_LARGEST_ERROR)
        possible = errors < _MEAN_ERROR * len(steps)
        totals = totals[possible]
        errors = errors[possible]
    return totals[errors.argmin()] if len(totals) else None


def _common_divisor(numbers: np.ndarray) -> int:
    """The greatest divisor of two neighbours that divides nearly all of the numbers."""
    candidates = np.append(1, np.gcd(numbers[1:], numbers[:-1]))
    divides = numbers % candidates[:, None] == 0
    return candidates[divides.mean(axis=1) > _NEARLY_ALL].max()

"""Passes over some rows of a CSR matrix, which copy none of them. Values are read in single precision.

``rows`` may be in any order, and are all by default. Long passes share the cores.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from . import kernels
from .dense import aligned_empty
from .parallel import in_threads
from .rows import blocks

type Rows = np.ndarray | slice

ALL = slice(None)
# The rows of one thread's task. It is fixed, so that sums do not depend on the number of cores.
_BLOCK_ROWS = 4096
_STRIP_ROWS = 128  # enough for BLAS to reach its speed


class _Pass(NamedTuple):
    """The first arguments of a kernel. Unsigned positions spare it the test for negative ones."""

    data: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def over(cls, values: sparse.csr_array, rows: Rows) -> "_Pass":
        data = np.ascontiguousarray(values.data, np.float32)
        indices = np.ascontiguousarray(values.indices).view(f"u{values.indices.itemsize}")
        bounds = (one[rows].astype(np.uint64) for one in (values.indptr[:-1], values.indptr[1:]))
        return cls(read_only(data), read_only(indices), *bounds)

    @property
    def n_rows(self) -> int:
        return len(self.starts)

    def in_blocks[Output](self, function: Callable[["_Pass", slice], Output]) -> list[Output]:
        return in_threads(lambda block: function(self._only(block), block), blocks(self.n_rows, _BLOCK_ROWS))

    def dense_strips(self, places: np.ndarray, width: int) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time, in one buffer. BLAS multiplies those faster than any sparse loop."""
        buffer = np.empty((_STRIP_ROWS, width), np.float32)
        for strip in blocks(self.n_rows, _STRIP_ROWS):
            part = self._only(strip)
            kernels.densify(*part, places, np.zeros(width, np.float32), buffer[: part.n_rows])
            yield strip, buffer[: part.n_rows]

    def _only(self, rows: slice) -> "_Pass":
        return self._replace(starts=self.starts[rows], stops=self.stops[rows])


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def assembled(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int) -> sparse.csr_array:
    """A matrix of these very arrays. SciPy's constructor would copy a small view of a large one."""
    values = sparse.csr_array((len(indptr) - 1, n_columns), dtype=data.dtype)
    index_type = indices.dtype if len(data) <= np.iinfo(indices.dtype).max else np.int64
    values.data = data
    values.indices = indices.astype(index_type, copy=False)
    values.indptr = indptr.astype(index_type, copy=False)
    return values


def with_data(values: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    """Other values in the same places."""
    return assembled(data, values.indices, values.indptr, values.shape[1])


def row_view(values: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """Consecutive rows, which cannot be written to. They are a copy if SciPy might sort them in place."""
    start, stop, _ = rows.indices(values.shape[0])
    indptr = values.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    data, indices = read_only(values.data[entries]), read_only(values.indices[entries])
    view = assembled(data, indices, indptr - indptr[0], values.shape[1])
    return view if view.has_canonical_format else view.copy()


def stacked(parts: list[sparse.csr_array]) -> sparse.csr_array:
    """The list is emptied on the way, so that its values are never in memory twice."""
    n_columns = parts[0].shape[1]
    lengths = np.concatenate([np.diff(part.indptr) for part in parts])
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    data = np.empty(indptr[-1], np.float32)
    indices = np.empty(indptr[-1], np.int32)
    stop = indptr[-1]
    while parts:
        part = parts.pop()
        data[stop - part.nnz : stop] = part.data
        indices[stop - part.nnz : stop] = part.indices
        stop -= part.nnz
    return assembled(data, indices, indptr, n_columns)


def select(values: sparse.csr_array, columns: np.ndarray, rows: Rows = ALL) -> sparse.csr_array:
    """``values[rows][:, columns]``"""
    distinct = np.unique_inverse(columns)
    if len(distinct.values) < len(columns):
        return select(values, distinct.values, rows)[:, distinct.inverse_indices]
    visit = _Pass.over(values, rows)
    room = int((visit.stops - visit.starts).sum()) + 1
    data = np.empty(room, np.float32)
    places = np.empty(room, np.int32)
    ends = kernels.select(*visit, _places(values, columns), data, places)
    for kept in (data, places):
        kept.resize(ends[-1], refcheck=False)  # gives the spare room back without a copy
    return assembled(data, places, ends, len(columns))


def densify(values: sparse.csr_array, columns: np.ndarray, less: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    """``values[rows][:, columns] - less`` for distinct columns."""
    visit = _Pass.over(values, rows)
    places = _places(values, columns)
    less = less.astype(np.float32)
    out = aligned_empty((visit.n_rows, len(columns)))
    visit.in_blocks(lambda part, block: kernels.densify(*part, places, less, out[block]))
    return out


def row_lengths(values: sparse.csr_array, rows: Rows = ALL) -> np.ndarray:
    """The number of values that each row holds."""
    return np.diff(values.indptr)[rows]


def row_totals(values: sparse.csr_array, counted: np.ndarray | None = None) -> np.ndarray:
    """Over the marked columns. In double precision whole numbers add up exactly, whatever their order."""
    weights = None if counted is None or counted.all() else counted.astype(np.float32)
    return kernels.totals(*_Pass.over(values, ALL), weights)


def sums_by(
    values: sparse.csr_array,
    codes: np.ndarray,
    n_codes: int,
    rows: Rows = ALL,
    *,
    weights: np.ndarray | None = None,
    power: int = 1,
) -> np.ndarray:
    """Codes × columns: the sums of the stored values to the power 0, 1 or 2. Each row has a code."""
    weights = np.ones(len(codes)) if weights is None else weights.astype(float)
    out = np.zeros((n_codes, values.shape[1]))
    kernels.add_by_code(*_Pass.over(values, rows), codes.astype(np.intp), weights, power, out)
    return out


def column_sums(values: sparse.csr_array, rows: Rows = ALL, *, power: int = 1) -> np.ndarray:
    def of_block(part: _Pass, _: slice) -> np.ndarray:
        out = np.zeros((1, values.shape[1]))
        kernels.add_by_code(*part, np.zeros(part.n_rows, np.intp), np.ones(part.n_rows), power, out)
        return out[0]

    return _added(_Pass.over(values, rows).in_blocks(of_block), np.zeros(values.shape[1]))


def column_squares(values: sparse.csr_array, rows: Rows = ALL) -> np.ndarray:
    return column_sums(values, rows, power=2)


def product(values: sparse.csr_array, right: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    """``values[rows] @ right``. Most genes are in no list, and are not read."""
    read = np.flatnonzero(right.any(axis=1))
    places = _places(values, read)
    right = np.ascontiguousarray(right[read], np.float32)
    visit = _Pass.over(values, rows)
    out = np.empty((visit.n_rows, right.shape[1]), np.float32)

    def multiply(part: _Pass, block: slice) -> None:
        for strip, dense in part.dense_strips(places, len(read)):
            np.matmul(dense, right, out=out[block][strip])

    visit.in_blocks(multiply)
    return out


def weighted_sums(values: sparse.csr_array, weights: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    """``weights @ values[rows]``"""
    n_columns = values.shape[1]
    places = _places(values, np.arange(n_columns))
    zeros = np.zeros((len(weights), n_columns), np.float32)

    def multiply(part: _Pass, block: slice) -> np.ndarray:
        products = (
            weights[:, block][:, strip] @ dense for strip, dense in part.dense_strips(places, n_columns)
        )
        return _added(products, zeros.copy())

    return _added(_Pass.over(values, rows).in_blocks(multiply), zeros)


def scale_columns(
    values: sparse.csr_array, factors: np.ndarray, ceilings: np.ndarray | float = np.inf
) -> None:
    """In place: min(value × factor, ceiling), with each column's own."""
    data, indices, *_ = _Pass.over(values, ALL)
    ceilings = np.full(len(factors), ceilings, np.float32)
    kernels.scale(data, indices, factors.astype(np.float32), ceilings, values.data)


def _places(values: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    places = np.full(values.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    return places


def _added(parts: Iterable[np.ndarray], total: np.ndarray) -> np.ndarray:
    for part in parts:
        total += part
    return total

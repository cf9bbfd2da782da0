"""Read rows from wherever a matrix lies: memory, an HDF5 or Zarr store, or a Dask graph.

A span is the sorted rows that are read together. A chunk is a part of one that may be made dense.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from anndata import AnnData, abc
from scipy import sparse

from .._core.dense import computed
from .._core.features import DenseOrSparse
from .._core.rows import blocks
from .._core.sparse_rows import row_view

if TYPE_CHECKING:
    import h5py
    import zarr
    from dask.array import Array as DaskArray

type InMemory = np.ndarray | sparse.sparray | sparse.spmatrix
# Whatever `X` or a layer may be: in memory, backed by a store, or lazy.
type AnyMatrix = "InMemory | abc.CSRDataset | abc.CSCDataset | h5py.Dataset | zarr.Array | DaskArray"

# Larger chunks take fewer calls and more memory. The second limit is for very wide matrices.
_CHUNK_ROWS = 4096
_CHUNK_VALUES = 2**27
# A dense chunk holds all of its values, and a sparse one few of them.
_DENSE_CHUNK_VALUES = _CHUNK_VALUES // 4
# Each read of a store that is kept by column passes over all of it, so such reads are large.
_BY_COLUMN_ROWS = 2**15
# Such a read holds every row of this many columns at a time.
_BY_COLUMN_WIDTH = 256
# A call to a store takes as long as reading so many rows: in plain HDF5, and where it unpacks whole pieces.
_ROWS_A_PLAIN_CALL = 10
_ROWS_A_CALL = 100


def in_memory(values: AnyMatrix) -> TypeGuard[InMemory]:
    return isinstance(values, np.ndarray) or sparse.issparse(values)


def spans(values: AnyMatrix, rows: np.ndarray | None) -> list[np.ndarray]:
    """Divide sorted rows, or all, into those that are best read together."""
    if rows is None:
        rows = np.arange(values.shape[0])
    by_column = _is_by_column(values)
    size = _BY_COLUMN_ROWS if by_column else _chunk_rows(values)
    cuts = np.arange(size, len(rows), size)
    if _is_dask(values) and not by_column:
        cuts = _at_ends_of_blocks(values, rows, cuts)
    return [span for span in np.split(rows, cuts) if len(span)]


def select_span(values: AnyMatrix, span: np.ndarray) -> AnyMatrix:
    """The rows of a span, which stay lazy in a Dask array."""
    start = span[0]
    stop = span[-1] + 1
    is_contiguous = stop - start == len(span)
    if not is_contiguous:
        return values[span]
    is_by_row = isinstance(values, sparse.csr_array | sparse.csr_matrix)
    return row_view(values, slice(start, stop)) if is_by_row else values[start:stop]


def read_span(values: AnyMatrix, span: np.ndarray) -> InMemory:
    if isinstance(values, abc.CSCDataset):
        strips = blocks(values.shape[1], _BY_COLUMN_WIDTH)
        return sparse.hstack([values[:, strip][span] for strip in strips])
    if isinstance(values, abc.CSRDataset) and len(span) <= np.ptp(span) < _rows_a_call(values) * len(span):
        stretches = np.split(span, np.flatnonzero(np.diff(span // _chunk_rows(values))) + 1)
        return sparse.vstack([values[rows[0] : rows[-1] + 1][rows - rows[0]] for rows in stretches])
    return computed(select_span(values, span))


def pieces(span: np.ndarray, values: InMemory) -> Iterator[tuple[np.ndarray, DenseOrSparse]]:
    """Cut what was read into chunks, each with its rows."""
    if not isinstance(values, sparse.csr_array):
        values = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
    size = _chunk_rows(values)
    if len(span) <= size:
        yield span, values
        return
    for block in blocks(len(span), size):
        yield span[block], values[block]


def portable(values: AnyMatrix) -> AnyMatrix:
    """The matrix in a form that other processes can take. They open a file by its name."""
    if in_memory(values) or _is_dask(values):
        return values
    from anndata.experimental import read_elem_lazy

    stored = getattr(values, "group", values)  # a sparse matrix is a group of three arrays
    return read_elem_lazy(stored)


def loaded(value: object) -> Any:
    """An array, a table or a dict of them in memory, wherever ``read_lazy`` left it."""
    if hasattr(value, "to_memory"):
        return value.to_memory()
    if isinstance(value, Mapping):
        return {name: loaded(one) for name, one in value.items()}
    return computed(value)


def load_annotations(adata: AnnData) -> None:
    """Bring in the ``obs`` and ``var`` that ``read_lazy`` left on disk, since results are added to them."""
    for axis in ("obs", "var"):
        table = getattr(adata, axis)
        if hasattr(table, "to_memory"):
            setattr(adata, axis, table.to_memory())


def _rows_a_call(values: abc.CSRDataset) -> int:
    is_plain = values.backend == "hdf5" and values.group["data"].compression is None
    return _ROWS_A_PLAIN_CALL if is_plain else _ROWS_A_CALL


def _is_dask(value: object) -> TypeGuard["DaskArray"]:
    return hasattr(value, "dask")


def _is_by_column(values: AnyMatrix) -> bool:
    if _is_dask(values):
        return values.numblocks[0] == 1
    return isinstance(values, abc.CSCDataset)


def _chunk_rows(values: AnyMatrix) -> int:
    example = getattr(values, "_meta", values)  # a Dask array keeps an empty block of its type
    is_sparse = hasattr(example, "format")
    most_values = _CHUNK_VALUES if is_sparse else _DENSE_CHUNK_VALUES
    fitting = most_values // values.shape[1]
    return max(min(fitting, _CHUNK_ROWS), 1)


def _at_ends_of_blocks(values: "DaskArray", rows: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Move cuts forward so that no two spans share a Dask block, which is computed whole."""
    ends = np.cumsum(values.chunks[0])
    next_ends = ends[np.searchsorted(ends, rows[cuts])]
    return np.unique(np.searchsorted(rows, next_ends))

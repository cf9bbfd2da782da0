"""Read rows from wherever a matrix lies: memory, an HDF5 or Zarr store, or a Dask graph."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from anndata import AnnData, abc
from scipy import sparse

_CHUNK_ROWS, _CHUNK_VALUES = 4096, 2**27
# Each read of a store that is kept by column passes over all of it, so such reads are large.
_BY_COLUMN_ROWS, _BY_COLUMN_WIDTH = 2**15, 256


def in_memory(values: Any) -> bool:
    return isinstance(values, np.ndarray) or sparse.issparse(values)


def _is_dask(values: Any) -> bool:
    return hasattr(values, "dask")


def _chunk_rows(values: Any) -> int:
    is_dense = not hasattr(getattr(values, "_meta", values), "format")
    return max(min(_CHUNK_ROWS, _CHUNK_VALUES // (values.shape[1] * (4 if is_dense else 1))), 1)


def spans(values: Any, rows: np.ndarray | None) -> list[np.ndarray]:
    """Divide sorted rows, or all, into those that are best read together."""
    rows = np.arange(values.shape[0]) if rows is None else rows
    by_column = isinstance(values, abc.CSCDataset) or (_is_dask(values) and values.numblocks[0] == 1)
    size = _BY_COLUMN_ROWS if by_column else _chunk_rows(values)
    cuts = np.arange(size, len(rows), size)
    if _is_dask(values) and not by_column:  # a block is computed whole, so no two spans share one
        edges = np.cumsum(values.chunks[0])
        cuts = np.unique(np.searchsorted(rows, edges[np.searchsorted(edges, rows[cuts])]))
    return [span for span in np.split(rows, cuts) if len(span)]


def select(values: Any, span: np.ndarray) -> Any:
    return values[slice(span[0], span[-1] + 1) if span[-1] - span[0] + 1 == len(span) else span]


def read(values: Any, span: np.ndarray) -> Any:
    if isinstance(values, abc.CSCDataset):
        starts = range(0, values.shape[1], _BY_COLUMN_WIDTH)
        return sparse.hstack([values[:, start : start + _BY_COLUMN_WIDTH][span] for start in starts])
    chosen = select(values, span)
    return chosen.compute(scheduler="synchronous") if _is_dask(values) else chosen


def pieces(span: np.ndarray, values: Any) -> Iterator[tuple[np.ndarray, Any]]:
    """Cut what was read into chunks that may be made dense."""
    values = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
    size = _chunk_rows(values)
    if len(span) <= size:
        yield span, values
        return
    for start in range(0, len(span), size):
        yield span[start : start + size], values[start : start + size]


def portable(values: Any) -> Any:
    """The matrix in a form that other processes can take. They open a file by its name."""
    if in_memory(values) or _is_dask(values):
        return values
    from anndata.experimental import read_elem_lazy

    return read_elem_lazy(getattr(values, "group", values))


def loaded(value: Any) -> Any:
    """An array, a table or a dict of them in memory, wherever ``read_lazy`` left it."""
    if hasattr(value, "to_memory"):
        return value.to_memory()
    if isinstance(value, Mapping):
        return {name: loaded(one) for name, one in value.items()}
    return value.compute(scheduler="synchronous") if _is_dask(value) else value


def load_annotations(adata: AnnData) -> None:
    """Bring in the ``obs`` and ``var`` that ``read_lazy`` left on disk, since results are added to them."""
    for axis in ("obs", "var"):
        if hasattr(table := getattr(adata, axis), "to_memory"):
            setattr(adata, axis, table.to_memory())

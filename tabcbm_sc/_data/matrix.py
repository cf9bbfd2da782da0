"""One way to read any matrix of an AnnData: in chunks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.args import listing
from .._core.features import DenseOrSparse
from .._core.memory import release_freed_memory
from .._core.parallel import dask_client, in_threads, on_workers
from .._core.rows import in_runs
from .._core.sparse_rows import stacked
from . import storage
from .identity import FeatureNames, other_types
from .logs import Look
from .matching import match_features
from .storage import AnyMatrix, InMemory

# Takes the numbers of some rows, and their values.
type ChunkFunction[Output] = Callable[[np.ndarray, DenseOrSparse], Output]

RAW = "raw.X"
# A glimpse takes several runs of rows, since files are often sorted by sample, and a run is one read.
_GLIMPSE_RUNS = 20
_GLIMPSE_ROWS = 50


@dataclass(frozen=True)
class Matrix:
    """Rows × features, dense or sparse, in memory or not."""

    values: AnyMatrix
    var: pd.DataFrame
    obs_names: pd.Index
    source: str  # what messages call it, such as "raw.X"
    ignored: np.ndarray | None = None  # marks the columns that are read as 0, so that no total has them

    @property
    def names(self) -> np.ndarray:
        return self.var.index.astype(str).to_numpy(dtype=object, copy=True)

    @property
    def counted(self) -> np.ndarray:
        """Marks the columns that are not ignored."""
        return np.ones(len(self.var), bool) if self.ignored is None else ~self.ignored

    @property
    def ignores_other_types(self) -> bool:
        """Whether antibodies or the like are left out, which the totals of its logs may have counted."""
        return self.ignored is not None and bool((other_types(self.var) & self.ignored).any())

    def ignoring(self, columns: np.ndarray) -> "Matrix":
        """Also without the marked columns."""
        return replace(self, ignored=columns | ~self.counted) if (columns & self.counted).any() else self

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, DenseOrSparse]]:
        """Yield row numbers with their values, for all rows or the given sorted ones.

        The values may share memory with the user's matrix.
        """
        for span in storage.spans(self.values, rows):
            for some, chunk in storage.pieces(span, storage.read_span(self.values, span)):
                yield some, _without(chunk, self.ignored)

    def map[Output](self, function: ChunkFunction[Output], rows: np.ndarray | None = None) -> list[Output]:
        """Apply a function to what :meth:`chunks` yields, side by side."""
        spans = storage.spans(self.values, rows)
        apply = partial(_apply_to_chunks, function, self.ignored)
        # Sending a chunk from memory to a worker would take longer than any pass over it.
        if dask_client() is None or storage.in_memory(self.values):
            by_span = in_threads(lambda span: apply(span, storage.read_span(self.values, span)), spans)
        else:
            lazy = storage.portable(self.values)
            by_span = on_workers(apply, spans, [storage.select_span(lazy, span) for span in spans])
        return [output for outputs in by_span for output in outputs]

    def load(self, rows: np.ndarray) -> "Matrix":
        """The given sorted rows of expression in memory, so that later passes read and convert nothing."""
        values = stacked(self.map(lambda _, chunk: as_csr(chunk), rows))
        release_freed_memory()
        return Matrix(values, self.var, self.obs_names[rows], self.source)

    @property
    def glimpsed_rows(self) -> np.ndarray:
        return in_runs(self.values.shape[0], _GLIMPSE_RUNS, _GLIMPSE_ROWS)

    @cached_property
    def glimpse(self) -> sparse.csr_array:
        """The finite values of evenly spaced runs of rows, for telling what kind of values these are."""
        values = stacked([as_csr(chunk) for _, chunk in self.chunks(self.glimpsed_rows)])
        values.data[~np.isfinite(values.data)] = 0
        values.eliminate_zeros()
        return values

    @cached_property
    def look(self) -> Look:
        return Look(self.glimpse if self.ignored is None else self.glimpse[:, np.flatnonzero(self.counted)])

    def __reduce__(self) -> tuple[type["Matrix"], tuple[object, ...]]:
        """An open file cannot be pickled, so a worker gets a lazy array that opens it again."""
        return Matrix, (storage.portable(self.values), self.var, self.obs_names, self.source, self.ignored)

    def refuse(self, rows: np.ndarray, row: int, column: int, problem: str) -> ValueError:
        """Build the error for one bad value of a chunk."""
        return ValueError(
            f"{self.source} has a bad value in row {self.obs_names[rows[row]]!r}, "
            f"column {self.names[column]!r}: {problem}"
        )


def _apply_to_chunks[Output](
    function: ChunkFunction[Output], ignored: np.ndarray | None, span: np.ndarray, values: InMemory
) -> list[Output]:
    return [function(rows, _without(chunk, ignored)) for rows, chunk in storage.pieces(span, values)]


def _without(chunk: DenseOrSparse, ignored: np.ndarray | None) -> DenseOrSparse:
    if ignored is None:
        return chunk
    if isinstance(chunk, np.ndarray):
        return np.where(ignored, 0, chunk)
    kept = chunk.copy()
    kept.data[ignored[kept.indices]] = 0
    kept.eliminate_zeros()
    return kept


def as_csr(chunk: DenseOrSparse) -> sparse.csr_array:
    """In one canonical form, so that the type of the user's matrix cannot change a result. Maybe no copy."""
    if isinstance(chunk, np.ndarray):
        return sparse.csr_array(np.asarray(chunk, dtype=np.float32))
    is_plain = isinstance(chunk, sparse.csr_array) and chunk.dtype == np.float32
    if is_plain and chunk.has_canonical_format and (chunk.data != 0).all():
        return chunk
    values = sparse.csr_array(chunk, dtype=np.float32, copy=True)
    values.sum_duplicates()
    values.eliminate_zeros()
    return values


def select_matrix(adata: AnnData, *, layer: str | None, use_raw: bool) -> Matrix:
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData, not {type(adata).__name__}. For a table, use `pp.from_dataframe`."
        )
    storage.load_annotations(adata)
    if use_raw and layer is not None:
        raise ValueError("Pass either `layer` or `use_raw=True`, not both.")
    matrix = _raw_matrix(adata) if use_raw else _layer_matrix(adata, layer)
    _check_holds_numbers(matrix)
    if isinstance(matrix.values, sparse.sparray | sparse.spmatrix):
        # Slicing rows out of a CSC matrix reads all of it every time.
        return replace(matrix, values=matrix.values.tocsr())
    return matrix


def _raw_matrix(adata: AnnData) -> Matrix:
    if adata.raw is None:
        raise ValueError("`use_raw=True`, but there is no `adata.raw`.")
    return Matrix(adata.raw.X, storage.loaded(adata.raw.var), adata.obs_names, RAW)


def _layer_matrix(adata: AnnData, layer: str | None) -> Matrix:
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise ValueError(f"`layer`: there is no layer {layer!r}; the layers are {listing(layers)}.")
    values = adata.X if layer is None else adata.layers[layer]
    if values is None:
        raise ValueError(f"X is empty. Name one of the layers ({listing(layers)}) in `layer`.")
    source = "X" if layer is None else f"layers[{layer!r}]"
    return Matrix(values, adata.var, adata.obs_names, source)


def _check_holds_numbers(matrix: Matrix) -> None:
    values = matrix.values
    if 0 in values.shape:
        raise ValueError(
            f"{matrix.source} has {values.shape[0]} rows and {values.shape[1]} columns: nothing to work on."
        )
    if np.dtype(values.dtype).kind not in "biuf":
        raise ValueError(
            f"{matrix.source} holds {values.dtype} values, not numbers. For a table, use `pp.from_dataframe`."
        )


def var_positions(adata: AnnData, matrix: Matrix) -> np.ndarray:
    """For each row of ``adata.var`` its column in the matrix, which may be that of ``raw``, or -1."""
    if matrix.source != RAW:
        return np.arange(adata.n_vars)
    ours, theirs = FeatureNames.of(adata.var), FeatureNames.of(matrix.var)
    # `raw` is a copy from before genes were removed, so a row number stands for the same gene in both.
    return match_features(ours, theirs, needed=np.zeros(adata.n_vars, bool), trust_numbers=True)

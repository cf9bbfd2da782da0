"""One way to read any matrix of an AnnData: in chunks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.args import listing
from .._core.codes import look_up
from .._core.features import DenseOrSparse
from .._core.parallel import dask_client, in_threads, on_workers
from . import storage
from .storage import AnyMatrix, InMemory

# Takes the numbers of some rows, and their values.
type ChunkFunction[Output] = Callable[[np.ndarray, DenseOrSparse], Output]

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

    @property
    def names(self) -> np.ndarray:
        return self.var.index.astype(str).to_numpy(dtype=object, copy=True)

    def symbols(self, column: str | None) -> np.ndarray:
        """The symbols in a ``var`` column, and the name wherever there is none."""
        if column is None:
            return self.names
        if not isinstance(column, str) or column not in self.var:
            raise ValueError(f"`gene_symbols`: var has no column {column!r}; it has {listing(self.var)}.")
        symbols = self.var[column].astype(object)
        is_blank = symbols.isna() | (symbols == "")
        return np.where(is_blank, self.names, symbols.astype(str)).astype(object)

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, DenseOrSparse]]:
        """Yield row numbers with their values, for all rows or the given sorted ones.

        The values may share memory with the user's matrix.
        """
        for span in storage.spans(self.values, rows):
            yield from storage.pieces(span, storage.read_span(self.values, span))

    def map[Output](self, function: ChunkFunction[Output], rows: np.ndarray | None = None) -> list[Output]:
        """Apply a function to what :meth:`chunks` yields, side by side."""
        spans = storage.spans(self.values, rows)
        apply = partial(_apply_to_chunks, function)
        # Sending a chunk from memory to a worker would take longer than any pass over it.
        if dask_client() is None or storage.in_memory(self.values):
            by_span = in_threads(lambda span: apply(span, storage.read_span(self.values, span)), spans)
        else:
            lazy = storage.portable(self.values)
            by_span = on_workers(apply, spans, [storage.select_span(lazy, span) for span in spans])
        return [output for outputs in by_span for output in outputs]

    def load(self, rows: np.ndarray) -> "Matrix":
        """The given sorted rows in memory, so that later passes over them read no file."""
        parts = self.map(lambda _, chunk: chunk, rows)
        values = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
        return Matrix(values, self.var, self.obs_names[rows], self.source)

    @property
    def glimpsed_rows(self) -> np.ndarray:
        n_obs = self.values.shape[0]
        run = np.arange(min(_GLIMPSE_ROWS, n_obs))
        starts = np.linspace(0, n_obs - len(run), _GLIMPSE_RUNS).astype(int)
        return np.unique(starts[:, None] + run)

    @cached_property
    def glimpse(self) -> sparse.csr_array:
        """The finite values of evenly spaced runs of rows, for telling what kind of values these are."""
        parts = [as_csr(chunk) for _, chunk in self.chunks(self.glimpsed_rows)]
        values = sparse.vstack(parts, format="csr")
        values.data[~np.isfinite(values.data)] = 0
        values.eliminate_zeros()
        return values

    def __reduce__(self) -> tuple[type["Matrix"], tuple[object, ...]]:
        """An open file cannot be pickled, so a worker gets a lazy array that opens it again."""
        return Matrix, (storage.portable(self.values), self.var, self.obs_names, self.source)

    def refuse(self, rows: np.ndarray, row: int, column: int, problem: str) -> ValueError:
        """Build the error for one bad value of a chunk."""
        return ValueError(
            f"{self.source} has a bad value in row {self.obs_names[rows[row]]!r}, "
            f"column {self.names[column]!r}: {problem}"
        )


def _apply_to_chunks[Output](
    function: ChunkFunction[Output], span: np.ndarray, values: InMemory
) -> list[Output]:
    return [function(*piece) for piece in storage.pieces(span, values)]


def as_csr(chunk: DenseOrSparse, *, fresh: bool = False) -> sparse.csr_array:
    """Copy to one canonical form, so that the type of the user's matrix cannot change a result.

    A ``fresh`` chunk shares no memory with that matrix, and is reused.
    """
    if sparse.issparse(chunk):
        values = sparse.csr_array(chunk, dtype=np.float32, copy=not fresh)
        values.sum_duplicates()
        values.eliminate_zeros()
        return values
    return sparse.csr_array(np.asarray(chunk, dtype=np.float32))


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
    return Matrix(adata.raw.X, storage.loaded(adata.raw.var), adata.obs_names, "raw.X")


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
    if matrix.var.index.equals(adata.var_names):
        return np.arange(adata.n_vars)
    first = np.flatnonzero(~matrix.var.index.duplicated())
    return look_up(first, matrix.var.index[first].get_indexer(adata.var_names))


def usable_features(adata: AnnData, matrix: Matrix, mask_var: object) -> np.ndarray:
    """Resolve ``mask_var`` to one boolean for each column of the matrix."""
    if mask_var is None:
        return np.ones(len(matrix.var), bool)
    mask = np.asarray(_mask_values(adata, matrix, mask_var))
    if mask.dtype == object and pd.api.types.infer_dtype(mask.ravel(), skipna=False) == "boolean":
        mask = mask.astype(bool)  # as R and `concat` leave such columns
    if mask.dtype != bool or mask.shape not in {(len(matrix.var),), (adata.n_vars,)}:
        raise ValueError(
            f"`mask_var` must hold one True or False for each of the {len(matrix.var)} features, "
            f"not {mask.dtype} values of shape {mask.shape}."
        )
    if len(mask) != len(matrix.var):  # a mask of `var`, for the wider `raw`
        mask = matrix.var.index.isin(adata.var_names[mask])
    if not mask.any():
        raise ValueError("`mask_var` excludes every feature.")
    return mask


def _mask_values(adata: AnnData, matrix: Matrix, mask_var: object) -> object:
    """Look up the name of a column, and bring a Series that names every feature into their order."""
    if isinstance(mask_var, str):
        var = matrix.var if mask_var in matrix.var else adata.var
        if mask_var not in var:
            raise ValueError(f"`mask_var`: var has no column {mask_var!r}; it has {listing(var)}.")
        return var[mask_var]
    if isinstance(mask_var, pd.Series) and not mask_var.index.equals(matrix.var.index):
        names = mask_var.index
        if names.is_unique and adata.var_names.isin(names).all():
            return mask_var[adata.var_names]
    return mask_var

"""Bring expression values to the scale that a model is trained on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.features import DenseOrSparse
from .._core.parallel import in_threads
from .._core.rows import blocks
from .._core.sparse_rows import ALL, Rows, column_sums, row_totals, scale_columns, select, sums_by, with_data
from . import storage
from .logs import Look, are_similar, even_steps, unlogged
from .matrix import Matrix, as_csr

# Its square still fits single precision.
_LARGEST = 1e18
# Scaled units above the mean, so that one cell with a rare gene cannot dominate.
_CLIP = 10
# A variance below this share of the mean square is the rounding error of their difference.
_VARIANCE_ROUNDING = 1e-9
_BLOCK_ROWS = 2048  # bounds the copies on the linear scale
_LEAST_CLASS_ROWS = 20  # a smaller class lacks most genes by chance
# Without classes to go by, this power of the pooled share keeps only genes of nearly all cells.
RARER_IN_A_CLASS = 4


class Normalised(NamedTuple):
    values: sparse.csr_array
    empty: np.ndarray  # marks the cells without counts


class ColumnStatistics(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class Normaliser:
    """Turns chunks of one matrix into log-normalised (or, if they came so, scaled) values.

    For counts, ``target`` is each cell's total over the ``counted`` columns. Logged values are
    multiplied by ``factor`` on the linear scale. ``unit`` is the natural log of the base of logged
    values; with the kind ``counts``, they are unlogged and normalised again.
    """

    kind: str
    target: float = 1.0
    counted: np.ndarray | None = None
    factor: float = 1.0
    unit: float | None = None

    def __call__(
        self, matrix: Matrix, rows: np.ndarray, chunk: DenseOrSparse, columns: np.ndarray
    ) -> Normalised:
        """Normalise the given columns of a chunk."""
        given, totals = self._with_totals(matrix, rows, chunk)
        # Columns go first, since a model reads few of them.
        values = as_csr(select(given, columns))
        empty = (totals == 0) & (self.kind != "scaled")
        return Normalised(with_data(values, self._logs(values, totals)), empty)

    def whole(self, loaded: Matrix) -> sparse.csr_array:
        """Normalise all of a matrix that ``Matrix.load`` gave. The two share their indices."""
        given: sparse.csr_array = loaded.values
        data = np.empty_like(given.data)
        starts = given.indptr

        def fill(rows: np.ndarray, chunk: DenseOrSparse) -> None:
            data[starts[rows[0]] : starts[rows[-1] + 1]] = self._logs(*self._with_totals(loaded, rows, chunk))

        loaded.map(fill)
        return with_data(given, data)

    def _with_totals(
        self, matrix: Matrix, rows: np.ndarray, chunk: DenseOrSparse
    ) -> tuple[sparse.csr_array, np.ndarray]:
        given = chunk if sparse.issparse(chunk) else as_csr(chunk)
        _check_chunk(matrix, rows, given, self.kind)
        if self.kind == "counts" and self.unit:
            given = unlogged(as_csr(given), self.unit)
        return given, row_totals(given, self.counted)

    def _logs(self, values: sparse.csr_array, totals: np.ndarray) -> np.ndarray:
        """log(1 + count × target / total), or of logs log(1 + factor × (exp(unit × value) − 1))."""
        if self.kind == "counts":
            cell_factors = self.target / np.where(totals > 0, totals, np.inf)
            data = np.repeat(cell_factors.astype(np.float32), np.diff(values.indptr))
            data *= values.data
            return np.log1p(data, out=data)
        if self.factor != 1:
            return np.log1p(unlogged(values, self.unit or 1).data * np.float32(self.factor))
        return values.data * np.float32(self.unit or 1)


def check_values(matrix: Matrix, kind: str) -> None:
    """Refuse bad values before training. A matrix on disk is checked only as it is read, to spare a pass."""
    if storage.in_memory(matrix.values) and not _are_fine(matrix.values, kind):
        matrix.map(lambda rows, chunk: _check_chunk(matrix, rows, chunk, kind))


def _lowest(kind: str) -> float:
    return 0 if kind == "counts" else -_LARGEST


def _are_fine(values: storage.InMemory, kind: str) -> bool:
    data = values if isinstance(values, np.ndarray) else values.data
    if not data.size:
        return True
    return _lowest(kind) <= float(data.min()) and float(data.max()) <= _LARGEST


def _check_chunk(matrix: Matrix, rows: np.ndarray, chunk: DenseOrSparse, kind: str) -> None:
    """Refuse the first bad value, with its place."""
    if _are_fine(chunk, kind):
        return
    entries = sparse.csr_array(chunk.astype(float)).tocoo()
    fine = (entries.data >= _lowest(kind)) & (entries.data <= _LARGEST)
    first = fine.argmin()
    value = entries.data[first]
    if abs(value) <= _LARGEST:
        problem = f"{value:g}, but counts cannot be negative. Set `preprocess` to what the values are."
    else:
        problem = (
            f"{value}. Expression must be finite; only tables (preprocess='table') may have missing values. "
            "After an outer join, join again with `join='inner'`."
        )
    raise matrix.refuse(rows, entries.row[first], entries.col[first], problem)


def fit_normaliser(
    loaded: Matrix, kind: str, unit: float | None, rows: np.ndarray, counted: np.ndarray | None
) -> Normaliser:
    """Counts go to the median total of the given rows, in molecules, and logs to the natural base."""
    if kind != "counts":
        return Normaliser(kind, unit=unit)
    by_chunk = loaded.map(lambda _, chunk: row_totals(unlogged(chunk, unit or 0), counted))
    totals = np.concatenate(by_chunk)[rows]
    # Bad values are refused, by place, when they are read.
    totals = totals[np.isfinite(totals) & (totals > 0)]
    target = float(np.median(totals)) / _molecule(loaded.look, unit) if len(totals) else 1.0
    return Normaliser(kind, target, counted, unit=unit)


def _molecule(look: Look, unit: float | None) -> float:
    """The typical value of one molecule, so that the total which a user chose does not change the logs."""
    if look.is_whole:
        return 1.0
    linear = unlogged(look.values, unit or 0)
    steps = even_steps(linear)
    return float(np.median(steps) if len(steps) else min(np.median(linear.data), 1))


@dataclass(frozen=True)
class GeneSummaries:
    """What a query's scale is compared with."""

    whole: bool  # whether the cells still had the genes that they were normalised over
    linear_mean: np.ndarray  # of each gene
    detected: np.ndarray  # the share of cells in which each gene is not 0
    everywhere: np.ndarray  # the least such share in any class

    @classmethod
    def of(cls, logs: sparse.csr_array, rows: np.ndarray, classes: np.ndarray) -> "GeneSummaries":
        """Of some rows, which have these classes."""
        sizes = np.bincount(classes)

        def summarise(block: slice) -> tuple[np.ndarray, np.ndarray]:
            linear = unlogged(logs[rows[block]])
            return row_totals(linear), column_sums(linear)

        totals, sums = zip(*in_threads(summarise, blocks(len(rows), _BLOCK_ROWS)), strict=True)
        by_class = sums_by(logs, classes, len(sizes), rows, power=0)
        is_large = sizes >= min(_LEAST_CLASS_ROWS, int(sizes.max()))
        detected = by_class.sum(axis=0) / len(rows)
        everywhere = (by_class[is_large] / sizes[is_large, None]).min(axis=0)
        return cls(
            whole=are_similar(np.concatenate(totals)),
            linear_mean=(np.sum(sums, axis=0) / len(rows)).astype(np.float32),
            detected=detected.astype(np.float32),
            everywhere=(everywhere if len(sizes) > 1 else detected**RARER_IN_A_CLASS).astype(np.float32),
        )


@dataclass(frozen=True)
class Scaling:
    """Standardises genes by scaling them, which leaves sparse values sparse, and subtracting ``centre``."""

    mean: np.ndarray
    scale: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return self.mean / self.scale

    def apply(self, values: sparse.csr_array) -> None:
        """In place: min(value / scale, centre + clip)."""
        scale_columns(values, 1 / self.scale, self.centre + _CLIP)


def column_statistics(values: sparse.csr_array, rows: Rows = ALL) -> ColumnStatistics:
    """Each gene's mean and standard deviation, which is exactly 0 for a constant one."""
    n_cells = len(values.indptr[1:][rows])
    mean = column_sums(values, rows) / n_cells
    mean_square = column_sums(values, rows, power=2) / n_cells
    variance = mean_square - mean**2
    varies = variance > _VARIANCE_ROUNDING * mean_square
    deviation = np.sqrt(variance * varies)
    return ColumnStatistics(mean.astype(np.float32), deviation.astype(np.float32))

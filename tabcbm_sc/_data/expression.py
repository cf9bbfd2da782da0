"""Bring expression values to the scale that a model is trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from . import storage
from .logs import find_unit, has_similar_totals, unlogged
from .matrix import Matrix, as_csr

_LARGEST = 1e18  # its square still fits single precision
_CLIP = 10  # scaled units above the mean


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
        self, matrix: Matrix, rows: np.ndarray, chunk: Any, columns: np.ndarray | None = None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the values of the columns, or of all, and which cells have no counts."""
        chunk = chunk if sparse.issparse(chunk) else as_csr(chunk)
        _check(matrix, rows, chunk, self.kind)
        if self.kind == "counts" and self.unit:
            chunk = unlogged(as_csr(chunk), self.unit)
        totals = cell_totals(chunk, self.counted)
        # Columns go first, since a model reads few of them.
        values = as_csr(chunk) if columns is None else as_csr(chunk[:, columns], fresh=True)
        if self.kind == "counts":
            scale = (self.target / np.where(totals > 0, totals, 1)).astype(np.float32)
            values.data *= np.repeat(scale, np.diff(values.indptr))
            np.log1p(values.data, out=values.data)
        elif self.factor != 1:
            values.data = np.log1p(unlogged(values, self.unit or 1).data * np.float32(self.factor))
        elif self.unit:
            values.data *= np.float32(self.unit)
        return values, (totals == 0) & (self.kind != "scaled")


def check_values(matrix: Matrix, kind: str) -> None:
    """Refuse bad values before training. A matrix on disk is checked only as it is read, to spare a pass."""
    if storage.in_memory(matrix.values) and not _are_fine(matrix.values, kind):
        matrix.map(lambda rows, chunk: _check(matrix, rows, chunk, kind))


def _lowest(kind: str) -> float:
    return 0 if kind == "counts" else -_LARGEST


def _are_fine(values: Any, kind: str) -> bool:
    data = values.data if sparse.issparse(values) else values
    return not data.size or _lowest(kind) <= float(data.min()) <= float(data.max()) <= _LARGEST


def _check(matrix: Matrix, rows: np.ndarray, values: Any, kind: str) -> None:
    if _are_fine(values, kind):
        return
    values = sparse.csr_array(values.astype(float))
    at = int((~((values.data >= _lowest(kind)) & (values.data <= _LARGEST))).argmax())
    row, value = int(np.searchsorted(values.indptr, at, side="right")) - 1, values.data[at]
    problem = (
        f"{value:g}, but counts cannot be negative. Set `preprocess` to what the values are."
        if abs(value) <= _LARGEST
        else f"{value}. Expression must be finite; only tables (preprocess='table') may have missing values."
    )
    raise matrix.refuse(rows, row, values.indices[at], problem)


def cell_totals(values: sparse.csr_array, counted: np.ndarray | None = None) -> np.ndarray:
    # In double precision whole numbers add up exactly, whatever the order of the genes.
    if counted is None or counted.all():
        return values.sum(axis=1, dtype=float)
    return values @ counted.astype(float)


def fit_normaliser(matrix: Matrix, kind: str, rows: np.ndarray) -> Normaliser:
    if kind != "counts":
        return Normaliser(kind, unit=(find_unit(matrix.glimpse) or 1.0) if kind == "log" else None)
    totals = np.concatenate(matrix.map(lambda _, chunk: chunk.sum(axis=1, dtype=float)))[rows]
    totals = np.nan_to_num(totals, posinf=0).clip(0)  # bad values are refused, by place, when they are read
    return Normaliser(kind, target=float(np.median(totals[totals > 0])) if totals.any() else 1.0)


@dataclass(frozen=True)
class GeneSummaries:
    """What a query's scale is compared with."""

    whole: bool  # whether the cells still had the genes that they were normalised over
    linear_mean: np.ndarray  # of each gene
    detected: np.ndarray  # the share of cells in which each gene is not 0

    @classmethod
    def of(cls, logs: sparse.csr_array) -> "GeneSummaries":
        linear = unlogged(logs)
        n_cells, n_genes = logs.shape
        return cls(
            whole=has_similar_totals(linear),
            linear_mean=linear.mean(axis=0, dtype=float).astype(np.float32),
            detected=(np.bincount(logs.indices, minlength=n_genes) / n_cells).astype(np.float32),
        )


@dataclass(frozen=True)
class Scaling:
    """Standardises genes as ``scaled(values) - centre``, which leaves sparse values sparse."""

    mean: np.ndarray
    scale: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return self.mean / self.scale

    def scaled(self, values: sparse.csr_array) -> sparse.csr_array:
        data = np.minimum(values.data / self.scale[values.indices], (self.centre + _CLIP)[values.indices])
        return sparse.csr_array((data, values.indices, values.indptr), values.shape)


def moments(values: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean and standard deviation, which is exactly 0 for a constant one."""
    data = values.data.astype(float)
    mean, square = (
        np.bincount(values.indices, one, values.shape[1]) / values.shape[0] for one in (data, data**2)
    )
    variance = square - mean**2
    return mean.astype(np.float32), np.sqrt(variance * (variance > 1e-9 * square)).astype(np.float32)

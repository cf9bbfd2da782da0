"""Read expression on the linear scale, where sums of cells do not move with the depth of sequencing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.features import DenseOrSparse
from .._core.sparse_rows import row_totals, select, with_data
from .._core.sums import Cells
from .logs import even_steps, unlogged
from .matrix import Matrix, as_csr

# A cell is deep beyond this multiple of the first quartile of the totals.
_DEEP = 2


@dataclass(frozen=True)
class Molecules:
    """Counts, or values in proportion to them."""

    matrix: Matrix
    unit: float  # the natural log of the base of logged values, or 0
    in_steps: bool  # whether cells were scaled, and each one's lowest value stands for one molecule
    are_whole: bool  # whether single molecules can be told

    @classmethod
    def of(cls, matrix: Matrix, kind: str) -> "Molecules | None":
        """``None`` for values that do not stand for counts: scaled, corrected, or without dropouts."""
        look = matrix.look
        if kind == "counts":
            unit = 0.0
        elif kind == "log" and look.has_dropouts and not look.is_signed:
            unit = look.unit or 1.0
        else:
            return None
        are_raw = not unit and look.is_whole
        in_steps = not are_raw and len(even_steps(unlogged(look.values, unit))) > 0
        return cls(matrix, unit, in_steps, are_whole=are_raw or in_steps)

    def thinned(self, chunk: DenseOrSparse, kept: float, rng: np.random.Generator) -> sparse.csr_array:
        """These cells with each molecule kept by chance, stored as the matrix is and with the same totals."""
        given = as_csr(chunk)
        thinned = self._linear(given).copy()
        thinned.data = rng.binomial(np.rint(thinned.data).astype(np.int64), kept).astype(np.float32)
        factors = row_totals(unlogged(given, self.unit)) / row_totals(thinned).clip(1)
        thinned.data *= np.repeat(factors, np.diff(thinned.indptr))
        if self.unit:
            thinned.data = np.log1p(thinned.data) / np.float32(self.unit)
        return thinned

    @cached_property
    def deep_total(self) -> float:
        """The total beyond which a cell's further molecules say little more about its class."""
        totals = row_totals(self._linear(self.matrix.glimpse))
        return float(_DEEP * np.quantile(totals[totals > 0], 0.25)) if totals.any() else 1.0

    def chunks(self, rows: np.ndarray, genes: np.ndarray) -> Iterator[Cells]:
        """The sorted ``genes`` of the sorted ``rows``, with each cell's total over all genes."""
        for some, chunk in self.matrix.chunks(rows):
            values = self._linear(as_csr(chunk))
            totals = row_totals(values)
            yield Cells(some, values if len(genes) == values.shape[1] else select(values, genes), totals)

    def _linear(self, values: sparse.csr_array) -> sparse.csr_array:
        linear = unlogged(values, self.unit)
        return _in_molecules(linear) if self.in_steps else linear


def _in_molecules(linear: sparse.csr_array) -> sparse.csr_array:
    """Undo the normalisation, so that a study has the same evidence however it was stored."""
    lengths = np.diff(linear.indptr)
    positive = np.where(linear.data > 0, linear.data, np.inf)
    steps = np.minimum.reduceat(positive, linear.indptr[:-1][lengths > 0])
    molecules = linear.data / np.repeat(steps, lengths[lengths > 0])
    return with_data(linear, molecules)

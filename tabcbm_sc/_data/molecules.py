"""Read expression on the linear scale, where sums of cells do not move with the depth of sequencing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._core.sums import Cells
from .expression import cell_totals
from .logs import find_unit, has_dropouts, unlogged
from .matrix import Matrix, as_csr


@dataclass(frozen=True)
class Molecules:
    """Counts, or values in proportion to them."""

    matrix: Matrix
    unit: float  # the natural log of the base of logged values, or 0

    @classmethod
    def of(cls, matrix: Matrix, kind: str) -> "Molecules | None":
        """``None`` for values that do not stand for counts: scaled, corrected, or without dropouts."""
        if kind == "counts":
            return cls(matrix, 0.0)
        if kind == "log" and has_dropouts(matrix.glimpse) and matrix.glimpse.data.min(initial=0) >= 0:
            return cls(matrix, find_unit(matrix.glimpse) or 1.0)
        return None

    def chunks(self, rows: np.ndarray, genes: np.ndarray) -> Iterator[Cells]:
        """The sorted ``genes`` of the sorted ``rows``, with each cell's total over all genes."""
        for some, chunk in self.matrix.chunks(rows):
            values = unlogged(as_csr(chunk), self.unit)
            totals = cell_totals(values)
            yield Cells(some, values if len(genes) == values.shape[1] else values[:, genes], totals)

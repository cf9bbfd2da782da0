"""Read expression, and choose the reader for the matrix that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from .._core.features import DenseOrSparse
from .._core.sparse_rows import assembled, densify
from .expression import Normaliser, Scaling
from .matrix import Matrix
from .preprocessing import Preprocessing, TablePreprocessing
from .reader import Reader
from .table_reader import TableReader


@dataclass(frozen=True)
class ExpressionReader(Reader):
    """Gives standardised values. A missing gene is 0, its training mean."""

    normaliser: Normaliser
    scaling: Scaling

    def read(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.flatnonzero(self.present)
        inputs = inputs[np.argsort(self.columns[inputs])]  # sorted columns need no sorting later
        values, empty = self.normaliser(self.matrix, rows, chunk, self.columns[inputs])
        by_input = inputs.astype(values.indices.dtype)[values.indices]
        values = assembled(values.data, by_input, values.indptr, len(self.columns))
        self.scaling.apply(values)
        return densify(values, np.arange(len(self.columns)), self.scaling.centre * self.present), empty


def training_reader(fitted: Preprocessing, matrix: Matrix, columns: np.ndarray) -> Reader:
    """Read ``columns`` of the matrix that was trained on, whose scale is known."""
    if isinstance(fitted, TablePreprocessing):
        return TableReader(matrix, columns, fitted.columns)
    normaliser = Normaliser(fitted.kind, fitted.target, fitted.totalled, unit=fitted.unit)
    return ExpressionReader(matrix, columns, normaliser, fitted.scaling)

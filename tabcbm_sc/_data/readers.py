"""Set up the reader that suits a model and a matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._core.features import DenseOrSparse
from .expression import Normaliser, Scaling
from .matrix import Matrix
from .preprocessing import Preprocessing, TablePreprocessing
from .reader import Reader
from .rescale import query_normaliser
from .table_reader import TableReader


@dataclass(frozen=True)
class _ExpressionReader(Reader):
    """Gives standardised values. A missing gene takes its training mean, which is 0."""

    normaliser: Normaliser
    scaling: Scaling

    def read(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.flatnonzero(self.present)
        inputs = inputs[np.argsort(self.columns[inputs])]  # sorted columns need no sorting later
        values, empty = self.normaliser(self.matrix, rows, chunk, self.columns[inputs])
        by_input = inputs.astype(values.indices.dtype)[values.indices]
        values = sparse.csr_array((values.data, by_input, values.indptr), (len(rows), len(self.columns)))
        x = self.scaling.scaled(values).toarray()
        x -= self.scaling.centre * self.present
        return x, empty


def training_reader(fitted: Preprocessing, matrix: Matrix, columns: np.ndarray) -> Reader:
    """Read ``columns`` of the matrix that was trained on, whose scale is known."""
    if isinstance(fitted, TablePreprocessing):
        return TableReader(matrix, columns, fitted.columns)
    normaliser = Normaliser(fitted.kind, fitted.target, unit=fitted.unit)
    return _ExpressionReader(matrix, columns, normaliser, fitted.scaling)


def query_reader(
    fitted: Preprocessing,
    matrix: Matrix,
    columns: np.ndarray,
    inputs: np.ndarray,
    members: np.ndarray,
    names: np.ndarray,
) -> Reader:
    """Read a query. ``columns`` has each feature's column or -1, and ``members`` is features × concepts."""
    if isinstance(fitted, TablePreprocessing):
        reader = TableReader(matrix, columns[inputs], fitted.columns)
        reader.check(names[inputs], members[inputs].any(axis=1))
        return reader
    normaliser = query_normaliser(fitted, matrix, columns, members)
    return _ExpressionReader(matrix, columns[inputs], normaliser, fitted.scaling)

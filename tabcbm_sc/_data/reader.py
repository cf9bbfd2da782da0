"""Read any matrix the way a model's training data was read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.args import listing
from .._core.features import DenseOrSparse
from .._core.log import warn
from . import table
from .expression import Normaliser, Scaling
from .matrix import Matrix
from .preprocessing import Preprocessing, TablePreprocessing
from .rescale import query_normaliser


@dataclass(frozen=True)
class Reader(ABC):
    """Turns chunks of a matrix into a network's inputs."""

    matrix: Matrix
    columns: np.ndarray  # for each input its column in the matrix, or -1

    @property
    def present(self) -> np.ndarray:
        """The inputs that the matrix has."""
        return self.columns >= 0

    @abstractmethod
    def read(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        """Return rows × inputs, and which cells have no counts."""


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


@dataclass(frozen=True)
class _TableReader(Reader):
    """Gives each value's place in its column. A missing column is unknown in every row."""

    fitted: list[table.Column]

    def read(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        values = table.checked(self.matrix, rows, chunk)[:, self.columns]
        values = np.where(self.present, values, np.nan)
        return table.place_rows(self.fitted, values, self.categories), np.zeros(len(values), bool)

    @cached_property
    def categories(self) -> list[list[str] | None]:
        """For each input, what the matrix's codes stand for."""
        every = table.listed(self.matrix.var, table.CATEGORIES)
        return [every[column] if column >= 0 else None for column in self.columns]

    def check_kinds_of_column(self) -> None:
        is_marked = table.is_marked_table(self.matrix.var)
        for fitted, column, categories in zip(self.fitted, self.columns, self.categories, strict=True):
            if fitted.categories is None and categories:
                raise ValueError(
                    f"Column {self.matrix.names[column]!r} held numbers in the reference but holds text here "
                    f"({listing(categories, most=4)}). Convert it to numbers."
                )
            if column >= 0 and not is_marked and fitted.categories and _are_words(fitted.categories):
                raise ValueError(
                    f"Column {self.matrix.names[column]!r} held categories in the reference, but the query "
                    "does not say what its numbers stand for. Make it with `pp.from_dataframe`, after any "
                    "concatenation."
                )


def training_reader(fitted: Preprocessing, matrix: Matrix, columns: np.ndarray) -> Reader:
    """Read ``columns`` of the matrix that was trained on, whose scale is known."""
    if isinstance(fitted, TablePreprocessing):
        return _TableReader(matrix, columns, fitted.columns)
    normaliser = Normaliser(fitted.kind, fitted.target, unit=fitted.unit)
    return _ExpressionReader(matrix, columns, normaliser, fitted.scaling)


def query_reader(
    fitted: Preprocessing, matrix: Matrix, columns: np.ndarray, inputs: np.ndarray, members: np.ndarray
) -> Reader:
    """Read a query. ``columns`` has each feature's column or -1, and ``members`` is features × concepts."""
    if isinstance(fitted, TablePreprocessing):
        reader = _TableReader(matrix, columns[inputs], fitted.columns)
        reader.check_kinds_of_column()
        return reader
    normaliser = query_normaliser(fitted, matrix, columns, members)
    return _ExpressionReader(matrix, columns[inputs], normaliser, fitted.scaling)


def _are_words(categories: list[str]) -> bool:
    return bool(pd.to_numeric(pd.Series(categories), errors="coerce").isna().all())


def warn_of_empty_cells(matrix: Matrix, empty: np.ndarray) -> None:
    if empty.any():
        names = listing(matrix.obs_names[empty], most=3)
        warn(f"{empty.sum()} cells have no counts, so their scores mean nothing: {names}.")

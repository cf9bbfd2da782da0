"""Read any matrix the way a model's training data was read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.args import listing
from . import table
from .expression import Normaliser, Scaling
from .matrix import Matrix
from .rescale import query_normaliser


@dataclass(frozen=True)
class Reader:
    """Turns chunks of a matrix into a network's inputs: standardised expression, or a table's places."""

    matrix: Matrix
    columns: np.ndarray  # for each input its column in the matrix, or -1
    method: Normaliser | list[table.Column]
    scaling: Scaling | None = None

    def read(self, rows: np.ndarray, chunk: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return rows × inputs, and which cells have no counts. A missing gene takes its training mean."""
        if isinstance(self.method, Normaliser) and self.scaling is not None:
            present = np.flatnonzero(self.columns >= 0)
            present = present[np.argsort(self.columns[present])]  # sorted columns need no sorting later
            values, empty = self.method(self.matrix, rows, chunk, self.columns[present])
            parts = values.data, present.astype(values.indices.dtype)[values.indices], values.indptr
            x = self.scaling.scaled(sparse.csr_array(parts, (len(rows), len(self.columns)))).toarray()
            x -= self.scaling.centre * (self.columns >= 0)
            return x, empty
        values = np.where(self.columns < 0, np.nan, table.checked(self.matrix, rows, chunk)[:, self.columns])
        return table.place_rows(self.method, values, self._categories), np.zeros(len(values), bool)  # type: ignore[arg-type]

    @cached_property
    def _categories(self) -> list[Any]:
        every = table.listed(self.matrix.var, table.CATEGORIES)
        return [every[column] if column >= 0 else None for column in self.columns]


def query_reader(
    model: Mapping[str, Any], matrix: Matrix, columns: np.ndarray, members: np.ndarray | None
) -> Reader:
    """Set up the reading of a query whose features have been matched.

    ``members`` is features × concepts, or ``None`` for the training matrix, whose scale is known.
    """
    stored, inputs = model["preprocessing"], np.asarray(model["inputs"])
    if stored["kind"] != "table":
        scaling = Scaling(np.asarray(stored["mean"]), np.asarray(stored["scale"]))
        if members is None:
            normaliser = Normaliser(stored["kind"], stored["target"], unit=stored.get("unit"))
            return Reader(matrix, inputs, normaliser, scaling)
        return Reader(matrix, columns[inputs], query_normaliser(stored, matrix, columns, members), scaling)
    fitted, categories = table.load_columns(stored), table.listed(matrix.var, table.CATEGORIES)
    for column, position in zip(fitted, columns[inputs], strict=True):
        if column.categories is None and position >= 0 and categories[position]:
            raise ValueError(
                f"Column {matrix.names[position]!r} held numbers in the reference but holds text here "
                f"({listing(categories[position], most=4)}). Convert it to numbers."
            )
        is_text = pd.to_numeric(pd.Series(column.categories or ["0"]), errors="coerce").isna().all()
        if is_text and position >= 0 and not table.is_marked_table(matrix.var):
            raise ValueError(
                f"Column {matrix.names[position]!r} held categories in the reference, but the query does not "
                "say what its numbers stand for. Make it with `pp.from_dataframe`, after any concatenation."
            )
    return Reader(matrix, columns[inputs], fitted)

"""The ways in which a table's column can differ between classes, each as a term whose mean is tested."""

from typing import NamedTuple

import numpy as np

from .._core.rows import scattered
from .._data.training import PlacedTable

_LEAST_STATE_SHARE = 0.01  # of the rows, for a category to be tested
_SIZE_DEVIATION = 0.6  # of a normal score's absolute value
# Regressing each column on all others takes a narrow table, and rows enough for each column.
_MOST_REGRESSED = 200
_ROWS_A_COLUMN = 10
_REGRESSED_ROWS = 20_000  # give a correlation to ±0.01
_RIDGE = 0.01  # so that copies of a column can be solved for


class TableTerms(NamedTuple):
    """Each column's level, each category's share, and for quantities their spread.

    A quantity is also taken net of the others, which removes what shifts a whole sample, such as staining.
    """

    places: np.ndarray
    n_knots: np.ndarray
    states: np.ndarray  # 2 × categories: the column and the slot
    quantities: np.ndarray  # columns
    to_residuals: np.ndarray  # quantities × quantities, or × 0

    @classmethod
    def of(cls, values: np.ndarray, table: PlacedTable) -> "TableTerms":
        rows = scattered(np.arange(len(values)), _REGRESSED_ROWS)
        slots = np.rint(table.places[rows])
        is_state = slots >= table.n_knots
        pairs, sizes = np.unique([np.nonzero(is_state)[1], slots[is_state]], axis=1, return_counts=True)
        states = pairs[:, sizes >= _LEAST_STATE_SHARE * len(rows)].astype(np.intp)
        quantities = np.flatnonzero(table.n_knots > 2)
        levels = np.where(is_state, 0, values[rows])[:, quantities]
        return cls(table.places, table.n_knots, states, quantities, _to_residuals(levels))

    @property
    def owners(self) -> np.ndarray:
        """The column of each term."""
        regressed = self.quantities[: self.to_residuals.shape[1]]
        return np.hstack(
            [np.arange(len(self.n_knots)), self.states[0], regressed, self.quantities, regressed]
        )

    def terms(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of some ``rows`` with these ``values``. A category's own value was learnt from the label."""
        slots = np.rint(self.places[rows])
        levels = np.where(slots >= self.n_knots, 0, values)
        columns, states = self.states
        indicators = 2 * (slots[:, columns] == states)  # a common one then has a variance near 1
        residuals = levels[:, self.quantities] @ self.to_residuals
        sizes = np.abs(np.hstack([levels[:, self.quantities], residuals])) / _SIZE_DEVIATION
        return np.hstack([levels, indicators, residuals, sizes], dtype=np.float32)


def _to_residuals(levels: np.ndarray) -> np.ndarray:
    """The precision matrix takes each column to what the others leave of it, here with variance 1."""
    n_rows, n_columns = levels.shape
    if not 1 < n_columns <= min(_MOST_REGRESSED, n_rows / _ROWS_A_COLUMN):
        return np.zeros((n_columns, 0), np.float32)
    precision = np.linalg.inv(np.cov(levels.T) + _RIDGE * np.eye(n_columns))
    return (precision / np.sqrt(np.diag(precision))).astype(np.float32)

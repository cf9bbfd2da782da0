"""Read a table the way a model's training rows were read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.features import DenseOrSparse
from .._core.log import warn
from . import table
from .reader import Reader


@dataclass(frozen=True)
class TableReader(Reader):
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

    def check(self, names: np.ndarray, listed: np.ndarray) -> None:
        """Refuse a query that the model cannot read. For each input: its name, and whether a list has it."""
        self._check_kinds_of_column()
        absent = listed & ~self.present
        if absent.any():
            warn(f"These columns count as missing in every row: {listing(names[absent])}.")

    def _check_kinds_of_column(self) -> None:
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


def _are_words(categories: list[str]) -> bool:
    return bool(pd.to_numeric(pd.Series(categories), errors="coerce").isna().all())

"""Read a table the way a model's training rows were read."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.features import DenseOrSparse
from .._core.rows import scattered
from . import table
from .reader import Reader
from .table_faults import Fault, QueryColumn, has_learnt_blanks

_LEAST_COLUMNS = 3  # fewer are all blank in some rows by chance
_CHECKED_ROWS = 5000  # show a column's share of blanks to a point


@dataclass(frozen=True)
class TableReader(Reader):
    """Gives each value's place in its column. A missing column is unknown in every row."""

    fitted: list[table.Column]

    def read(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        values = self._values(rows, chunk)
        return table.place_rows(self.fitted, values, self.categories), np.zeros(len(values), bool)

    @cached_property
    def categories(self) -> list[list[str] | None]:
        """For each input, what the matrix's codes stand for."""
        every = table.listed(self.matrix.var, table.CATEGORIES)
        return [every[column] if column >= 0 else None for column in self.columns]

    @cached_property
    def checked_rows(self) -> np.ndarray:
        """Those that the cells of a fault refer to."""
        return scattered(np.arange(len(self.matrix.obs_names)), _CHECKED_ROWS)

    @property
    def is_as_is(self) -> bool:
        return bool(self._marked(table.AS_IS).any())

    def faults(self, names: np.ndarray, listed: np.ndarray) -> list[tuple[int, Fault]]:
        """Say what is wrong with a query's inputs. For each input: its name, and whether a list has it."""
        self._check_kinds_of_column()
        self._check_blank_rows()
        values = np.concatenate([self._values(*chunk) for chunk in self.matrix.chunks(self.checked_rows)])
        others = np.delete(self.matrix.names, self.columns[self.present]).tolist()
        are_dates = self._marked(table.DATES)[self.columns]
        faults = []
        for at in np.flatnonzero(listed).tolist():
            if self.present[at]:
                found = QueryColumn(
                    self.fitted[at], values[:, at], self.categories[at], are_dates[at]
                ).faults()
            else:
                found = [Fault("is absent. Add it", np.ones(len(values), bool))]
            for fault in found:
                alike = get_close_matches(names[at], others) if fault.cells.any() else []
                hint = f", or rename {listing(alike)} if that holds its values" if alike else ""
                faults.append((at, fault._replace(text=fault.text + hint)))
        return faults

    def _marked(self, key: str) -> np.ndarray:
        var = self.matrix.var
        return var[key].isin([True]).to_numpy() if key in var else np.zeros(len(var), bool)

    def _values(self, rows: np.ndarray, chunk: DenseOrSparse) -> np.ndarray:
        values = table.checked(self.matrix, rows, chunk)[:, self.columns]
        values = np.where(self.present, values, np.nan)
        for position, codes in self._new_special_values.items():
            values[np.isin(values[:, position], codes), position] = np.nan
        return values

    @cached_property
    def _new_special_values(self) -> dict[int, list[float]]:
        """By input. The model has no state for them, and they are no quantities."""
        every = table.listed(self.matrix.var, table.SPECIAL_VALUES)
        new = {
            int(position): list(set(every[self.columns[position]] or ()) - set(self.fitted[position].special))
            for position in np.flatnonzero(self.present)
        }
        return {position: codes for position, codes in new.items() if codes}

    def _check_blank_rows(self) -> None:
        if self.is_as_is or len(self.matrix.var) < _LEAST_COLUMNS or all(map(has_learnt_blanks, self.fitted)):
            return
        for rows, chunk in self.matrix.chunks():
            is_blank = np.isnan(table.checked(self.matrix, rows, chunk)).all(axis=1)
            if is_blank.any():
                names = listing(self.matrix.obs_names[rows[is_blank]], most=3)
                raise ValueError(
                    f"Every value is blank in some rows: {names}. Nothing can be predicted for them, so fill "
                    "them in or remove them."
                )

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

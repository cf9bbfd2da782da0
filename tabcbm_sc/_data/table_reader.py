"""Read a table the way a model's training rows were read."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.features import DenseOrSparse
from .._core.log import announce
from .._core.rows import scattered
from . import table
from .reader import Reader
from .table_faults import find_fault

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

    def faults(self, names: np.ndarray, listed: np.ndarray) -> dict[int, str]:
        """Say what is wrong with a query's inputs. For each input: its name, and whether a list has it."""
        self._check_kinds_of_column()
        faults = self._faults(names, np.flatnonzero(listed))
        for position in np.flatnonzero(listed):
            known = self.fitted[position].categories or ()
            new = sorted(set(self.categories[position] or ()).difference(known))
            if new and position not in faults:
                announce(
                    f"In column {names[position]!r}, these count as missing, since few or no training rows "
                    f"had them: {listing(new, most=5)}."
                )
        return faults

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

    def _faults(self, names: np.ndarray, inputs: np.ndarray) -> dict[int, str]:
        rows = scattered(np.arange(len(self.matrix.obs_names)), _CHECKED_ROWS)
        values = np.concatenate([self._values(*chunk) for chunk in self.matrix.chunks(rows)])
        others = np.delete(self.matrix.names, self.columns[self.present]).tolist()
        faults = {}
        for position in inputs:
            name = names[position]
            fault = find_fault(self.fitted[position], values[:, position], self.categories[position])
            if fault or not self.present[position]:
                alike = get_close_matches(name, others)
                hint = f", or rename {listing(alike)} if that holds its values" if alike else ""
                faults[int(position)] = f"{fault if self.present[position] else 'is absent. Add it'}{hint}"
        return faults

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

"""Describe each table value by its place among its column's training values.

A column has slots: its knots in order, then one for each category or special code, and a last one
for missing and unknown values. A place between two knots is fractional. The network holds a learnt
number for each slot.
"""

import json
import re
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .._core.codes import look_up
from .._core.dense import to_dense
from .._core.features import DenseOrSparse
from .identity import CATEGORIES as CATEGORIES
from .knots import choose_knots, shared_values
from .matrix import Matrix

# Columns of `var`, each a JSON list, so that they follow their feature through subsetting and files.
SPECIAL_VALUES = "table_special_values"
# A column of `var` that is true for dates.
DATES = "table_dates"
# A column of `var` that is true if the user vouches for the table's rows and values.
AS_IS = "table_as_is"
# That of spreadsheets, so that a date which one has saved as a number keeps its meaning.
DAY_ZERO = np.datetime64("1899-12-30", "us")
# Spaces, with the invisible ones that files and web pages leave.
_SURROUNDING_SPACE = re.compile(r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$")


def is_marked_table(var: pd.DataFrame) -> bool:
    return CATEGORIES in var


@dataclass(frozen=True)
class Column:
    knots: np.ndarray
    special: list[float]
    categories: list[str] | None  # None for a numeric column
    # The share of training rows that were not in the last slot. Earlier fits did not record it.
    known_share: float | None = None

    @property
    def n_slots(self) -> int:
        return len(self.knots) + len(self.special) + len(self.categories or ()) + 1

    @property
    def unknown_slot(self) -> int:
        return self.n_slots - 1

    def places(self, values: np.ndarray, categories: list[str] | None) -> np.ndarray:
        """Place a column's values; where they are codes, ``categories`` names them."""
        if self.categories is None:
            return self._places_of_numbers(values)
        return self._places_of_categories(values, categories)

    def _places_of_numbers(self, values: np.ndarray) -> np.ndarray:
        n_knots = len(self.knots)
        if n_knots:
            places = np.interp(values, self.knots, np.arange(n_knots))
        else:
            places = np.full(len(values), float(self.unknown_slot))
        for slot, code in enumerate(self.special, start=n_knots):
            places[values == code] = slot
        return np.where(np.isnan(values), self.unknown_slot, places)

    def _places_of_categories(self, values: np.ndarray, categories: list[str] | None) -> np.ndarray:
        if categories is None:  # a query that holds coded categories as plain numbers
            codes, numbers = pd.factorize(values)
            categories = [category_name(number) for number in numbers]
        else:
            codes = np.where(np.isnan(values), -1, values).astype(int)
        slots = look_up(pd.Index(self.categories).get_indexer(categories), codes)
        return np.where(slots < 0, self.unknown_slot, slots)


def category_name(value: object) -> str:
    """Spell a category, so that a code is the same as 3 and as 3.0, and a word in any Unicode form."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return normalize("NFC", _SURROUNDING_SPACE.sub("", str(value)))


def listed(var: pd.DataFrame, name: str) -> list[Any]:
    """Each feature's categories or special values, or ``None``."""
    return [json.loads(text) for text in var[name]] if name in var else [None] * len(var)


def checked(matrix: Matrix, rows: np.ndarray, chunk: DenseOrSparse) -> np.ndarray:
    """The chunk as a dense array. It may have missing values, but no infinite ones."""
    values = to_dense(chunk)
    infinite = np.isinf(values)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        problem = f"{values[row, column]}. Replace it, with NaN if it is unknown."
        raise matrix.refuse(rows, row, column, problem)
    return values


def fit_columns(
    matrix: Matrix, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray | None = None
) -> list[Column]:
    """``groups`` say whose the rows are, so that no one's own value is kept for its many rows."""
    parts = [checked(matrix, some, chunk)[:, columns] for some, chunk in matrix.chunks(rows)]
    values = np.concatenate(parts)
    var = matrix.var.iloc[columns]
    described = zip(values.T, listed(var, SPECIAL_VALUES), listed(var, CATEGORIES), strict=True)
    return [_fit_column(one.astype(float), special or [], names, groups) for one, special, names in described]


def _fit_column(
    values: np.ndarray, special: list[float], categories: list[str] | None, groups: np.ndarray | None
) -> Column:
    is_filled = ~np.isnan(values)
    is_ordinary = is_filled & ~np.isin(values, special)
    ordinary = values[is_ordinary]
    shared = shared_values(ordinary, None if groups is None else groups[is_ordinary])
    if categories is None:
        knots = choose_knots(ordinary, shared)
        return Column(knots, special, categories=None, known_share=float(is_filled.mean()))
    common = [categories[int(code)] for code in shared]
    return Column(
        np.empty(0), special=[], categories=common, known_share=float(np.isin(values, shared).mean())
    )


def place_rows(columns: list[Column], values: np.ndarray, categories: list[list[str] | None]) -> np.ndarray:
    """Turn rows × columns of values into places."""
    by_column = np.ascontiguousarray(values.T, dtype=float)
    described = zip(columns, by_column, categories, strict=True)
    places = [column.places(numbers, names) for column, numbers, names in described]
    return np.stack(places, axis=1, dtype=np.float32)

"""Describe each table value by its place among its column's training values.

A column has slots: its knots in order, then one for each category or special code, and a last one
for missing and unknown values. A place between two knots is fractional. The network holds a learnt
number for each slot.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from fast_array_utils.conv import to_dense
from scipy.special import ndtr

from .matrix import Matrix

# Columns of `var`, each a JSON list, so that they follow their feature through subsetting and files.
CATEGORIES, SPECIAL_VALUES = "table_categories", "table_special_values"
_KNOTS = 48


def is_marked_table(var: pd.DataFrame) -> bool:
    return CATEGORIES in var


@dataclass(frozen=True)
class Column:
    knots: np.ndarray
    special: list[float]
    categories: list[str] | None  # None for a numeric column

    @property
    def n_slots(self) -> int:
        return len(self.knots) + len(self.special) + len(self.categories or ()) + 1

    def places(self, values: np.ndarray, categories: list[str] | None) -> np.ndarray:
        """Place a column's values; where they are codes, ``categories`` names them."""
        unknown = self.n_slots - 1
        if self.categories is not None:
            if categories is None:  # a query that holds coded categories as plain numbers
                codes, found = pd.factorize(values)
                values, categories = np.where(codes < 0, np.nan, codes), [category_name(one) for one in found]
            slots = np.append(pd.Index(self.categories).get_indexer(categories), -1)
            places = slots[np.where(np.isnan(values), -1, values).astype(int)]
            return np.where(places < 0, unknown, places)
        if len(self.knots):
            places = np.interp(values, self.knots, np.arange(len(self.knots)))
        else:
            places = np.full(len(values), float(unknown))
        for slot, code in enumerate(self.special, len(self.knots)):
            places[values == code] = slot
        return np.where(np.isnan(values), unknown, places)


def category_name(value: Any) -> str:
    """Spell a category, so that a code is the same category as 3 and as 3.0."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def listed(var: pd.DataFrame, name: str) -> list[Any]:
    """Each feature's categories or special values, or ``None``."""
    return [json.loads(text) for text in var[name]] if name in var else [None] * len(var)


def checked(matrix: Matrix, rows: np.ndarray, chunk: Any) -> np.ndarray:
    values = to_dense(chunk)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise matrix.refuse(
            rows, row, column, f"{values[row, column]}. Replace it, with NaN if it is unknown."
        )
    return values


def fit_columns(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> list[Column]:
    values = np.concatenate([checked(matrix, *part)[:, columns] for part in matrix.chunks(rows)])
    var = matrix.var.iloc[columns]
    described = zip(values.T, listed(var, SPECIAL_VALUES), listed(var, CATEGORIES), strict=True)
    return [_fit_column(column.astype(float), special or [], names) for column, special, names in described]


def _fit_column(values: np.ndarray, special: list[float], categories: list[str] | None) -> Column:
    values = values[~np.isnan(values) & ~np.isin(values, special)]
    distinct = np.unique(values)
    if categories is not None:
        return Column(np.empty(0), [], [categories[int(code)] for code in distinct])
    if len(distinct) > 3 * _KNOTS:
        # Normal spacing resolves the tails; even spacing of the distinct values resolves what a spike hides.
        by_row = np.quantile(values, np.r_[0, ndtr(np.linspace(-3, 3, _KNOTS - 2)), 1], method="nearest")
        spare = _KNOTS - len(np.unique(by_row))
        distinct = np.union1d(by_row, np.quantile(distinct, np.linspace(0, 1, 2 * spare), method="nearest"))
    return Column(distinct, special, None)


def place_rows(columns: list[Column], values: np.ndarray, categories: list[Any]) -> np.ndarray:
    described = zip(columns, np.ascontiguousarray(values.T, dtype=float), categories, strict=True)
    return np.stack([column.places(one, names) for column, one, names in described], axis=1, dtype=np.float32)

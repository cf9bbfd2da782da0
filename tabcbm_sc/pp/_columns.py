"""Decide what one column of a table holds, and turn it into numbers."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from .._core.args import listing
from .._core.codes import look_up
from .._core.log import info
from .._data import spellings
from .._data.conventions import names_ids
from .._data.spellings import SpellingError
from .._data.table import DAY_ZERO, category_name
from ._dates import parse_dates

# Each category takes a weight and a name in the model.
_MOST_CATEGORIES = 10_000
# Up to this many values that occur once may be categories, in a short table to predict for.
_FEW = 50
# Millions of IDs are refused by this many first rows, which spares sorting them all.
_PROBE_ROWS = 50_000
# More values than this with one unit are measurements; a few, such as 6 h and 24 h, may be categories.
_FEW_WITH_UNIT = 12
# Free text may run to pages, so a message quotes only its start.
_MOST_QUOTED_LETTERS = 30

_WHOLE = re.compile(r"^(-?[0-9]+)\.0+$")
_SET_ASIDE = "To set it aside, name it in `index` or `obs_keys`."
_AS_CATEGORIES = "If these are categories, name the column in `categorical`."


class Encoded(NamedTuple):
    values: np.ndarray  # quantities or category codes, with NaN for missing
    categories: list[str] | None = None
    is_number: bool = False  # special values apply to numbers, not to dates or truth values
    is_date: bool = False


class _Text(NamedTuple):
    """A column as its sorted, trimmed spellings, and each row's position among them. A blank is -1."""

    name: object
    distinct: pd.Index
    codes: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "_Text":
        try:
            codes, values = pd.factorize(column)
        except TypeError as error:
            raise ValueError(
                f"Column {column.name!r} must hold one plain value in each row ({error}). Split or drop it."
            ) from error
        spelled = pd.Index([_spelling(value) or None for value in values.tolist()], dtype=object)
        merged, distinct = pd.factorize(spelled, sort=True)
        return cls(column.name, distinct, look_up(merged, codes))

    @property
    def stated(self) -> np.ndarray:
        """Marks the spellings that do not mean "missing"."""
        return ~self.distinct.isin(spellings.MISSING)

    def matching(self, pattern: str) -> np.ndarray:
        return np.asarray(self.distinct.str.fullmatch(pattern), bool)

    def is_mostly(self, marked: np.ndarray) -> bool:
        return bool(marked.any() and 2 * marked.sum() >= self.stated.sum())

    def refuse(self, marked: np.ndarray, kind: str, fix: str) -> None:
        """Raise an error for the first row with a marked spelling, if there is one."""
        if marked.any():
            row = look_up(marked, self.codes, missing=False).argmax()
            spelling = self.distinct[self.codes[row]]
            raise SpellingError(
                f"Column {self.name!r} holds {kind} as text, but row {row + 1} has {spelling!r}. "
                f"{fix} {_AS_CATEGORIES}"
            )


def encode_column(column: pd.Series, *, categorical: bool) -> Encoded:
    if categorical:
        return _categories(_Text.of(column))
    if column.dtype == object:
        column = _typed(column)
    if types.is_bool_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
        return Encoded(column.to_numpy(np.float32, na_value=np.nan))
    if column.dtype.kind in "iuf":
        return _numbers(column)
    if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.PeriodDtype):
        return Encoded(_days(column), is_date=column.dtype.kind != "m")
    if column.dtype.kind == "c":
        raise ValueError(f"Column {column.name!r} holds complex numbers. Split it into two columns.")
    return _encode_text(column)


def _encode_text(column: pd.Series) -> Encoded:
    probe = column.iloc[:_PROBE_ROWS]
    if len(probe) < len(column) and probe.astype(str).nunique() > _MOST_CATEGORIES:
        encode_column(probe, categorical=False)  # raises if these are IDs
    text = _Text.of(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        parsed = _blank(text) or _spelled_dates(text) or _spelled_numbers(text)
        if parsed is not None:
            return parsed
    n_filled = (text.codes >= 0).sum()
    if len(text.distinct) > max(_FEW, n_filled / 2):
        examples = listing(_start(spelling) for spelling in text.distinct[:2])
        raise ValueError(
            f"Column {column.name!r} looks like IDs or free text: it has {len(text.distinct)} different "
            f"values in {len(column)} rows, such as {examples}. {_SET_ASIDE} {_AS_CATEGORIES} "
            "If they name genes or measures, the table is transposed: make each of them a column."
        )
    return _categories(text)


def _spelling(value: object) -> str:
    # A file holds the code 3 as 3.0 whenever its column has a missing value.
    return _WHOLE.sub(r"\1", category_name(value))


def _start(text: str) -> str:
    return text if len(text) <= _MOST_QUOTED_LETTERS else text[:_MOST_QUOTED_LETTERS] + "…"


def _typed(column: pd.Series) -> pd.Series:
    """Give Python objects of one kind their dtype."""
    kind = types.infer_dtype(column, skipna=True)
    if kind == "boolean":
        return column.astype("boolean")
    if kind in {"date", "datetime", "datetime64"}:
        return pd.to_datetime(column, utc=True)
    if kind in {"timedelta", "timedelta64"}:
        return pd.to_timedelta(column)
    if kind in {"integer", "floating", "mixed-integer-float", "decimal"}:
        return pd.to_numeric(column)
    return column


def _numbers(column: pd.Series) -> Encoded:
    is_plain = isinstance(column.dtype, np.dtype)
    values = column.to_numpy() if is_plain else column.to_numpy(float, na_value=np.nan)
    if _looks_like_ids(column):
        raise ValueError(
            f"Column {column.name!r} looks like IDs: it is named so, and holds {column.nunique()} different "
            f"whole numbers. {_SET_ASIDE} If it is a quantity, rename it."
        )
    return Encoded(values, is_number=True)


def _looks_like_ids(numbers: pd.Series) -> bool:
    if not names_ids(numbers.name):
        return False
    has_fractions = (numbers % 1).any()
    return not has_fractions and numbers.nunique() > _FEW


def _days(column: pd.Series) -> np.ndarray:
    """A duration in days, or a date in UTC as the number of its day."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        since = column.to_numpy("datetime64[us]") - DAY_ZERO
    else:
        since = column.to_numpy("timedelta64[us]")
    return since / np.timedelta64(1, "D")


def _blank(text: _Text) -> Encoded | None:
    if len(text.distinct):
        return None
    return Encoded(np.full(len(text.codes), np.nan, np.float32), is_number=True)


def _spelled_dates(text: _Text) -> Encoded | None:
    """``None`` unless the text is mostly dates."""
    is_date = text.matching(spellings.DATE)
    if not text.is_mostly(is_date):
        return None
    dates = parse_dates(pd.Series(text.distinct.where(is_date, "")))
    text.refuse(
        text.stated & dates.isna().to_numpy(),
        "dates",
        "That is no date, lacks its century, or could be day or month first. Write dates as YYYY-MM-DD.",
    )
    return Encoded(look_up(_days(dates), text.codes, missing=np.nan), is_date=True)


def _spelled_numbers(text: _Text) -> Encoded | None:
    """``None`` unless the text is mostly numbers."""
    is_plain = text.matching(spellings.NUMBER)
    if not text.is_mostly(is_plain | _measurements(text) | text.matching(spellings.DRESSED_NUMBER)):
        return None
    text.refuse(
        text.stated & ~is_plain,
        "numbers",
        "Write plain numbers such as -1234.5, with no decimal comma, separator or unit, "
        "and leave missing values empty.",
    )
    text.refuse(text.matching(spellings.PADDED), "numbers", f"Leading zeros mark IDs or codes. {_SET_ASIDE}")
    info(f"Column {text.name!r} holds numbers as text: reading them as numbers.")
    numbers = np.where(is_plain, text.distinct, "nan").astype(float)
    values = look_up(numbers, text.codes, missing=np.nan)
    return _numbers(pd.Series(values, name=text.name))


def _measurements(text: _Text) -> np.ndarray:
    """Marks the numbers with a unit, if there are too many for each unit to be categories."""
    has_unit = text.matching(spellings.WITH_UNIT)
    n_units = text.distinct[has_unit].str.lstrip(spellings.DIGITS).nunique()
    are_many = has_unit.sum() > _FEW_WITH_UNIT * n_units
    return has_unit & are_many


def _categories(text: _Text) -> Encoded:
    if len(text.distinct) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {text.name!r} has {len(text.distinct)} categories, and the limit is {_MOST_CATEGORIES}. "
            f"Merge the rare ones. Or are these IDs or free text? {_SET_ASIDE}"
        )
    values = text.codes.astype(np.float32)
    values[text.codes < 0] = np.nan
    return Encoded(values, text.distinct.tolist())

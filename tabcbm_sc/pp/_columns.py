"""Decide what one column of a table holds, and turn it into numbers."""

import re
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api import types

from .._core.args import listing
from .._core.codes import look_up
from .._core.log import announce, info
from .._data.table import category_name

MAX_LEVELS = 10_000
# Up to this many values that occur once may be categories, in a short table to predict for.
_FEW = 50
_PROBE_ROWS = 50_000
# More values than this with one unit are measurements; a few, such as 6 h and 24 h, may be categories.
_FEW_WITH_UNIT = 12
# How programs write a missing number.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")

# That of spreadsheets, so that a date which one has saved as a number keeps its meaning.
_DAY_ZERO = np.datetime64("1899-12-30", "us")

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|mrn)$|^id[\W_])|[a-z](Id|ID)$|^(Unnamed: \d+|index|)$")
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf)"
PADDED = r"0[0-9]+"
_WHOLE = re.compile(r"^(-?[0-9]+)\.0+$")
# Decimal commas, grouped digits, currencies, percentages, bounds and accountants' minus signs.
_DRESSED_NUMBER = (
    r"""(?:[-+−–(<>≤≥~='"$€£¥₹\s]|USD|EUR|GBP|CHF)*[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?"""
    r"""(?:[-)%$€£¥₹"\s]|USD|EUR|GBP|CHF)*"""
)
_DIGITS = "+-0123456789., "
_WITH_UNIT = r"[+-]?[0-9][0-9.,]*\s?[^0-9]{1,12}"
_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    rf"(?:\w+, )?(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}}\w*,? \d{{4}})(?:[T ,].*)?"
)
_SET_ASIDE = "To set it aside, name it in `index` or `obs_keys`."
_AS_CATEGORIES = "If these are categories, name the column in `categorical`."


class SpellingError(ValueError):
    """Numbers or dates are written in a way that would need a guess."""


class Feature(NamedTuple):
    values: np.ndarray  # quantities or category codes, with NaN for missing
    categories: list[str] | None = None
    is_number: bool = False  # special values apply to numbers, not to dates or truth values


def read_feature(column: pd.Series, *, categorical: bool) -> Feature:
    if categorical:
        return _categories(column, *distinct_text(column))
    if column.dtype == object:
        column = _typed(column)
    if types.is_bool_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
        return Feature(column.to_numpy(np.float32, na_value=np.nan))
    if column.dtype.kind in "iuf":
        return _numbers(column)
    if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.PeriodDtype):
        return Feature(_days(column))
    if column.dtype.kind == "c":
        raise ValueError(f"Column {column.name!r} holds complex numbers. Split it into two columns.")
    if len(column) > _PROBE_ROWS and column.iloc[:_PROBE_ROWS].astype(str).nunique() > MAX_LEVELS:
        read_feature(column.iloc[:_PROBE_ROWS], categorical=False)  # refuse millions of IDs by the first ones
    codes, texts = distinct_text(column)
    if not isinstance(column.dtype, pd.CategoricalDtype) and (found := _parsed(column, codes, texts)):
        return found
    if len(texts) > max(_FEW, (codes >= 0).sum() / 2):
        raise ValueError(
            f"Column {column.name!r} looks like IDs or free text: it has {len(texts)} different values in "
            f"{len(column)} rows, such as {_examples(texts)}. {_SET_ASIDE} {_AS_CATEGORIES}"
        )
    return _categories(column, codes, texts)


def distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """The sorted, trimmed spellings in a column, and each row's position among them. A blank is -1."""
    try:
        codes, found = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"Column {column.name!r} must hold one plain value in each row ({error}). Split or drop it."
        ) from error
    # A file holds the code 3 as 3.0 whenever its column has a missing value.
    spelled = (_WHOLE.sub(r"\1", category_name(one).strip()) for one in found.tolist())
    names = pd.Index([normalize("NFC", text) or None for text in spelled], dtype=object)
    merged, texts = pd.factorize(names, sort=True)
    return look_up(merged, codes), texts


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


def _numbers(column: pd.Series) -> Feature:
    is_plain = isinstance(column.dtype, np.dtype)
    values = column.to_numpy() if is_plain else column.to_numpy(float, na_value=np.nan)
    if _ID_NAME.search(str(column.name)) and not (column % 1).any() and column.nunique() > _FEW:
        raise ValueError(
            f"Column {column.name!r} looks like IDs: it is named so, and holds {column.nunique()} different "
            f"whole numbers. {_SET_ASIDE} If it is a quantity, rename it."
        )
    if column.dtype.kind in "iu" and len(values) > _FEW and (np.diff(values) == 1).all():
        announce(f"Column {column.name!r} counts the rows. If it is an ID, name it in `index`.")
    return Feature(values, is_number=True)


def _days(column: pd.Series) -> np.ndarray:
    """A duration in days, or a date in UTC as the number of its day."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        since = column.to_numpy("datetime64[us]") - _DAY_ZERO
    else:
        since = column.to_numpy("timedelta64[us]")
    return since / np.timedelta64(1, "D")


def _parsed(column: pd.Series, codes: np.ndarray, texts: pd.Index) -> Feature | None:
    """Read text as the numbers or dates that it spells. Return ``None`` if it is mostly words."""
    stated = ~texts.isin(MISSING)
    if not len(texts):
        return Feature(np.full(len(codes), np.nan, np.float32), is_number=True)

    def matching(pattern: str) -> np.ndarray:
        return np.asarray(texts.str.fullmatch(pattern), bool)

    def mostly(matches: np.ndarray) -> bool:
        return bool(matches.any() and 2 * matches.sum() >= stated.sum())

    def refuse(odd: np.ndarray, kind: str, fix: str) -> None:
        if odd.any():
            row = look_up(odd, codes, missing=False).argmax()
            raise SpellingError(
                f"Column {column.name!r} holds {kind} as text, but row {row + 1} has {texts[codes[row]]!r}. "
                f"{fix} {_AS_CATEGORIES}"
            )

    plain, iso = matching(NUMBER), matching(_ISO_DATE)
    if mostly(iso | matching(_OTHER_DATE)):
        dates = pd.to_datetime(pd.Series(texts.where(iso)), format="ISO8601", errors="coerce", utc=True)
        refuse(stated & dates.isna().to_numpy(), "dates", "Write every date as YYYY-MM-DD.")
        return Feature(look_up(_days(dates), codes, missing=np.nan))
    measured = matching(_WITH_UNIT)
    measured = measured & (measured.sum() > _FEW_WITH_UNIT * texts[measured].str.lstrip(_DIGITS).nunique())
    if not mostly(plain | measured | matching(_DRESSED_NUMBER)):
        return None
    refuse(
        stated & ~plain,
        "numbers",
        "Write plain numbers such as -1234.5, with no decimal comma, separator or unit, "
        "and leave missing values empty.",
    )
    refuse(matching(PADDED), "numbers", f"Leading zeros mark IDs or codes. {_SET_ASIDE}")
    info(f"Column {column.name!r} holds numbers as text: reading them as numbers.")
    values = look_up(np.where(plain, texts, "nan").astype(float), codes, missing=np.nan)
    return _numbers(pd.Series(values, name=column.name))


def _categories(column: pd.Series, codes: np.ndarray, texts: pd.Index) -> Feature:
    if len(texts) > MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {len(texts)} categories, and the limit is {MAX_LEVELS}. Merge the "
            f"rare ones. Or are these IDs or free text? {_SET_ASIDE}"
        )
    return Feature(np.where(codes < 0, np.float32("nan"), codes.astype(np.float32)), texts.tolist())


def _examples(texts: Any) -> str:
    return listing(text if len(text) <= 30 else text[:30] + "…" for text in texts[:2])

"""Read dates that are written as text, in any spelling that needs no guess."""

import pandas as pd

from .._data import spellings

_MONTHS = 12
# As in 31/01/2024 and 01/31/2024.
_YEAR_LAST = r"^(?:\w+,? )?(\d{1,2})[-/.](\d{1,2})[-/.]"


def parse_dates(text: pd.Series) -> pd.Series:
    """Dates in UTC, and NaT for whatever is no date or could be two."""
    # With two digits, neither the century nor the place of the year is known.
    has_year = text.str.replace(spellings.TIME, "", regex=True).str.contains(r"\d{4}")
    fields = text.str.extract(_YEAR_LAST).astype(float)
    first = fields[0]
    second = fields[1]
    # One date that can be read in only one way settles the order for all.
    is_day_first = (first > _MONTHS).any()
    is_month_first = (second > _MONTHS).any()
    if is_day_first and not is_month_first:
        text = text.str.replace(_YEAR_LAST, r"\2/\1/", regex=True)
    is_ambiguous = first.notna() & (first != second) & (is_day_first == is_month_first)
    return pd.to_datetime(text.where(has_year & ~is_ambiguous), format="mixed", errors="coerce", utc=True)

"""How numbers, dates and missing values are written as text."""

# How software writes a missing number.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf)"
# Leading zeros mark IDs or codes.
PADDED = r"0[0-9]+"
# Decimal commas, grouped digits, currencies, percentages, bounds and accountants' minus signs.
DRESSED_NUMBER = (
    r"""(?:[-+−–(<>≤≥~='"$€£¥₹\s]|USD|EUR|GBP|CHF)*[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?"""
    r"""(?:[-)%$€£¥₹"\s]|USD|EUR|GBP|CHF)*"""
)
WITH_UNIT = r"[+-]?[0-9][0-9.,]*\s?[^0-9]{1,12}"
# What comes before the unit.
DIGITS = "+-0123456789., "

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_IN_DIGITS = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"  # 31/01/2024
_DAY_FIRST = rf"\d{{1,2}}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/ ,]*\d{{2,4}}"  # 31 Jan 2024, 31JAN2024
_MONTH_FIRST = rf"{_MONTH}[-/ ]\d{{1,2}}\w*[-/ ,]+\d{{4}}"  # January 31st, 2024
_YEAR_FIRST = rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}}"  # 2024-Jan-31
# A weekday may come before it, and a time after it.
DATE = rf"(?:\w+, )?(?:{_IN_DIGITS}|{_DAY_FIRST}|{_MONTH_FIRST}|{_YEAR_FIRST})(?:[T ,].*)?"
TIME = r"\d{1,2}:\d{2}.*"


class SpellingError(ValueError):
    """Numbers or dates are written in a way that would need a guess."""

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

ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_IN_DIGITS = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"  # 31/01/2024
_DAY_FIRST = rf"\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}"  # 31 Jan 2024
_MONTH_FIRST = rf"{_MONTH} \d{{1,2}}\w*,? \d{{4}}"  # January 31st, 2024
# A weekday may come before it, and a time after it.
OTHER_DATE = rf"(?:\w+, )?(?:{_IN_DIGITS}|{_DAY_FIRST}|{_MONTH_FIRST})(?:[T ,].*)?"


class SpellingError(ValueError):
    """Numbers or dates are written in a way that would need a guess."""

"""Give columns of text their types."""

from argparse import Namespace
from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.spellings import MISSING, NUMBER, PADDED

# Made once, since making it for each of 20,000 columns takes seconds.
_NO_TEXT = pa.scalar(None, pa.string())


def typed(
    fields: pa.Table, args: Namespace, *, verbatim: Collection[str], categorical: Collection[str]
) -> pd.DataFrame:
    """Give columns of numbers and of truth values their type. ``categorical`` ones are only trimmed."""
    missing = missing_spellings(args)
    columns = {}
    for name, column in zip(fields.column_names, fields.columns, strict=True):
        if name not in verbatim:
            column = trimmed(column, missing)
            if name not in categorical:
                column = _values(name, column, args.decimal or ".")
        columns[name] = column.to_numpy()
    return pd.DataFrame(columns, copy=False)


def missing_spellings(args: Namespace) -> pa.Array:
    return pa.array(["", *MISSING, *args.missing])


def trimmed(text: pa.ChunkedArray, missing: pa.Array) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, missing), _NO_TEXT, text)


def matches(text: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def as_numbers(name: str, text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray | None:
    """``None`` unless all of the text is plain numbers."""
    spellings = text.unique().drop_null()
    with_points = pc.replace_substring(spellings, decimal, ".")
    if matches(with_points, NUMBER).false_count or matches(spellings, PADDED).true_count:
        return None
    if decimal != ".":
        _refuse_points(name, spellings)
        text = pc.replace_substring(text, decimal, ".")
    return pc.cast(text, pa.float64())


def _values(name: str, text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    numbers = as_numbers(name, text, decimal)
    if numbers is not None:
        return numbers
    if matches(text.unique(), "(?i:true|false)").false_count == 0:
        return pc.equal(pc.utf8_lower(text), "true")
    return pc.utf8_normalize(text, "NFC")  # an accent has two encodings that look the same


def _refuse_points(name: str, spellings: pa.Array) -> None:
    dotted = spellings.filter(pc.match_substring(spellings, "."))
    if len(dotted):
        raise ValueError(
            f"Column {name!r} has {dotted[0].as_py()!r}, but with --decimal ',' numbers cannot hold a "
            "point. Save the table with one decimal mark and without thousands separators."
        )

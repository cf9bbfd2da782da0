"""Read and write delimited text. Nothing about a file is guessed: options say what is unusual."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._core.spreadsheets import escape_formula
from ..pp._spellings import MISSING, NUMBER, PADDED

LAYOUT_HINT = (
    "If the file has another separator, title lines above its header, or an encoding other than UTF-8, "
    "say so: --sep ';' (with --decimal ','), --skip-rows N, --encoding cp1252 or utf-16."
)
# A line must fit in a block, and one of 60,000 genes is long.
_BLOCK_BYTES = 2**24
# pyarrow's errors quote the whole line.
_MOST_ERROR_LETTERS = 160


def read_text(args: Namespace, separator: str) -> pa.Table:
    """Every field as it is written, without blank rows and blank unnamed columns."""
    table = _without_blanks(_read_lines(args, separator))
    if len(table) < 2:
        raise ValueError(f"{args.input} has no rows below a header.")
    names = [column[0].as_py().strip() for column in table.columns]
    if "" in names[1:]:  # the first column of a table from R or pandas has none
        raise ValueError(f"{args.input}: column {names.index('', 1) + 1} has no name. {LAYOUT_HINT}")
    return table.slice(1).rename_columns(names)


def _read_lines(args: Namespace, separator: str) -> pa.Table:
    """The header is the first row."""
    try:
        reading = csv.ReadOptions(
            autogenerate_column_names=True,
            skip_rows=args.skip_rows or 0,
            encoding=args.encoding or "utf-8",
            use_threads=False,  # only then do errors give the row
            block_size=_BLOCK_BYTES,
        )
        parsing = csv.ParseOptions(
            delimiter=args.sep or separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        return csv.read_csv(args.input, reading, parsing, csv.ConvertOptions(default_column_type=pa.string()))
    except (ValueError, LookupError, OSError, OverflowError) as error:
        reason = str(error)[:_MOST_ERROR_LETTERS].rstrip(".")
        raise ValueError(f"Cannot read {args.input}: {reason}. {LAYOUT_HINT}") from error


def _without_blanks(table: pa.Table) -> pa.Table:
    trimmed = (pc.utf8_trim_whitespace(column) for column in table.columns)
    is_filled = np.array([pc.not_equal(column, "").to_numpy() for column in trimmed])  # columns × rows
    filled_columns = np.flatnonzero(is_filled.any(axis=1))
    return table.filter(is_filled.any(axis=0)).select(filled_columns.tolist())


def typed(
    table: pa.Table, args: Namespace, *, verbatim: Collection[str], categorical: Collection[str]
) -> pd.DataFrame:
    """Give columns of numbers and of truth values their type. ``categorical`` ones are only trimmed."""
    missing = pa.array(["", *MISSING, *args.missing])
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in verbatim:
            column = pc.utf8_trim_whitespace(column)
            column = pc.if_else(pc.is_in(column, missing), None, column)
            if name not in categorical:
                column = _values(name, column, args.decimal or ".")
        columns[name] = column.to_numpy()
    return pd.DataFrame(columns, copy=False)


def _values(name: str, text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    spellings = text.unique().drop_null()
    with_points = pc.replace_substring(spellings, decimal, ".")
    all_numbers = _matches(with_points, NUMBER).false_count == 0
    any_padded = _matches(spellings, PADDED).true_count > 0
    if all_numbers and not any_padded:
        if decimal != ".":
            _refuse_points(name, spellings)
        return pc.cast(pc.replace_substring(text, decimal, "."), pa.float64())
    if _matches(spellings, "(?i:true|false)").false_count == 0:
        return pc.equal(pc.utf8_lower(text), "true")
    return pc.utf8_normalize(text, "NFC")  # an accent has two encodings that look the same


def _refuse_points(name: str, spellings: pa.Array) -> None:
    dotted = spellings.filter(pc.match_substring(spellings, "."))
    if len(dotted):
        raise ValueError(
            f"Column {name!r} has {dotted[0].as_py()!r}, but with --decimal ',' numbers cannot hold a "
            "point. Save the table without thousands separators."
        )


def _matches(text: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    columns = [
        pa.array(column, from_pandas=True) if pd.api.types.is_numeric_dtype(column) else _as_text(column)
        for _, column in table.items()
    ]
    header = _as_text(table.columns).to_pylist()
    csv.write_csv(pa.table(columns, names=header), path)


def _as_text(values: pd.Series | pd.Index) -> pa.Array:
    codes, distinct = pd.factorize(values)
    text = pa.array([escape_formula(str(value)) for value in distinct.tolist()], pa.string())
    return text.take(pa.array(codes, mask=codes < 0))

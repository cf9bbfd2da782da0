"""Read and write delimited text. Nothing about a file is guessed: options say what is unusual."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..pp._columns import MISSING, NUMBER, PADDED

LAYOUT = (
    "If the file has another separator, title lines above its header, or an encoding other than UTF-8, "
    "say so: --sep ';' (with --decimal ','), --skip-rows N, --encoding cp1252 or utf-16."
)
_FORMULA = r"(?s)(?:[\t\r\n]|\s*[=+\-@＝＋－＠]).*"


def read_text(args: Namespace, separator: str) -> pa.Table:
    """Every cell as it is written, without blank rows and blank unnamed columns."""
    try:
        table = csv.read_csv(
            args.input,
            csv.ReadOptions(
                autogenerate_column_names=True,
                skip_rows=args.skip_rows or 0,
                encoding=args.encoding or "utf-8",
                use_threads=False,  # only then do errors give the row
                block_size=2**24,  # a line must fit in a block, and one of 60,000 genes is long
            ),
            csv.ParseOptions(
                delimiter=args.sep or separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            csv.ConvertOptions(default_column_type=pa.string()),
        )
    except (ValueError, LookupError, OSError, OverflowError) as error:
        raise ValueError(f"Cannot read {args.input}: {str(error)[:160].rstrip('.')}. {LAYOUT}") from error
    filled = np.array([pc.not_equal(pc.utf8_trim_whitespace(one), "").to_numpy() for one in table.columns])
    table = table.filter(filled.any(axis=0)).select(np.flatnonzero(filled.any(axis=1)).tolist())
    if len(table) < 2:
        raise ValueError(f"{args.input} has no rows below a header.")
    names = [column[0].as_py().strip() for column in table.columns]
    if "" in names[1:]:  # the first column of a table from R or pandas has none
        raise ValueError(f"{args.input}: column {names.index('', 1) + 1} has no name. {LAYOUT}")
    return table.slice(1).rename_columns(names)


def typed(
    table: pa.Table, args: Namespace, *, verbatim: Collection[str], words: Collection[str]
) -> pd.DataFrame:
    """Give columns of numbers and of truth values their type, except ``verbatim`` ones and ``words``."""
    missing, columns = pa.array(["", *MISSING, *args.missing]), []
    for name, text in zip(table.column_names, table.columns, strict=True):
        if name not in verbatim:
            text = pc.utf8_trim_whitespace(text)
            text = pc.if_else(pc.is_in(text, missing), None, text)
            text = text if name in words else _values(name, text, args.decimal or ".")
        columns.append(text.to_numpy())
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(table.column_names, axis=1)


def _values(name: str, text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    spellings = text.unique().drop_null()
    numbers = pc.replace_substring(spellings, decimal, ".")
    if _matches(numbers, NUMBER).false_count == _matches(spellings, PADDED).true_count == 0:
        if decimal != "." and len(dotted := spellings.filter(pc.match_substring(spellings, "."))):
            raise ValueError(
                f"Column {name!r} has {dotted[0].as_py()!r}, but with --decimal ',' numbers cannot hold a "
                "point. Save the table without thousands separators."
            )
        return pc.cast(pc.replace_substring(text, decimal, "."), pa.float64())
    if _matches(spellings, "(?i:true|false)").false_count == 0:
        return pc.equal(pc.utf8_lower(text), "true")
    return pc.utf8_normalize(text, "NFC")  # an accent has two encodings that look the same


def _matches(text: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    columns = [
        pa.array(column, from_pandas=True) if pd.api.types.is_numeric_dtype(column) else _as_text(column)
        for _, column in table.items()
    ]
    csv.write_csv(pa.table(columns, names=_as_text(table.columns).to_pylist()), path)


def _as_text(values: pd.Series | pd.Index) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    codes, found = pd.factorize(values)
    text = pa.array([str(one) for one in found], pa.string())
    runs = pc.and_not(_matches(text, _FORMULA), _matches(text, NUMBER))
    text = pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    return text.take(pa.array(codes, mask=codes < 0))

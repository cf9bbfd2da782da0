"""Read and write delimited text. Every line must fit the header: none is skipped unasked."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .._core.spreadsheets import escape_formula
from ._paths import input_kind, open_bytes
from ._source import Source

# By the kind of file. The first is that of a file whose lines show none.
_SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".txt": "\t,;| "}
_BYTE_ORDER_MARK = "\ufeff"
# Excel's way to name the separator, on a line above the header.
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')
# The sniffer wants nine lines in ten to agree, and R's header does not agree with its rows.
_SNIFFED_LINES = 40
# A line must fit in a block, and one of 60,000 genes is long.
_BLOCK_BYTES = 2**24
# pyarrow's errors quote the whole line.
_MOST_ERROR_LETTERS = 160
# Under a shorter header, one comma too many in every row is likelier a decimal comma than a row name.
_WIDE = 100


class _Layout(NamedTuple):
    separator: str
    n_above: int  # lines above the header
    header: list[str]
    has_row_names: bool  # which R's `write.table` writes without a field in the header
    quotes_text: bool  # as R does, which leaves a missing value as a bare NA


def read_csv(source: Source) -> pa.Table:
    """Every field as text. The header is the first row."""
    try:
        layout = _layout(source)
        table = _read_rows(source, layout)
        if any(map(_has_line_break, table.columns)):
            _check_quotes(source, layout)
    except (ValueError, LookupError, OSError, EOFError, OverflowError, csv.Error) as error:
        reason = str(error)[:_MOST_ERROR_LETTERS].rstrip(".")
        if isinstance(error, UnicodeError):
            reason = f"its text is not {source.encoding or 'UTF-8'}"
        raise ValueError(f"Cannot read {source.path}: {reason}. {source.hint}") from error
    return _below_short_header(table, layout, source) if layout.has_row_names else table


@contextmanager
def _opened_lines(source: Source) -> Iterator[Iterator[str]]:
    with TextIOWrapper(open_bytes(source.path), source.encoding or "utf-8") as file:
        yield (line.removeprefix(_BYTE_ORDER_MARK) for line in file)


def _layout(source: Source) -> _Layout:
    with _opened_lines(source) as file:
        numbered = islice(enumerate(file), source.skip_rows, None)
        lines = dict(islice(((n, line) for n, line in numbered if line.strip()), _SNIFFED_LINES))
    separator = source.sep
    if lines and (stated := _SEPARATOR_LINE.fullmatch(lines[min(lines)])):
        separator = separator or stated[1]
        del lines[min(lines)]
    if not lines:
        raise ValueError("Empty CSV file")
    if source.may_have_one_name:
        separator = separator or _below_one_name(list(lines.values()))
    separator = separator or _sniff(list(lines.values()), _SEPARATORS[input_kind(source.path)])

    records = csv.reader(lines.values(), delimiter=separator)
    header = next(records)
    first_row = next(records, [])
    has_row_names = (len(header) > 1 or source.may_have_one_name) and len(first_row) == len(header) + 1
    quoted_header = separator.join(f'"{name}"' for name in header)
    quotes_text = lines[min(lines)].strip() == quoted_header
    return _Layout(separator, min(lines), header, has_row_names, quotes_text)


def _below_one_name(lines: list[str]) -> str | None:
    """The separator of one column with row names, which R's header does not show."""
    for separator in _SEPARATORS[".txt"]:
        header, *rows = csv.reader(lines, delimiter=separator)
        if len(header) == 1 and {len(row) for row in rows} == {2}:
            return separator
        if len(header) > 1:
            break
    return None


def _sniff(lines: list[str], separators: str) -> str:
    """Only those of the header can be the separator. The sniffer would take one from a note below it."""
    possible = "".join(one for one in separators if one in lines[0]) or separators[0]
    try:
        return possible if len(possible) == 1 else csv.Sniffer().sniff("".join(lines), possible).delimiter
    except csv.Error:
        return possible[0]


def _read_rows(source: Source, layout: _Layout) -> pa.Table:
    reading = arrow_csv.ReadOptions(
        autogenerate_column_names=True,
        skip_rows=layout.n_above + layout.has_row_names,
        encoding=source.encoding or "utf-8",
        use_threads=False,  # only then do errors give the row
        block_size=_BLOCK_BYTES,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
    )
    converting = arrow_csv.ConvertOptions(
        default_column_type=pa.string(),
        null_values=["NA"],
        strings_can_be_null=layout.quotes_text,
        quoted_strings_can_be_null=False,
    )
    with open_bytes(source.path) as file:
        table = arrow_csv.read_csv(file, reading, parsing, converting)
    return pa.table([column.fill_null("") for column in table.columns], names=table.column_names)


def _has_line_break(column: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[-1].to_pybytes() for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _check_quotes(source: Source, layout: _Layout) -> None:
    """pyarrow lets a quote that is never closed swallow the rows below it."""
    with _opened_lines(source) as lines:
        records = csv.reader(islice(lines, layout.n_above, None), delimiter=layout.separator, strict=True)
        start = layout.n_above + 1
        try:
            for _ in records:
                start = layout.n_above + records.line_num + 1
        except csv.Error as error:
            raise ValueError(f"a quote in line {start} is not closed at the end of its field") from error


def _below_short_header(rows: pa.Table, layout: _Layout, source: Source) -> pa.Table:
    may_be_decimals = layout.separator == "," and len(layout.header) < _WIDE
    ends_blank = pc.all(pc.equal(rows.columns[-1], "")).as_py()
    if ends_blank or (may_be_decimals and not layout.quotes_text):
        raise ValueError(
            f"{source.path} has {len(layout.header)} names in its header and {rows.num_columns} fields in "
            f"its rows. If the first field is a row's name, start the header with {layout.separator!r}; if "
            f"the last is empty, end it so. Numbers with a decimal comma need quotes. {source.hint}"
        )
    header = pa.table([[name] for name in ("", *layout.header)], names=rows.column_names)
    return pa.concat_tables([header, rows])


def write_csv(table: pd.DataFrame, path: Path) -> None:
    columns = [
        pa.array(column, from_pandas=True) if pd.api.types.is_numeric_dtype(column) else _as_text(column)
        for _, column in table.items()
    ]
    header = _as_text(table.columns).to_pylist()
    with path.open("wb") as file:  # pyarrow cannot open every name that Python can
        arrow_csv.write_csv(pa.table(columns, names=header), file)


def _as_text(values: pd.Series | pd.Index) -> pa.Array:
    codes, distinct = pd.factorize(values)
    text = pa.array([escape_formula(str(value)) for value in distinct.tolist()], pa.string())
    return text.take(pa.array(codes, mask=codes < 0))

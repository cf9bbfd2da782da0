"""The fields of a table file as they are written, under the names of its header."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ._csv import read_csv
from ._paths import input_kind
from ._source import Source

# The name of a column without one, which is how R and pandas write row names.
ROW_NAMES = "row_name"


def read_fields(source: Source) -> pa.Table:
    """Text, without blank rows and blank unnamed columns."""
    kind = input_kind(source.path)
    if kind == ".parquet":
        table, _ = read_parquet(source)
        columns = [pa.array(column.astype("string").fillna(""), pa.string()) for _, column in table.items()]
        return pa.table(columns, names=[str(name) for name in table])
    if kind == ".xlsx":
        from ._workbook import read_sheet

        return _under_header(read_sheet(source), source)
    return _under_header(read_csv(source), source)


def read_parquet(source: Source) -> tuple[pd.DataFrame, list[str]]:
    """An index that does more than count becomes columns, whose names are returned too."""
    try:
        with source.path.open("rb") as file:
            table = pd.read_parquet(file)
    except (ValueError, OSError) as error:
        raise ValueError(f"Cannot read {source.path} as Parquet: {error}") from error
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        return table, []
    index_names = [name or ROW_NAMES for name in table.index.names]
    return table.reset_index(names=index_names), index_names


def _under_header(table: pa.Table, source: Source) -> pa.Table:
    table = _without_blank_rows(table)
    if len(table) < 2:
        raise ValueError(f"{source.path} has no rows below a header.")
    columns = [column for column in table.columns if column[0].as_py().strip() or not _blanks(column).all()]
    names = [column[0].as_py().strip() for column in columns]
    if "" in names[1:]:
        raise ValueError(f"{source.path}: column {names.index('', 1) + 1} has no name. {source.hint}")
    return pa.table(columns, names=[name or ROW_NAMES for name in names]).slice(1)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    is_blank = np.ones(len(table), bool)
    for column in table.columns:
        is_blank &= _blanks(column)
        if not is_blank.any():
            return table
    return table.filter(~is_blank)


def _blanks(column: pa.ChunkedArray) -> np.ndarray:
    return pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()

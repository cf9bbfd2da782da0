"""Read a table with a row for each record, and what --metadata adds to it."""

from argparse import Namespace
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from .._core.args import listing
from .._core.log import announce
from .._data.conventions import TRANSPOSE, are_genes
from .._data.labels import CONVENTIONAL
from ..pp._layout import check_orientation
from ._fields import ROW_NAMES, read_parquet
from ._gene_rows import is_numbers_by_name
from ._header import column_names, header_hint, named_columns, refuse_absent
from ._metadata import Metadata
from ._names import keep_names, label_columns, refuse_numbers_as_text
from ._source import Source
from ._values import as_numbers, missing_spellings, trimmed, typed

# A title, the date of an export and the like take no more rows than this.
_MOST_TITLE_ROWS = 10


class TableFile(NamedTuple):
    source: Source
    fields: pa.Table | None  # a Parquet file has types, and is not read as text
    metadata: Metadata | None
    groups: Collection[str]  # the columns of donors, batches and strata


def read_table(
    file: TableFile,
    args: Namespace,
    *,
    categorical: Collection[str],
    known_ids: Collection[str] = (),
    features: Collection[str] = (),
) -> pd.DataFrame:
    """Read the file, and add its row names to ``args.id``. Without ``--id``, also its ``known_ids``."""
    ids = [ROW_NAMES] if args.id else [ROW_NAMES, *known_ids]
    named = named_columns(args)
    wanted = {*features, *ids, *chain(*named.values())}
    if file.fields is None:
        table, index_names = read_parquet(file.source)
        table.columns = column_names(args.input, table.columns, wanted)
        _add_ids(args, list(table), [*ids, *index_names])
    else:
        _refuse_titles(file.fields, file.source, wanted)
        fields = file.fields.rename_columns(column_names(args.input, file.fields.column_names, wanted))
        _add_ids(args, fields.column_names, ids)
        # As text, a covariate such as age would be read as categories.
        verbatim = {*args.id, *(set(args.ignore) - set(named["covariates"]))}
        table = typed(fields, args, verbatim=verbatim, categorical=categorical)
        _refuse_units(table, fields, args, texts={*verbatim, *categorical})
        keep_names(table, fields, args, file.groups)
        refuse_numbers_as_text(table, args)

    if file.metadata is not None:
        table = _with_metadata(table, file.metadata, args, file.groups)
    elif args.command == "fit" and not args.no_label and file.fields is not None:
        _refuse_matrix_without_labels(file.fields, list(table), args)
    if args.command == "fit":
        _refuse_transposed(table, args)
    refuse_absent(named, table.columns, file.source)
    return table


def _add_ids(args: Namespace, header: list[str], ids: list[str]) -> None:
    args.id = list(dict.fromkeys([*args.id, *(name for name in ids if name in header)]))
    if args.metadata is not None and not args.id:
        args.id = header[:1]
        announce(f"Rows are named by {header[0]!r}. Pass --id for another column.")


def _refuse_titles(fields: pa.Table, source: Source, wanted: set[str]) -> None:
    """A title with as many fields as the header passes for it."""
    folded = {name.casefold() for name in wanted}
    if not folded.isdisjoint(map(str.casefold, set(fields.column_names) - {ROW_NAMES})):
        return
    found = {
        text
        for column in fields.slice(0, _MOST_TITLE_ROWS).columns
        for text in column.to_pylist()
        if text.strip().casefold() in folded
    }
    names = [text.strip() for text in fields.column(0).to_pylist()] if found else []
    if found and found <= set(names) and len(set(names)) > len(names) / 2 and is_numbers_by_name(fields):
        raise ValueError(
            f"{source.path} has {listing(sorted(found))} as a row, so each cell or record is a column. Move "
            "that row to a table with the name and the label of each cell, and pass it as --metadata FILE. "
            "Or transpose the table."
        )
    if found:
        raise ValueError(
            f"{source.path} has the name {listing(sorted(found))} in a row below its header, which starts "
            f"with {fields.column_names[0]!r}. Pass --skip-rows N for the title lines above the real header. "
            "If each record is a column, transpose the table."
        )


def _refuse_units(table: pd.DataFrame, fields: pa.Table, args: Namespace, texts: set[str]) -> None:
    """A first row that has no number, and words above numbers, is part of the header."""
    numeric = table.select_dtypes("number")
    if len(table) < 2 or numeric.iloc[0].notna().any():
        return
    for name in table.columns.difference([*texts, *numeric], sort=False):
        below = trimmed(fields[name][1:], missing_spellings(args))
        if below.null_count < len(below) and as_numbers(name, below, args.decimal or ".") is not None:
            raise ValueError(
                f"Column {name!r} has {table[name].iloc[0]!r} in row 1, above numbers. Delete a row of units "
                "or a second header. If the word means missing, pass it to --missing."
            )


def _refuse_transposed(table: pd.DataFrame, args: Namespace) -> None:
    labels = list(args.label or CONVENTIONAL)
    names = pd.Index(table.iloc[:, 0])
    if args.no_label and are_genes(names):
        raise ValueError(f"{args.input} has genes in rows ({listing(names[:3])}). {TRANSPOSE}")
    if not args.no_label and table.columns.intersection(labels).empty:
        check_orientation(table, labels)


def _refuse_matrix_without_labels(fields: pa.Table, header: list[str], args: Namespace) -> None:
    labels = set(args.label or CONVENTIONAL)
    if not labels.isdisjoint(header) or not is_numbers_by_name(fields):
        return
    rows = fields.column(0).to_pylist()
    if labels.isdisjoint(rows):
        lack = f"no column {listing(args.label)}" if args.label else "no column that --label names"
        or_without = "" if args.label else " To find programs without a label, pass --no-label."
        raise ValueError(
            f"{args.input} has {lack}, and only numbers beside the names of its rows, such as "
            f"{listing(rows[:2])}. If it is a matrix with genes in rows, or with its labels elsewhere, pass "
            "--metadata FILE: a table with the name and the label of each cell."
            f"{or_without} {header_hint(header, Source.of_input(args))}"
        )


def _with_metadata(
    table: pd.DataFrame, metadata: Metadata, args: Namespace, groups: Collection[str]
) -> pd.DataFrame:
    """Its columns annotate the rows, and are no features."""
    added = metadata.annotations(pd.Index(table[args.id[0]]), groups).set_axis(table.index)
    added = added.drop(columns=args.id, errors="ignore")
    if len(shared := added.columns.intersection(table.columns)):
        announce(f"Both files have {listing(shared)}: reading the values of {args.metadata}.")
    table = pd.concat([table.drop(columns=shared), added], axis=1)
    aside = added.columns.difference([*shared, *label_columns(args, table)], sort=False)
    args.ignore = [*args.ignore, *aside]
    return table

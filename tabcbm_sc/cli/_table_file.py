"""Read a table file, and find the columns that the options name."""

from argparse import Namespace
from collections.abc import Collection, Iterable
from itertools import chain

import pandas as pd

from .._core.args import listing
from .._core.log import warn
from ._csv import LAYOUT_HINT, read_text, typed
from ._paths import input_kind, refuse_options

TEXT_OPTIONS = ("missing", "sep", "decimal", "encoding", "skip_rows")
OBS_OPTIONS = ("known_concepts", "align_to", "group_key", "batch_key", "within", "covariates")
_COLUMN_OPTIONS = ("label", *OBS_OPTIONS, "id", "ignore", "categorical")
# The name of a column without one, which is how R and pandas write row names.
_ROW_NAMES = "row_name"
_TOTALS = ("total", "totals", "grand total", "sum")
# With the wrong separator, a whole header is one name.
_MOST_NAME_LETTERS = 60


def read_table(
    args: Namespace,
    *,
    categorical: Collection[str],
    known_ids: Collection[str] = (),
    features: Collection[str] = (),
) -> pd.DataFrame:
    """Read the file, and add its row names to ``args.id``. Without ``--id``, also its ``known_ids``."""
    kind = input_kind(args.input)
    ids = [_ROW_NAMES] if args.id else [_ROW_NAMES, *known_ids]
    named = _named_columns(args)
    wanted = {*features, *ids, *chain(*named.values())}
    if kind == ".parquet":
        table, index_names = _read_parquet(args)
        table.columns = _column_names(args, table.columns, wanted)
        ids += index_names
    else:
        text = read_text(args, "\t" if kind == ".tsv" else ",")
        text = text.rename_columns(_column_names(args, text.column_names, wanted))
        # As text, a covariate such as age would be read as categories.
        ignored = set(args.ignore) - set(named["covariates"])
        table = typed(text, args, verbatim={*args.id, *ignored, *ids}, categorical=categorical)

    for option, names in named.items():
        if absent := [name for name in names if name not in table]:
            raise ValueError(
                f"`{option}`: {args.input} has no column {listing(absent)}. {header_hint(table)}"
            )
    _warn_of_total_row(table)
    found_ids = [name for name in ids if name in table]
    args.id = list(dict.fromkeys([*args.id, *found_ids]))
    return table


def header_hint(table: pd.DataFrame) -> str:
    names = listing((name[:_MOST_NAME_LETTERS] for name in table), most=30)
    return f"Its header has {names}." if table.shape[1] > 1 else f"Its only column is {names}. {LAYOUT_HINT}"


def _named_columns(args: Namespace) -> dict[str, list[str]]:
    """By option. ``predict`` has only some of them."""
    named = {option: getattr(args, option, []) for option in _COLUMN_OPTIONS}
    if named["group_key"] in (["none"], ["auto"]):
        del named["group_key"]
    return named


def _read_parquet(args: Namespace) -> tuple[pd.DataFrame, list[str]]:
    """An index that does more than count becomes columns, whose names are returned too."""
    refuse_options(args, TEXT_OPTIONS, "only to .csv and .tsv files")
    try:
        table = pd.read_parquet(args.input)
    except (ValueError, OSError) as error:
        raise ValueError(f"Cannot read {args.input} as Parquet: {error}") from error
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        return table, []
    index_names = [name or _ROW_NAMES for name in table.index.names]
    return table.reset_index(names=index_names), index_names


def _column_names(args: Namespace, header: Iterable[object], wanted: set[str]) -> list[str]:
    """A name that differs from an absent wanted one only in case becomes that one."""
    written = pd.Index([str(name) or _ROW_NAMES for name in header])
    absent = {name.casefold(): name for name in sorted(wanted) if name not in written}
    names = pd.Index([name if name in wanted else absent.get(name.casefold(), name) for name in written])
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise ValueError(
            f"The header of {args.input} has {listing(repeated)} more than once. "
            "Give each column a name of its own."
        )
    return names.tolist()


def _warn_of_total_row(table: pd.DataFrame) -> None:
    if not len(table):
        return
    first_field = table.iat[-1, 0]
    if str(first_field).strip(" :").lower() in _TOTALS:
        warn(f"The last row, {first_field!r}, is read as data. If it is a sum, delete it.")

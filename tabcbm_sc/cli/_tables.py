"""From a table file to an AnnData, with the roles that the options give its columns."""

from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing
from .._core.log import announce, warn
from .._data.kinds import TRANSCRIPTOME
from .._data.labels import CONVENTIONAL, is_continuous
from .._data.preprocessing import TablePreprocessing
from .._data.table import CATEGORIES, listed
from .._model.model import Model
from ..pp import from_dataframe
from ..pp._columns import SpellingError
from ._csv import LAYOUT, read_text, typed
from ._paths import input_kind, refuse_options

TEXT_OPTIONS = ("missing", "sep", "decimal", "encoding", "skip_rows")
OBS_OPTIONS = ("known_concepts", "align_to", "group_key", "batch_key", "within")
# Where `params` keeps the names of the ID columns, so that `predict` need not be told again.
ID_COLUMNS = "id_columns"
# The name of a column without one, which is how R and pandas write row names.
_ROW_NAMES = "row_name"
_LEAST_GROUPS, _MANY_CLASSES = 20, 20


def table_to_fit(args: Namespace) -> AnnData:
    table = _read(args, words=args.categorical)
    if not args.label:
        args.label = [name for name in CONVENTIONAL if name in table][:1]
        if not args.label:
            raise ValueError(f"Name the column to explain with --label. {_header(table)}")
        announce(f"Explaining column {args.label[0]!r}. Pass --label for another.")
    if both := set(args.label) & {*args.id, *args.ignore}:
        raise ValueError(f"{listing(both)} cannot be the label and be set aside by --id or --ignore too.")
    roles = {name for option in ("label", *OBS_OPTIONS) for name in getattr(args, option)}
    aside = [name for name in table if name in roles]
    special = _special_values(args, table)
    if len(args.label) == 1 and table[args.label[0]].dtype.kind in "iuf":
        table[args.label[0]] = _numeric_label(table[args.label[0]], special, args.regression)
    adata = _annotated(table, args, aside, args.categorical, special)
    _warn_of_near_twins(adata, args.label)
    if (
        args.id
        and not args.group_key
        and _LEAST_GROUPS <= adata.obs[args.id[0]].nunique() <= 0.9 * adata.n_obs
    ):
        args.group_key = args.id[:1]
        announce(f"{args.id[0]!r} repeats, so all rows of an ID are held out together. See --group-key.")
    is_numeric = not args.special_values and not any(listed(adata.var, CATEGORIES))
    if adata.n_vars >= TRANSCRIPTOME and is_numeric and not np.isnan(adata.X).any():
        adata.var = adata.var[[]]  # no longer marked as a table, so the fit decides by the values
    return adata


def table_to_score(args: Namespace, model: Model, uns: Mapping[str, Any]) -> AnnData:
    """Columns that the model does not know are carried along, whatever they hold."""
    features = model.features
    inputs = features.names[model.inputs]
    fitted = {}
    if isinstance(model.preprocessing, TablePreprocessing):
        fitted = dict(zip(inputs, model.preprocessing.columns, strict=True))
    coded = [name for name, column in fitted.items() if column.categories is not None]
    ids = np.ravel(uns["params"].get(ID_COLUMNS, [])).astype(str).tolist()
    # In a gene's name, unlike a column's, letter case tells the species.
    table = _read(args, words=coded, ids=ids, features=list(features.names) if fitted else ())
    known = {*features.names, *features.symbols}
    if known.isdisjoint(table):
        raise ValueError(
            f"{args.input} has none of the model's columns, such as {inputs[0]!r}. {_header(table)}"
        )
    if not fitted:  # a cell's total counts every gene
        known |= set(table.select_dtypes("number"))
    for name, codes in _special_values(args, table).items():
        if name in fitted and name not in coded:  # the model has no state for other codes
            table[name] = table[name].mask(table[name].isin(set(codes) - set(fitted[name].special)))
    roles = [
        name
        for option in ("batch_key", "within")
        for name in getattr(args, option) or getattr(model.params, option)
    ]
    aside = [name for name in table if name not in known or name in roles]
    adata = _annotated(table, args, aside, [name for name in coded if name in table], None)
    for name, found in zip(adata.var_names, listed(adata.var, CATEGORIES), strict=True):
        if name in coded and (new := sorted(set(found) - set(fitted[name].categories or ()))):
            warn(f"Column {name!r} has categories that the model does not know: {listing(new, most=5)}.")
    return adata


def _read(
    args: Namespace, *, words: Collection[str], ids: Collection[str] = (), features: Collection[str] = ()
) -> pd.DataFrame:
    """Read the file, and add its row names, and those of ``ids`` that it has, to ``--id``."""
    kind, ids = input_kind(args.input), [_ROW_NAMES, *(() if args.id else ids)]
    named = {
        option: getattr(args, option, []) for option in ("label", *OBS_OPTIONS, "id", "ignore", "categorical")
    }
    if named["group_key"] in (["none"], ["auto"]):
        del named["group_key"]
    wanted = {*features, *ids, *chain(*named.values())}
    if kind == ".parquet":
        refuse_options(args, TEXT_OPTIONS, "only to .csv and .tsv files")
        try:
            table = pd.read_parquet(args.input)
        except (ValueError, OSError) as error:
            raise ValueError(f"Cannot read {args.input} as Parquet: {error}") from error
        if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
            ids += (levels := [name or _ROW_NAMES for name in table.index.names])
            table = table.reset_index(names=levels)
        table.columns = _names(args, table.columns, wanted)
    else:
        text = read_text(args, "\t" if kind == ".tsv" else ",")
        text = text.rename_columns(_names(args, text.column_names, wanted))
        table = typed(text, args, verbatim={*args.id, *args.ignore, *ids}, words=words)
    for option, names in named.items():
        if absent := [name for name in names if name not in table]:
            raise ValueError(f"`{option}`: {args.input} has no column {listing(absent)}. {_header(table)}")
    if len(table) and str(table.iat[-1, 0]).strip(" :").lower() in {"total", "totals", "grand total", "sum"}:
        warn(f"The last row, {table.iat[-1, 0]!r}, is read as data. If it is a sum, delete it.")
    args.id = list(dict.fromkeys([*args.id, *(name for name in ids if name in table)]))
    return table


def _names(args: Namespace, header: Iterable[Any], wanted: set[str]) -> list[str]:
    """The names of the columns. One that differs from an absent wanted name only in case takes that name."""
    names = pd.Index([str(name) or _ROW_NAMES for name in header])
    absent = {name.casefold(): name for name in sorted(wanted) if name not in names}
    names = names.map(lambda name: name if name in wanted else absent.get(name.casefold(), name))
    if names.has_duplicates:
        raise ValueError(
            f"The header of {args.input} has {listing(names[names.duplicated()].unique())} more than once. "
            "Give each column a name of its own."
        )
    return names.tolist()


def _numeric_label(
    label: pd.Series, special: Mapping[str, list[float]], regression: bool | None
) -> pd.Series:
    """A special code can be a class, but not a value to regress on."""
    if regression or (regression is None and is_continuous(label)):
        if (is_code := label.isin(special.get(str(label.name), []))).any():
            announce(
                f"{is_code.sum():,} rows have a special value in {label.name!r}, and count as unlabelled."
            )
        return label.mask(is_code)
    if regression is None and label.nunique() > _MANY_CLASSES:
        announce(f"Each number in {label.name!r} is a class. If it is a quantity, pass --regression.")
    return label


def _warn_of_near_twins(adata: AnnData, labels: list[str]) -> None:
    columns = dict(zip(adata.var_names, listed(adata.var, CATEGORIES), strict=True))
    columns |= {name: adata.obs[name].cat.categories for name in adata.obs[labels].select_dtypes("category")}
    for name, categories in columns.items():
        if categories is not None:
            plain = pd.Index([normalize("NFKC", str(one)).casefold().rstrip(".") for one in categories])
            if plain.has_duplicates:
                twins = listing(pd.Index(categories)[plain.duplicated(keep=False)], most=6)
                warn(f"In column {name!r} these count as different values: {twins}.")


def _header(table: pd.DataFrame) -> str:
    names = listing((name[:60] for name in table), most=30)
    return f"Its header has {names}." if table.shape[1] > 1 else f"Its only column is {names}. {LAYOUT}"


def _special_values(args: Namespace, table: pd.DataFrame) -> dict[str, list[float]]:
    by_column: dict[str, list[float]] = {}
    for column, codes in args.special_values:
        if column and column not in table:
            raise ValueError(f"--special-values: {args.input} has no column {column!r}.")
        for name in [column] if column else table:
            by_column.setdefault(name, []).extend(codes)
    return by_column


def _annotated(
    table: pd.DataFrame, args: Namespace, aside: list[str], categorical: list[str], special_values: Any
) -> AnnData:
    table.index = pd.RangeIndex(1, len(table) + 1)
    names_rows = len(args.id) == 1 and table[args.id[0]].nunique() == len(table)
    try:
        adata = from_dataframe(
            table,
            obs_keys=[*args.id, *aside, *args.ignore],
            index=args.id[0] if names_rows else None,
            categorical=categorical,
            special_values=special_values,
        )
    except SpellingError as error:
        raise ValueError(f"{error} See also --decimal, --missing and --ignore.") from error
    # An h5ad file cannot store these names of columns.
    stored = {name: "index_" if name == "_index" else name.replace("/", "_") for name in adata.obs}
    if len(set(stored.values())) < len(stored):
        raise ValueError("Two columns differ only in '/' and '_', which an h5ad file cannot tell apart.")
    adata.obs = adata.obs.rename(columns=stored)
    for option in {"label", *OBS_OPTIONS, "id"} & set(vars(args)):
        setattr(args, option, [stored.get(name, name) for name in getattr(args, option)])
    return adata

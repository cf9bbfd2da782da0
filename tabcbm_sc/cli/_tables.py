"""From a table file to an AnnData, with the roles that the options give its columns.

The options are completed on the way: ``args`` gains the label, IDs and groups that the file implies.
"""

import re
from argparse import Namespace
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing
from .._core.log import announce
from .._data.conventions import are_genes
from .._data.kinds import TRANSCRIPTOME
from .._data.labels import CONVENTIONAL, is_continuous
from .._data.preprocessing import TablePreprocessing
from .._data.spellings import SpellingError
from .._data.table import CATEGORIES, Column, listed
from .._model.model import Model
from ..pp import from_dataframe
from ..pp._layout import check_orientation
from ._header import OBS_OPTIONS, header_hint, rename_for_h5ad
from ._names import ASK_FOR_LABEL
from ._source import Source
from ._table_file import TableFile, read_table

type _SpecialValues = Mapping[str, list[float]]  # by column

# IDs are groups if there are enough to hold some out, and they repeat more than a few duplicated rows would.
_LEAST_GROUPS = 20
_MOST_GROUPS_PER_ROW = 0.9
# Targeted panels start at about this many genes.
_PANEL = 100
# Few genes reach the largest count of a matrix, and depth makes two halves of the genes correlate.
_AT_CEILING = 0.1
_SHARED_DEPTH = 0.5
_PROBE_ROWS = 5000  # are enough to show both
_ADVICE_ON_CATEGORIES = r" [^.]*`categorical`\."


def table_to_fit(file: TableFile, args: Namespace) -> AnnData:
    table = read_table(file, args, categorical=args.categorical)
    if args.no_label:
        _set_labels_aside(table, args)
    elif not args.label:
        args.label = [_conventional_label(table, file.source)]
    if both := set(args.label) & {*args.id, *args.ignore}:
        raise ValueError(f"{listing(both)} cannot be the label and be set aside by --id or --ignore too.")
    special = _special_values(args, table)
    if len(args.label) == 1 and (label := table[args.label[0]]).dtype.kind in "iuf":
        table[label.name] = _numeric_label(label, special, args.regression)
    for name in args.covariates:
        if table[name].dtype.kind in "iuf":  # a code such as -9 is no age
            table[name] = table[name].mask(table[name].isin(special.get(name, [])))

    roles = {name for option in ("label", *OBS_OPTIONS) for name in getattr(args, option)}
    aside = [name for name in table if name in roles]
    adata = _annotated(table, args, aside, args.categorical, special)
    if args.id and not args.group_key and _are_groups(adata.obs[args.id[0]]):
        args.group_key = args.id[:1]
        announce(f"{args.id[0]!r} repeats, so all rows of an ID are held out together. See --group-key.")
    if not args.special_values and _may_be_expression(adata, args):
        adata.var = adata.var[[]]  # without the marks of a table, the fit decides by the values
    return adata


def _set_labels_aside(table: pd.DataFrame, args: Namespace) -> None:
    """As a feature, a label would steer the programs that are to be found without it."""
    has_role = {name for option in ("id", "ignore", *OBS_OPTIONS) for name in getattr(args, option)}
    if labels := [name for name in CONVENTIONAL if name in table and name not in has_role]:
        announce(f"Keeping {listing(labels)} as annotation, and not as a feature.")
        args.ignore = [*args.ignore, *labels]


def _conventional_label(table: pd.DataFrame, source: Source) -> str:
    for name in CONVENTIONAL:
        if name in table:
            announce(f"Explaining column {name!r}. Pass --label for another.")
            return name
    raise ValueError(f"{ASK_FOR_LABEL} {header_hint(table.columns, source)}")


def _numeric_label(label: pd.Series, special: _SpecialValues, regression: bool | None) -> pd.Series:
    """A special value can be a class, but not a value to regress on."""
    if regression or (regression is None and is_continuous(label)):
        is_special = label.isin(special.get(str(label.name), []))
        if is_special.any():
            announce(
                f"{is_special.sum():,} rows have a special value in {label.name!r}, and count as unlabelled."
            )
        return label.mask(is_special)
    return label


def _are_groups(ids: pd.Series) -> bool:
    return _LEAST_GROUPS <= ids.nunique() <= _MOST_GROUPS_PER_ROW * len(ids)


def _may_be_expression(adata: AnnData, args: Namespace) -> bool:
    if any(listed(adata.var, CATEGORIES)) or np.isnan(adata.X).any():
        return False
    if adata.n_vars >= TRANSCRIPTOME or (adata.n_vars >= _PANEL and are_genes(adata.var_names)):
        return True
    if args.preprocess in (None, "auto") and adata.n_vars >= _PANEL and _are_like_counts(adata.X):
        raise ValueError(
            f"{args.input} holds only whole numbers that rise and fall together, as the counts of a gene "
            "panel do with depth. Pass --preprocess counts if it is one, or else --preprocess table."
        )
    return False


def _are_like_counts(values: np.ndarray) -> bool:
    """Ratings and pixels go together too, but many of their columns reach one ceiling."""
    values = values[:: max(len(values) // _PROBE_ROWS, 1)]
    if values.min() < 0 or (values % 1).any() or (values.max(axis=0) == values.max()).mean() > _AT_CEILING:
        return False
    halves = pd.DataFrame({start: values[:, start::2].sum(axis=1) for start in (0, 1)})
    return bool(halves.corr().iat[0, 1] > _SHARED_DEPTH)


def table_to_score(file: TableFile, args: Namespace, model: Model) -> AnnData:
    """Columns that the model does not know are carried along, whatever they hold."""
    fitted = _fitted_columns(model)
    categorical = [name for name, column in fitted.items() if column.categories is not None]
    # In a gene's name, unlike a column's, letter case tells the species.
    in_any_case = list(model.features.names) if model.is_table else []
    ids = model.params.id_columns
    table = read_table(file, args, categorical=categorical, known_ids=ids, features=in_any_case)

    known = {*model.features.names, *model.features.symbols}
    if not model.is_table:  # a cell's total counts every gene, and the core finds genes by other names
        known |= set(table.select_dtypes("number"))
    if known.isdisjoint(table):
        example = model.features.names[model.inputs[0]]
        check_orientation(table, [example])
        raise ValueError(
            f"{args.input} has none of the model's columns, such as {example!r}. "
            f"{header_hint(table.columns, file.source)}"
        )

    roles = {*file.groups, *(set(model.params.covariates) - set(model.features.names))}
    aside = [name for name in table if name not in known or name in roles]
    categorical = [name for name in categorical if name in table]
    return _annotated(table, args, aside, categorical, _special_values(args, table))


def _fitted_columns(model: Model) -> dict[str, Column]:
    """By name. A model of expression has none."""
    if not isinstance(model.preprocessing, TablePreprocessing):
        return {}
    return dict(zip(model.features.names[model.inputs], model.preprocessing.columns, strict=True))


def _special_values(args: Namespace, table: pd.DataFrame) -> _SpecialValues:
    by_column: dict[str, list[float]] = {}
    for column, values in args.special_values:
        if column and column not in table:
            raise ValueError(f"--special-values: {args.input} has no column {column!r}.")
        names = [column] if column else table.columns
        for name in names:
            by_column.setdefault(name, []).extend(values)
    return by_column


def _annotated(
    table: pd.DataFrame,
    args: Namespace,
    aside: list[str],
    categorical: list[str],
    special: _SpecialValues,
) -> AnnData:
    table.index = pd.RangeIndex(1, len(table) + 1)
    id_names_rows = len(args.id) == 1 and table[args.id[0]].nunique() == len(table)
    try:
        adata = from_dataframe(
            table,
            obs_keys=[*args.id, *aside, *args.ignore],
            index=args.id[0] if id_names_rows else None,
            categorical=categorical,
            special_values=special,
            as_is=args.as_is,
        )
    except SpellingError as error:
        # In a query, the model has settled which columns are categories.
        message = str(error) if args.command == "fit" else re.sub(_ADVICE_ON_CATEGORIES, "", str(error))
        raise ValueError(f"{message} See also --decimal and --missing.") from error
    for name in table[args.id].select_dtypes(["object", "str"]):
        adata.obs[name] = pd.Categorical(table[name])  # with its spaces, so that it can be joined back
    adata.obs = rename_for_h5ad(adata.obs, args)
    return adata

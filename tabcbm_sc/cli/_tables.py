"""From a table file to an AnnData, with the roles that the options give its columns.

The options are completed on the way: ``args`` gains the label, IDs and groups that the file implies.
"""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing
from .._core.log import announce, warn
from .._data.conventions import SAMPLES, is_named
from .._data.kinds import TRANSCRIPTOME
from .._data.labels import CONVENTIONAL, is_continuous
from .._data.preprocessing import TablePreprocessing
from .._data.table import CATEGORIES, Column, listed
from .._model.model import Model
from ..pp import from_dataframe
from ..pp._spellings import SpellingError
from ._table_file import OBS_OPTIONS, header_hint, read_table

type _SpecialValues = Mapping[str, list[float]]  # by column

# IDs are groups if there are enough to hold some out, and they repeat more than a few duplicated rows would.
_LEAST_GROUPS = 20
_MOST_GROUPS_PER_ROW = 0.9
# A label with more different numbers is likelier a quantity.
_MANY_CLASSES = 20


def table_to_fit(args: Namespace) -> AnnData:
    table = read_table(args, categorical=args.categorical)
    if not args.label:
        args.label = [_conventional_label(table)]
    if both := set(args.label) & {*args.id, *args.ignore}:
        raise ValueError(f"{listing(both)} cannot be the label and be set aside by --id or --ignore too.")
    special = _special_values(args, table)
    label = table[args.label[0]]
    if len(args.label) == 1 and label.dtype.kind in "iuf":
        table[label.name] = _numeric_label(label, special, args.regression)
    for name in args.covariates:
        if table[name].dtype.kind in "iuf":  # a code such as -9 is no age
            table[name] = table[name].mask(table[name].isin(special.get(name, [])))

    roles = {name for option in ("label", *OBS_OPTIONS) for name in getattr(args, option)}
    aside = [name for name in table if name in roles]
    adata = _annotated(table, args, aside, args.categorical, special)
    _warn_of_near_twins(adata, args.label)
    _warn_of_samples_as_features(adata)
    if args.id and not args.group_key and _are_groups(adata.obs[args.id[0]]):
        args.group_key = args.id[:1]
        announce(f"{args.id[0]!r} repeats, so all rows of an ID are held out together. See --group-key.")
    if not args.special_values and _may_be_expression(adata):
        adata.var = adata.var[[]]  # without the marks of a table, the fit decides by the values
    return adata


def _conventional_label(table: pd.DataFrame) -> str:
    for name in CONVENTIONAL:
        if name in table:
            announce(f"Explaining column {name!r}. Pass --label for another.")
            return name
    raise ValueError(f"Name the column to explain with --label. {header_hint(table)}")


def _numeric_label(label: pd.Series, special: _SpecialValues, regression: bool | None) -> pd.Series:
    """A special value can be a class, but not a value to regress on."""
    if regression or (regression is None and is_continuous(label)):
        is_special = label.isin(special.get(str(label.name), []))
        if is_special.any():
            announce(
                f"{is_special.sum():,} rows have a special value in {label.name!r}, and count as unlabelled."
            )
        return label.mask(is_special)
    if regression is None and label.nunique() > _MANY_CLASSES:
        announce(f"Each number in {label.name!r} is a class. If it is a quantity, pass --regression.")
    return label


def _warn_of_near_twins(adata: AnnData, label_key: list[str]) -> None:
    """Categories such as "Good." and "good" are probably meant to be one."""
    categories_of = _categories_by_feature(adata)
    for name, label in adata.obs[label_key].select_dtypes("category").items():
        categories_of[name] = label.cat.categories
    for name, categories in categories_of.items():
        plain = pd.Index([normalize("NFKC", str(one)).casefold().rstrip(".") for one in categories])
        if plain.has_duplicates:
            twins = pd.Index(categories)[plain.duplicated(keep=False)]
            warn(f"In column {name!r} these count as different values: {listing(twins, most=6)}.")


def _warn_of_samples_as_features(adata: AnnData) -> None:
    """The fit looks for donors only among the columns that are set aside."""
    if names := [name for name in adata.var_names if is_named(name, SAMPLES)]:
        warn(
            f"Read as features: {listing(names)}. Set a column of donors or samples aside with --ignore or "
            "--group-key, or their rows count as independent."
        )


def _are_groups(ids: pd.Series) -> bool:
    return _LEAST_GROUPS <= ids.nunique() <= _MOST_GROUPS_PER_ROW * len(ids)


def _may_be_expression(adata: AnnData) -> bool:
    if adata.n_vars < TRANSCRIPTOME or any(listed(adata.var, CATEGORIES)):
        return False
    return not np.isnan(adata.X).any()


def table_to_score(args: Namespace, model: Model) -> AnnData:
    """Columns that the model does not know are carried along, whatever they hold."""
    fitted = _fitted_columns(model)
    categorical = [name for name, column in fitted.items() if column.categories is not None]
    # In a gene's name, unlike a column's, letter case tells the species.
    in_any_case = list(model.features.names) if model.is_table else []
    table = read_table(args, categorical=categorical, known_ids=model.params.id_columns, features=in_any_case)

    known = {*model.features.names, *model.features.symbols}
    if known.isdisjoint(table):
        example = model.features.names[model.inputs[0]]
        raise ValueError(
            f"{args.input} has none of the model's columns, such as {example!r}. {header_hint(table)}"
        )
    if not model.is_table:  # a cell's total counts every gene
        known |= set(table.select_dtypes("number"))
    _blank_new_special_values(table, _special_values(args, table), fitted)

    roles = {*(args.batch_key or model.params.batch_key), *(args.within or model.params.within)}
    roles |= set(model.params.covariates) - set(model.features.names)
    aside = [name for name in table if name not in known or name in roles]
    adata = _annotated(table, args, aside, [name for name in categorical if name in table], None)
    _warn_of_new_categories(adata, fitted)
    return adata


def _fitted_columns(model: Model) -> dict[str, Column]:
    """By name. A model of expression has none."""
    if not isinstance(model.preprocessing, TablePreprocessing):
        return {}
    return dict(zip(model.features.names[model.inputs], model.preprocessing.columns, strict=True))


def _blank_new_special_values(
    table: pd.DataFrame, special: _SpecialValues, fitted: Mapping[str, Column]
) -> None:
    """The model has no state for them."""
    for name, values in special.items():
        if name in fitted and fitted[name].categories is None:
            new = set(values) - set(fitted[name].special)
            table[name] = table[name].mask(table[name].isin(new))


def _warn_of_new_categories(adata: AnnData, fitted: Mapping[str, Column]) -> None:
    for name, found in _categories_by_feature(adata).items():
        known = fitted[name].categories if name in fitted else None
        if known is None:
            continue
        if new := sorted(set(found) - set(known)):
            warn(f"Column {name!r} has categories that the model does not know: {listing(new, most=5)}.")


def _categories_by_feature(adata: AnnData) -> dict[str, Sequence[str]]:
    described = zip(adata.var_names, listed(adata.var, CATEGORIES), strict=True)
    return {name: categories for name, categories in described if categories is not None}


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
    special: _SpecialValues | None,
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
        )
    except SpellingError as error:
        raise ValueError(f"{error} See also --decimal, --missing and --ignore.") from error
    _rename_for_h5ad(adata, args)
    return adata


def _rename_for_h5ad(adata: AnnData, args: Namespace) -> None:
    """Change the names that an h5ad file cannot store, both in obs and in the options."""
    stored = {name: "index_" if name == "_index" else name.replace("/", "_") for name in adata.obs}
    if len(set(stored.values())) < len(stored):
        raise ValueError("Two columns differ only in '/' and '_', which an h5ad file cannot tell apart.")
    adata.obs = adata.obs.rename(columns=stored)
    for option in ("label", *OBS_OPTIONS, "id"):
        if option in args:
            renamed = [stored.get(name, name) for name in getattr(args, option)]
            setattr(args, option, renamed)

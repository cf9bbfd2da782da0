from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing, number
from .._data.table import CATEGORIES, SPECIAL_VALUES, category_name
from ._columns import Feature, read_feature

_BLOCK_VALUES = 2**17


def from_dataframe(
    df: pd.DataFrame,
    *,
    obs_keys: str | Sequence[str] = (),
    index: str | None = None,
    categorical: str | Sequence[str] | None = None,
    special_values: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
) -> AnnData:
    """Turn a table into an AnnData to fit or to predict for.

    Numbers, truth values and dates become quantities. Text and pandas categoricals become categories,
    which are matched by name at prediction. Missing values are kept. A column of IDs or free text, or of
    numbers or dates in an ambiguous spelling, is an error.

    Parameters
    ----------
    df
        One row for each observation. It is not changed.
    obs_keys
        Columns that are not features: the label, groups, IDs and notes.
    index
        The column that names the rows. By default the index of ``df`` does.
    categorical
        Columns to read as categories whatever they hold, such as numeric codes. Each may have up to
        10,000 categories.
    special_values
        Numeric codes, such as -9 for "no record": a list for all numeric columns, or a dict by column.
        Each code is a state of its own, not a quantity.

    Returns
    -------
    An AnnData with one variable for each feature column:

    ``X``
        Quantities, dates as spreadsheets number them (days since 1899-12-30), and category codes; NaN
        where a value is missing. It is float32 if that changes no value, and float64 otherwise.
    ``obs``
        The ``obs_keys`` columns. Text and dates are categorical, so that files can store them.
    ``var["table_categories"]``, ``var["table_special_values"]``
        For each feature, as JSON: the names that its codes stand for, or ``null``, and its special values.

    Examples
    --------
    >>> adata = tcb.pp.from_dataframe(df, obs_keys="outcome", index="patient", special_values=[-9])
    >>> tcb.tl.tabcbm(adata, "outcome")
    """
    if not isinstance(df, pd.DataFrame):
        raise TypeError(f"`df` must be a pandas DataFrame, not {type(df).__name__}.")
    if isinstance(df.columns, pd.MultiIndex):
        raise ValueError("`df` has several levels of column names. Join them into one name for each column.")
    names = pd.Index([str(name) for name in df.columns], dtype=object)
    if names.has_duplicates:
        raise ValueError(
            f"Several columns are named {listing(names[names.duplicated()].unique())}. Rename or drop them."
        )
    columns = {name: df.iloc[:, position].rename(name) for position, name in enumerate(names)}
    obs_keys, named_by = _named("obs_keys", obs_keys, names), _named("index", index, names)
    if len(named_by) > 1:
        raise ValueError(
            f"`index` must be one column, not {listing(named_by)}. Put the others in `obs_keys`."
        )
    coded = set(_named("categorical", categorical, names))
    kept = names.difference([*obs_keys, *named_by], sort=False)
    if not len(df) or not len(kept):
        raise ValueError(f"The table has {len(df)} rows and {len(kept)} feature columns: nothing to work on.")
    special = _special_values(special_values, names)

    features = {name: read_feature(columns[name], categorical=name in coded) for name in kept}
    var = pd.DataFrame(
        {
            CATEGORIES: [json.dumps(feature.categories) for feature in features.values()],
            SPECIAL_VALUES: [json.dumps(_codes_of(features[name], special.get(name, []))) for name in kept],
        },
        index=kept,
        dtype=object,
    )
    obs = pd.DataFrame(
        {name: _storable(columns[name], name in coded) for name in obs_keys},
        index=_row_names(columns[named_by[0]] if named_by else df.index, obs_keys),
    )
    return AnnData(_matrix([feature.values for feature in features.values()]), obs=obs, var=var)


def _named(argument: str, given: Any, names: pd.Index) -> list[str]:
    if given is None:
        return []
    wanted = list(dict.fromkeys(map(str, given if pd.api.types.is_list_like(given) else [given])))
    if absent := [name for name in wanted if name not in names]:
        raise ValueError(
            f"`{argument}`: the table has no column {listing(absent)}; it has {listing(names, most=30)}."
        )
    return wanted


def _special_values(given: Any, names: pd.Index) -> dict[str, list[float]]:
    def codes(values: Any) -> list[float]:
        values = values if pd.api.types.is_list_like(values) else [values]
        return sorted({number("special_values", value, low=-math.inf) for value in values})

    if isinstance(given, Mapping):
        return dict(zip(_named("special_values", given, names), map(codes, given.values()), strict=True))
    return {} if given is None else dict.fromkeys(names, codes(given))


def _codes_of(feature: Feature, codes: list[float]) -> list[float]:
    if not feature.is_number:
        return []
    # A float32 column holds 999.9 as another number than 999.9.
    rounded = np.array(codes, np.float32).tolist() if feature.values.dtype == np.float32 else []
    return sorted({*codes, *rounded})


def _matrix(columns: list[np.ndarray]) -> np.ndarray:
    with np.errstate(over="ignore"):
        is_narrow = all(
            np.can_cast(one.dtype, np.float32) or np.array_equal(one.astype(np.float32), one, equal_nan=True)
            for one in columns
        )
    x = np.empty((len(columns[0]), len(columns)), np.float32 if is_narrow else np.float64)
    # Whole columns would each pass over all of the matrix's memory.
    size = max(_BLOCK_VALUES // len(columns), 1024)
    for start in range(0, len(x), size):
        for position, one in enumerate(columns):
            x[start : start + size, position] = one[start : start + size]
    return x


def _row_names(values: pd.Series | pd.Index, obs_keys: list[str]) -> pd.Index:
    if isinstance(values, pd.Series) and values.isna().any():
        raise ValueError(
            f"`index`: column {values.name!r} is empty in row {values.isna().argmax() + 1}. "
            "Fill it, or name the column in `obs_keys` instead."
        )
    # Files store the index under its name.
    name = values.name if isinstance(values.name, str) and values.name not in {"", *obs_keys} else None
    spell = str if values.dtype.kind in "iu" else category_name
    return pd.Index(list(map(spell, values.tolist())), object, name=None if "/" in (name or "") else name)


def _storable(column: pd.Series, categorical: bool) -> Any:
    """The column in a dtype that h5ad and zarr files can hold."""
    column = column.infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.categories.dtype.kind in "biuf":
            return column.array.copy()
        names = pd.Index([category_name(one) for one in column.cat.categories], dtype=object)
        if names.is_unique:
            return pd.Categorical.from_codes(column.cat.codes.to_numpy(copy=True), names, column.cat.ordered)
    elif column.dtype.kind in "biuf" and not categorical:
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy(copy=True)
        if column.dtype.kind == "f":
            return column.to_numpy(float, copy=True, na_value=np.nan)
        return column.array.astype({"b": "boolean", "i": "Int64", "u": "UInt64"}[column.dtype.kind])
    elif (
        pd.api.types.infer_dtype(column) in {"floating", "mixed-integer-float", "decimal"} and not categorical
    ):
        return pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    return pd.Categorical(column.astype(object).map(category_name, na_action="ignore").astype(object))

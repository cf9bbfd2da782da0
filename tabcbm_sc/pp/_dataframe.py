from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.extensions import ExtensionArray

from .._core.args import flag, listing, number
from .._core.rows import blocks
from .._data.labels import is_continuous
from .._data.summary_rows import check_headers, check_rows
from .._data.table import AS_IS, CATEGORIES, DATES, SPECIAL_VALUES, category_name
from .._data.table_codes import mark_codes
from ._columns import Encoded, encode_column
from ._layout import check_orientation, check_twins

# The matrix is filled in blocks of rows that stay in the cache. Whole columns would each pass over all of it.
_BLOCK_VALUES = 2**17
# With fewer rows in a block, the loop would cost more than the copying.
_LEAST_BLOCK_ROWS = 1024
# By NumPy's letter for the kind.
_NULLABLE_DTYPES = {"b": "boolean", "i": "Int64", "u": "UInt64"}


def from_dataframe(
    df: pd.DataFrame,
    *,
    obs_keys: str | Sequence[str] = (),
    index: str | None = None,
    categorical: str | Sequence[str] | None = None,
    special_values: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    as_is: bool = False,
) -> AnnData:
    """Turn a table into an AnnData to fit or to predict for.

    Numbers, truth values and dates become quantities. Text and pandas categoricals become categories,
    which are matched by name at prediction. Missing values are kept. A column of IDs or free text, or of
    numbers or dates in an ambiguous spelling, is an error. So is a row of totals or means.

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
        Each code is a state of its own, not a quantity. In a quantity among ``obs_keys`` it is missing.
    as_is
        Vouch for the table: no row is taken for a total, and :func:`~tabcbm_sc.tl.predict` only warns of
        blanks, new categories and values outside the training range.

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
    ``var["table_dates"]``
        Whether a feature holds dates.
    ``var["table_as_is"]``
        True, and only there, with ``as_is``.
    ``var["table_codes"]``, ``obsm["table_codes"]``
        If there are categories or special values, a digest of them. It shows when tables with different
        codes were joined by :func:`anndata.concat`; join the DataFrames instead.

    Examples
    --------
    >>> adata = tcb.pp.from_dataframe(df, obs_keys="outcome", index="patient", special_values=[-9])
    >>> tcb.tl.tabcbm(adata, "outcome")
    """
    names = _column_names(df)
    columns = {name: df.iloc[:, position].rename(name) for position, name in enumerate(names)}
    asked = [str(key) for key in _as_list(obs_keys) if key is not None]
    check_orientation(df, [name for name in asked if name not in names])
    check_headers(columns)
    obs_keys = _named("obs_keys", obs_keys, names)
    index_keys = _named("index", index, names)
    if len(index_keys) > 1:
        raise ValueError(
            f"`index` must be one column, not {listing(index_keys)}. Put the others in `obs_keys`."
        )
    categorical_keys = set(_named("categorical", categorical, names))
    kept = names.difference([*obs_keys, *index_keys], sort=False)
    if not len(df) or not len(kept):
        raise ValueError(f"The table has {len(df)} rows and {len(kept)} feature columns: nothing to work on.")
    special = _special_values_by_column(special_values, names)

    features = {name: encode_column(columns[name], categorical=name in categorical_keys) for name in kept}
    check_twins({name: feature.values for name, feature in features.items()})
    numbers = {name: pd.Series(one.values, copy=False) for name, one in features.items() if one.is_number}
    if not flag("as_is", as_is):
        check_rows(columns | numbers, df.index)
    for name in set(obs_keys) - categorical_keys:
        columns[name] = _without_special(columns[name], special.get(name, []))
    annotations = {name: _storable(columns[name], name in categorical_keys) for name in obs_keys}
    row_names = _row_names(columns[index_keys[0]] if index_keys else df.index, obs_keys)
    x = _matrix([feature.values for feature in features.values()])
    adata = AnnData(x, obs=pd.DataFrame(annotations, index=row_names), var=_var(features, special))
    if as_is:
        adata.var[AS_IS] = True
    mark_codes(adata)
    return adata


def _column_names(df: object) -> pd.Index:
    if not isinstance(df, pd.DataFrame):
        raise TypeError(f"`df` must be a pandas DataFrame, not {type(df).__name__}.")
    if isinstance(df.columns, pd.MultiIndex):
        raise ValueError("`df` has several levels of column names. Join them into one name for each column.")
    names = pd.Index([str(name) for name in df.columns], dtype=object)
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise ValueError(f"Several columns are named {listing(repeated)}. Rename or drop them.")
    return names


def _as_list(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and pd.api.types.is_list_like(given) else [given]


def _named(argument: str, given: object, names: pd.Index) -> list[str]:
    """Check an argument that names any number of columns."""
    if given is None:
        return []
    wanted = list(dict.fromkeys(str(name) for name in _as_list(given)))
    if absent := [name for name in wanted if name not in names]:
        raise ValueError(
            f"`{argument}`: the table has no column {listing(absent)}; it has {listing(names, most=30)}."
        )
    return wanted


def _special_values_by_column(given: object, names: pd.Index) -> dict[str, list[float]]:
    def checked(values: object) -> list[float]:
        return sorted({number("special_values", value, low=-math.inf) for value in _as_list(values)})

    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, checked(given))
    keys = _named("special_values", given, names)
    return dict(zip(keys, map(checked, given.values()), strict=True))


def _without_special(column: pd.Series, special_values: list[float]) -> pd.Series:
    """A special value can be a class, but not a value to regress on."""
    if special_values and is_continuous(column):
        return column.mask(column.isin(special_values))
    return column


def _var(features: Mapping[str, Encoded], special: Mapping[str, list[float]]) -> pd.DataFrame:
    categories = []
    special_values = []
    for name, feature in features.items():
        categories.append(json.dumps(feature.categories))
        special_values.append(json.dumps(_as_held(special.get(name, []), feature)))
    index = pd.Index(list(features), dtype=object)
    var = pd.DataFrame({CATEGORIES: categories, SPECIAL_VALUES: special_values}, index=index, dtype=object)
    var[DATES] = [feature.is_date for feature in features.values()]
    return var


def _as_held(special_values: list[float], feature: Encoded) -> list[float]:
    """A float32 column holds 999.9 as another number than 999.9, so both are special."""
    if not feature.is_number:
        return []
    if feature.values.dtype != np.float32:
        return special_values
    rounded = np.array(special_values, np.float32).tolist()
    return sorted({*special_values, *rounded})


def _matrix(columns: list[np.ndarray]) -> np.ndarray:
    dtype = np.float32 if all(map(_fits_float32, columns)) else np.float64
    x = np.empty((len(columns[0]), len(columns)), dtype)
    block_rows = max(_BLOCK_VALUES // len(columns), _LEAST_BLOCK_ROWS)
    for block in blocks(len(x), block_rows):
        for position, column in enumerate(columns):
            x[block, position] = column[block]
    return x


def _fits_float32(values: np.ndarray) -> bool:
    if np.can_cast(values.dtype, np.float32):
        return True
    with np.errstate(over="ignore"):
        return np.array_equal(values.astype(np.float32), values, equal_nan=True)


def _row_names(values: pd.Series | pd.Index, obs_keys: list[str]) -> pd.Index:
    if isinstance(values, pd.Series) and values.isna().any():
        raise ValueError(
            f"`index`: column {values.name!r} is empty in row {values.isna().argmax() + 1}. "
            "Fill it, or name the column in `obs_keys` instead."
        )
    names = [category_name(one) if isinstance(one, float) else str(one) for one in values.tolist()]
    # Files store the index under its name, beside the columns.
    name = values.name
    is_storable = isinstance(name, str) and name not in {"", *obs_keys} and "/" not in name
    return pd.Index(names, object, name=name if is_storable else None)


def _storable(column: pd.Series, categorical: bool) -> np.ndarray | ExtensionArray:
    """The column in a dtype that h5ad and zarr files can hold."""
    column = column.infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _storable_categories(column)
    if categorical:
        return _as_text_categories(column)
    if column.dtype.kind in "biuf":
        return _storable_numbers(column)
    if pd.api.types.infer_dtype(column) in {"floating", "mixed-integer-float", "decimal"}:
        return pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    return _as_text_categories(column)


def _storable_categories(column: pd.Series) -> pd.Categorical:
    if column.cat.categories.dtype.kind in "biuf":
        return column.array.copy()
    names = pd.Index([category_name(category) for category in column.cat.categories], dtype=object)
    if names.has_duplicates:
        return _as_text_categories(column)
    return pd.Categorical.from_codes(column.cat.codes.to_numpy(copy=True), names, column.cat.ordered)


def _storable_numbers(column: pd.Series) -> np.ndarray | ExtensionArray:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(copy=True)
    if column.dtype.kind == "f":
        return column.to_numpy(float, copy=True, na_value=np.nan)
    return column.array.astype(_NULLABLE_DTYPES[column.dtype.kind])


def _as_text_categories(column: pd.Series) -> pd.Categorical:
    names = column.astype(object).map(category_name, na_action="ignore")
    return pd.Categorical(names.astype(object))

"""Read known programs: the values of ``align_to``, ``known_concepts`` and the like."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._core.args import listing
from .._core.dense import to_dense
from .labels import LISTED_COLUMNS, MAX_CLASSES, as_categories, obs_columns
from .storage import loaded

# What pandas infers for numbers and booleans, which become objects as soon as one of them is None.
_NUMBERS_AS_OBJECTS = {"boolean", "integer", "floating", "mixed-integer-float", "empty"}


class _Program(NamedTuple):
    name: str
    full_name: str  # for when another program has the same name
    values: np.ndarray


def read_annotations(adata: AnnData, name: str, programs: object, *, binary: bool = False) -> pd.DataFrame:
    """Resolve an ``obsm`` key, ``obs`` columns or a DataFrame to cells × programs, NaN where unknown.

    A categorical column gives one program for each category.
    """
    table = _find_table(adata, name, programs)
    annotations = _as_programs(name, [column for _, column in table.items()])
    values = annotations.to_numpy()
    bad = ~(np.isnan(values) | (values == 0) | (values == 1)) if binary else np.isinf(values)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"`{name}`: {annotations.columns[column]!r} is {values[row, column]:g} in cell "
            f"{adata.obs_names[row]!r}, but must be {'0, 1' if binary else 'finite'} or missing."
        )
    return annotations


def check_both_states(name: str, annotations: pd.DataFrame, where: str) -> None:
    """Refuse annotations that teach nothing. ``where`` says in words which cells these are."""
    constant = [title for title, column in annotations.items() if column.nunique() < 2]
    if constant:
        raise ValueError(
            f"`{name}`: {listing(constant)} must be 1 in some {where} and 0 in others. "
            "Use a missing value only where a cell is not annotated."
        )


def default_annotations(adata: AnnData, label_keys: Sequence[str], *, regression: bool) -> pd.DataFrame:
    """The truth of a simulation if there is one, else the categories of each label column."""
    if "concepts" in adata.obsm:
        return read_annotations(adata, "align_to", "concepts")
    if not label_keys:
        return pd.DataFrame(index=pd.RangeIndex(adata.n_obs), columns=pd.Index([], object), dtype=np.float32)
    columns = [adata.obs[key] for key in label_keys]
    if not regression:
        columns = [column.astype("category") for column in columns]
    return _as_programs("label_key", columns)


def _find_table(adata: AnnData, name: str, programs: object) -> pd.DataFrame:
    """The columns that ``programs`` stands for, with their rows in the order of obs."""
    if isinstance(programs, str) and programs in adata.obsm:
        return _from_obsm(adata, programs)
    if isinstance(programs, pd.DataFrame | pd.Series):
        return _in_order_of_obs(adata, name, pd.DataFrame(programs))
    if isinstance(programs, str) and programs not in adata.obs:
        raise ValueError(
            f"`{name}`: {programs!r} is neither an obsm key ({listing(adata.obsm)}) "
            f"nor an obs column ({listing(adata.obs, most=LISTED_COLUMNS)})."
        )
    if np.ndim(cast(ArrayLike, programs)) == 2:
        raise TypeError(
            f"`{name}` needs names for its columns: pass a DataFrame or an obsm key, not an array."
        )
    return adata.obs[obs_columns(adata.obs, name, programs)]


def _from_obsm(adata: AnnData, key: str) -> pd.DataFrame:
    values = loaded(adata.obsm[key])
    if isinstance(values, pd.DataFrame):
        return values
    values = to_dense(values).reshape(adata.n_obs, -1)
    names = adata.uns.get("concept_names", ()) if key == "concepts" else ()
    if len(names) != values.shape[1]:
        names = [f"{key}_{position}" for position in range(values.shape[1])]
    return pd.DataFrame(values, columns=list(names))


def _in_order_of_obs(adata: AnnData, name: str, table: pd.DataFrame) -> pd.DataFrame:
    is_unnamed = table.index.equals(pd.RangeIndex(adata.n_obs))
    table = table.set_axis(table.index.astype(str))
    if table.index.equals(adata.obs_names):
        return table
    if is_unnamed and not table.index.isin(adata.obs_names).all():
        return table
    if is_unnamed:
        raise ValueError(
            f"`{name}` has no cell names, and the cells are named by numbers in another order, so its rows "
            "could be meant either way. Index it by `adata.obs_names`."
        )
    if table.index.has_duplicates or adata.obs_names.has_duplicates:
        raise ValueError(f"`{name}`: cell names repeat, so give one row for each cell, in the order of obs.")
    if not table.index.isin(adata.obs_names).any():
        raise ValueError(
            f"`{name}`: its index ({listing(table.index[:3])}, ...) holds none of the cell names."
        )
    return table.reindex(adata.obs_names)


def _as_programs(name: str, columns: list[pd.Series]) -> pd.DataFrame:
    programs = [program for column in columns for program in _programs_in(name, column)]
    names = pd.Index([program.name for program in programs])
    full_names = [program.full_name for program in programs]
    names = names.where(~names.duplicated(keep=False), full_names)
    if not programs or names.has_duplicates:
        raise ValueError(
            f"`{name}` needs at least one program and a different name for each; got {listing(names)}."
        )
    values = np.column_stack([program.values for program in programs])
    return pd.DataFrame(values, columns=names)


def _programs_in(name: str, column: pd.Series) -> list[_Program]:
    """A column of numbers is one program, and any other has one for each category."""
    column = column.infer_objects()
    if _holds_numbers(column):
        numbers = column.astype("Float32").to_numpy(np.float32, na_value=np.nan)
        return [_Program(str(column.name), str(column.name), numbers)]
    values = as_categories(column)
    if len(values.categories) > MAX_CLASSES:
        raise ValueError(f"`{name}`: {column.name!r} has more than {MAX_CLASSES} categories.")
    programs = []
    for code, category in enumerate(values.categories):
        indicator = np.where(values.codes < 0, np.float32("nan"), values.codes == code)
        full_name = f"{column.name}={category}"
        needs_column = category in {"True", "False"}
        programs.append(_Program(full_name if needs_column else category, full_name, indicator))
    return programs


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in _NUMBERS_AS_OBJECTS
    return pd.api.types.is_numeric_dtype(column)

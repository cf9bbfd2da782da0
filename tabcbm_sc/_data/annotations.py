"""Read known programs: the values of ``align_to``, ``known_concepts`` and the like."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from fast_array_utils.conv import to_dense

from .._core.args import listing
from .labels import MAX_CLASSES, as_categories, obs_columns
from .storage import loaded


def read_annotations(adata: AnnData, name: str, programs: Any, *, binary: bool = False) -> pd.DataFrame:
    """Resolve an ``obsm`` key, ``obs`` columns or a DataFrame to cells × programs, NaN where unknown.

    A categorical column gives one program for each category.
    """
    if isinstance(programs, str) and programs in adata.obsm:
        table = _from_obsm(adata, programs)
    elif isinstance(programs, pd.DataFrame | pd.Series):
        table = _by_cell(adata, name, pd.DataFrame(programs))
    elif isinstance(programs, str) and programs not in adata.obs:
        raise ValueError(
            f"`{name}`: {programs!r} is neither an obsm key ({listing(adata.obsm)}) "
            f"nor an obs column ({listing(adata.obs, most=30)})."
        )
    elif np.ndim(programs) == 2:
        raise TypeError(
            f"`{name}` needs names for its columns: pass a DataFrame or an obsm key, not an array."
        )
    else:
        table = adata.obs[obs_columns(adata.obs, name, programs)]
    result = _expand(name, [column for _, column in table.items()])
    values = result.to_numpy()
    bad = ~(np.isnan(values) | (values == 0) | (values == 1)) if binary else np.isinf(values)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"`{name}`: {result.columns[column]!r} is {values[row, column]:g} in cell "
            f"{adata.obs_names[row]!r}, but must be {'0, 1' if binary else 'finite'} or missing."
        )
    return result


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
    columns = [adata.obs[key] for key in label_keys]
    return _expand("label_key", columns if regression else [column.astype("category") for column in columns])


def _from_obsm(adata: AnnData, key: str) -> pd.DataFrame:
    values = loaded(adata.obsm[key])
    if isinstance(values, pd.DataFrame):
        return values
    values = to_dense(values, to_cpu_memory=True).reshape(adata.n_obs, -1)
    names = adata.uns.get("concept_names", ()) if key == "concepts" else ()
    if len(names) != values.shape[1]:
        names = [f"{key}_{position}" for position in range(values.shape[1])]
    return pd.DataFrame(values, columns=list(names))


def _by_cell(adata: AnnData, name: str, table: pd.DataFrame) -> pd.DataFrame:
    unnamed = table.index.equals(pd.RangeIndex(adata.n_obs))
    table = table.set_axis(table.index.astype(str))
    if table.index.equals(adata.obs_names) or (unnamed and not table.index.isin(adata.obs_names).all()):
        return table
    if unnamed:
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


def _expand(name: str, columns: list[pd.Series]) -> pd.DataFrame:
    programs: list[tuple[str, str, np.ndarray]] = []  # a name, the name to use if it repeats, values
    for column in columns:
        column = column.infer_objects()
        if pd.api.types.is_numeric_dtype(column) or _holds_numbers(column):
            programs.append(
                (str(column.name), str(column.name), column.astype("Float32").to_numpy("f4", na_value=np.nan))
            )
            continue
        values = as_categories(column)
        if len(values.categories) > MAX_CLASSES:
            raise ValueError(f"`{name}`: {column.name!r} has more than {MAX_CLASSES} categories.")
        for code, category in enumerate(values.categories):
            indicator = np.where(values.codes < 0, np.float32("nan"), values.codes == code)
            spelled = f"{column.name}={category}"
            programs.append((spelled if category in {"True", "False"} else category, spelled, indicator))
    short = pd.Index([program[0] for program in programs])
    names = short.where(~short.duplicated(keep=False), [program[1] for program in programs])
    if not programs or names.has_duplicates:
        raise ValueError(
            f"`{name}` needs at least one program and a different name for each; got {listing(names)}."
        )
    return pd.DataFrame(np.column_stack([program[2] for program in programs]), columns=names)


def _holds_numbers(column: pd.Series) -> bool:
    """Numbers and booleans become objects as soon as one of them is None."""
    kinds = {"boolean", "integer", "floating", "mixed-integer-float", "empty"}
    return column.dtype == object and pd.api.types.infer_dtype(column) in kinds

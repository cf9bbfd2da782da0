"""Read the columns of obs that a test of groups is about."""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._core.args import choice, listing
from ..._data.groups import Factor, read_factor
from ..._data.labels import MAX_CLASSES, as_categories, is_continuous, obs_columns
from ..._data.table import category_name
from .association import is_known


@dataclass(frozen=True, kw_only=True)
class Study:
    """Every array has an entry for each cell. Groups and covariates are codes or quantities."""

    groupby: str
    groups: np.ndarray
    levels: list[str]  # of the groups, the reference first; none for a quantity
    samples: Factor
    strata: Factor  # without `within`, one that has no keys
    covariates: dict[str, np.ndarray]

    @property
    def complete(self) -> np.ndarray:
        """Marks the cells that have a value in every column."""
        complete = is_known(self.groups)
        for factor in (self.samples, self.strata):
            complete &= factor.codes < len(factor.levels)
        for values in self.covariates.values():
            complete &= is_known(values)
        return complete


def read_study(
    obs: pd.DataFrame,
    groupby: object,
    *,
    sample_key: object,
    within: object,
    covariates: object,
    reference: object,
) -> Study:
    if not isinstance(groupby, str):
        raise TypeError(f"`groupby` must be the name of one obs column, not {groupby!r}.")
    obs_columns(obs, "groupby", groupby)
    groups, levels = _read_groups(obs[groupby], reference)
    study = Study(
        groupby=groupby,
        groups=groups,
        levels=levels,
        samples=_read_samples(obs, sample_key, groupby),
        strata=_read_strata(obs, within),
        covariates=_read_covariates(obs, covariates),
    )
    for name, keys in (("within", study.strata.keys), ("covariates", study.covariates)):
        if groupby in keys:
            raise ValueError(f"`{name}` holds {groupby!r}, which is `groupby` itself. Leave it out.")
    return study


def _read_groups(column: pd.Series, reference: object) -> tuple[np.ndarray, list[str]]:
    """Codes and their levels, the reference first; or a quantity, and no levels."""
    if is_continuous(column):
        if reference is not None:
            raise ValueError(f"`reference` needs categories, but obs[{column.name!r}] is continuous.")
        return _quantity("groupby", column), []
    values = as_categories(column)
    levels = values.categories
    if not 2 <= len(levels) <= MAX_CLASSES:
        raise ValueError(
            f"`groupby` needs 2 to {MAX_CLASSES} groups; obs[{column.name!r}] has {listing(levels)}."
        )
    if reference is not None:
        first = choice("reference", category_name(reference), levels)
        values = values.reorder_categories([first, *levels.drop(first)])
    return values.codes.astype(np.intp), values.categories.tolist()


def _read_samples(obs: pd.DataFrame, sample_key: object, groupby: str) -> Factor:
    keys = obs_columns(obs, "sample_key", sample_key)
    if keys == [groupby]:
        raise ValueError(
            f"`sample_key` is `groupby` itself ({groupby!r}). Name the column of donors or samples."
        )
    # Without the group in it, a donor keeps one name on both sides, and so pairs.
    return read_factor(obs, "sample_key", [key for key in keys if key != groupby])


def _read_strata(obs: pd.DataFrame, within: object) -> Factor:
    if within is None:
        return Factor(keys=[], codes=np.zeros(len(obs), np.intp), levels=[""])
    return read_factor(obs, "within", within)


def _read_covariates(obs: pd.DataFrame, covariates: object) -> dict[str, np.ndarray]:
    is_empty_list = (
        pd.api.types.is_list_like(covariates) and isinstance(covariates, Sized) and not len(covariates)
    )
    if covariates is None or is_empty_list:
        return {}
    return {key: _read_covariate(obs[key]) for key in obs_columns(obs, "covariates", covariates)}


def _read_covariate(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return _quantity("covariates", column)
    values = as_categories(column)
    if len(values.categories) > MAX_CLASSES:
        raise ValueError(
            f"`covariates`: {column.name!r} has more than {MAX_CLASSES} categories. Leave it out."
        )
    return values.codes.astype(np.intp)


def _quantity(name: str, column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        cell = column.index[np.isinf(values).argmax()]
        raise ValueError(
            f"`{name}`: {column.name!r} is infinite in cell {cell!r}. Set it to NaN to leave it out."
        )
    return values

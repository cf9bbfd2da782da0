"""Columns of ``obs`` as variables of a design."""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.codes import compact
from .._data.conventions import are_serial
from .._data.groups import Factor
from .._data.labels import MAX_CLASSES, as_categories, obs_columns


@dataclass(frozen=True)
class Variable:
    """Classes, or a quantity. A quantity's ``codes`` number its distinct values. -1 is a missing value."""

    key: str
    codes: np.ndarray
    levels: list[str]  # empty for a quantity
    values: np.ndarray | None = None
    is_serial: bool = False  # whether the classes are only counted off

    @classmethod
    def classes(cls, column: pd.Series) -> "Variable":
        categories = as_categories(column)
        levels = categories.categories.tolist()
        is_flag = len(levels) <= 2 and pd.api.types.is_numeric_dtype(column)  # no and yes
        is_serial = not is_flag and are_serial(levels)
        return cls(str(column.name), categories.codes.astype(np.intp), levels, is_serial=is_serial)

    @classmethod
    def quantity(cls, name: str, column: pd.Series) -> "Variable":
        """``name`` is that of the argument which asked for the column."""
        if not pd.api.types.is_numeric_dtype(column):
            raise ValueError(f"`{name}`: {column.name!r} holds no numbers, so it cannot be a quantity.")
        values = column.to_numpy(float, na_value=np.nan)
        if np.isinf(values).any():
            cell = column.index[np.isinf(values).argmax()]
            raise ValueError(
                f"`{name}`: {column.name!r} is infinite in cell {cell!r}. Set it to NaN to leave it out."
            )
        return cls(str(column.name), pd.factorize(values, sort=True)[0], [], values)

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0


def read_covariates(obs: pd.DataFrame, covariates: object) -> list[Variable]:
    is_empty = pd.api.types.is_list_like(covariates) and isinstance(covariates, Sized) and not len(covariates)
    if covariates is None or is_empty:
        return []
    return [_read_covariate(obs[key]) for key in obs_columns(obs, "covariates", covariates)]


def _read_covariate(column: pd.Series) -> Variable:
    if pd.api.types.is_numeric_dtype(column):
        return Variable.quantity("covariates", column)
    variable = Variable.classes(column)
    if len(variable.levels) > MAX_CLASSES:
        raise ValueError(
            f"`covariates`: {column.name!r} has more than {MAX_CLASSES} categories. Leave it out."
        )
    return variable


def mixing(groups: np.ndarray, codes: np.ndarray) -> float:
    """How often two cells of one group differ in their code, over how often any two cells do.

    It is 0 if the groups fix the code, and about 1 if they say nothing of it, however small they are.
    """
    groups = compact(groups)
    pairs = compact(groups, codes)
    sizes = np.bincount(groups)[groups]
    has_company = sizes > 1
    differing = (sizes - np.bincount(pairs)[pairs])[has_company] / (sizes[has_company] - 1)
    by_chance = 1 - np.bincount(codes)[codes][has_company] / len(codes)
    return float(differing.sum() / by_chance.sum()) if by_chance.any() else 1.0


def main_codes(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each group, the code that most of its cells have."""
    pairs = compact(groups, codes)
    by_size = np.argsort(np.bincount(pairs)[pairs], kind="stable")
    main = np.zeros(groups.max() + 1, np.intp)
    main[groups[by_size]] = codes[by_size]  # the last to be written stays
    return main


def has_level(factor: Factor) -> np.ndarray:
    return factor.codes < len(factor.levels)

"""Read the columns of obs that a test of groups is about."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._core.args import choice, flag, listing
from ..._core.log import announce
from ..._data.groups import Factor, read_factor
from ..._data.labels import MAX_CLASSES, is_continuous, obs_columns
from ..._data.table import category_name
from ..._data.training import Source
from ..._study.read import as_quantity, columns_of
from ..._study.replicates import Search
from ..._study.variables import Variable, has_level, read_covariates


@dataclass(frozen=True, kw_only=True)
class GroupStudy:
    groups: Variable  # the reference has the code 0
    samples: Factor
    strata: Factor  # without `within`, one that has no keys
    covariates: list[Variable]

    @property
    def complete(self) -> np.ndarray:
        """Marks the cells that have a value in every column."""
        complete = self.groups.known & has_level(self.samples) & has_level(self.strata)
        for covariate in self.covariates:
            complete &= covariate.known
        return complete


def read_group_study(
    obs: pd.DataFrame,
    source: Callable[[], Source | None],
    groupby: object,
    *,
    sample_key: object,
    within: object,
    covariates: object,
    reference: object,
    regression: object,
) -> GroupStudy:
    """The values of the ``source`` help to tell whether samples repeat donors."""
    if not isinstance(groupby, str):
        raise TypeError(f"`groupby` must be the name of one obs column, not {groupby!r}.")
    obs_columns(obs, "groupby", groupby)
    samples = _read_samples(obs, sample_key, groupby)
    strata = _read_strata(obs, within)
    variables = read_covariates(obs, covariates)
    covariate_keys = [covariate.key for covariate in variables]
    for name, keys in (("within", strata.keys), ("covariates", covariate_keys)):
        if groupby in keys:
            raise ValueError(f"`{name}` holds {groupby!r}, which is `groupby` itself. Leave it out.")

    column = obs[groupby]
    rows = np.flatnonzero(column.notna())
    columns = columns_of(obs, source, rows, [groupby], strata)
    if regression is None:
        may_be_quantity = reference is None and len(rows) > 0
        regression = is_continuous(column) or (
            may_be_quantity and bool(as_quantity(columns, [groupby], samples))
        )
    groups = (
        _read_quantity(column, reference)
        if flag("regression", regression)
        else _read_groups(column, reference)
    )

    donors = Search(columns, groups).donors_of(samples)
    if donors is not samples:
        announce(
            f"The levels of {listing(samples.keys)} repeat those of {listing(donors.keys)}, which are "
            "therefore the units."
        )
    return GroupStudy(groups=groups, samples=donors, strata=strata, covariates=variables)


def _read_quantity(column: pd.Series, reference: object) -> Variable:
    if reference is not None:
        raise ValueError(
            f"`reference` needs categories, but obs[{column.name!r}] is read as a quantity. See `regression`."
        )
    return Variable.quantity("groupby", column)


def _read_groups(column: pd.Series, reference: object) -> Variable:
    groups = Variable.classes(column)
    levels = groups.levels
    if not 2 <= len(levels) <= MAX_CLASSES:
        raise ValueError(
            f"`groupby` needs 2 to {MAX_CLASSES} groups; obs[{column.name!r}] has {listing(levels)}."
        )
    if reference is None:
        return groups
    first = levels.index(choice("reference", category_name(reference), levels))
    moved = groups.codes + (groups.known & (groups.codes < first))
    codes = np.where(groups.codes == first, 0, moved)
    return replace(groups, codes=codes, levels=[levels[first], *levels[:first], *levels[first + 1 :]])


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

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import choice, listing, whole_number
from ..._core.codes import compact, indicator
from ..._core.log import announce
from ..._data.groups import Factor, read_factor
from ..._data.labels import MAX_CLASSES, as_categories, is_continuous, obs_columns
from ..._data.table import category_name
from ..._store.read import read
from ..._store.slots import DEFAULT_KEY
from .fair_samples import HOW_TO_HOLD_OUT, excluded_samples, is_known
from .group_test import compare_two, linear_test, with_intercept

_COLUMNS = ["group", "reference", "effect", "ci_low", "ci_high", "n_samples", "paired", "pval", "padj"]


class _Units(NamedTuple):
    """One row for each sample, in each group and stratum."""

    samples: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    scores: np.ndarray
    covariates: np.ndarray

    def take(self, rows: np.ndarray) -> _Units:
        return _Units(*(one[rows] for one in self))


def compare_groups(
    adata: AnnData,
    groupby: str,
    *,
    sample_key: str | Sequence[str],
    within: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    reference: str | None = None,
    min_cells: int = 10,
    key: str = DEFAULT_KEY,
) -> pd.DataFrame:
    """Test which concepts differ between groups, with the sample as the unit.

    Each sample's mean score goes into a linear model. Samples that have cells in both groups, such as a
    donor before and after treatment, are compared with themselves.

    If ``groupby`` is the label that the fit was trained on, a part or a recoding of it, or cannot be
    shown to be something else, only samples that the fit never saw count.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    groupby
        The ``obs`` column to test. Each category is compared with ``reference``. A continuous column
        with one value for each sample gets a slope.
    sample_key
        The column of independent units, such as donors, or several whose combinations they are.
    within
        Strata, usually cell types, each of which is tested by itself.
    covariates
        ``obs`` columns to adjust for. Numbers enter by each sample's mean, and categories by their shares.
    reference
        The category to compare with. By default the first.
    min_cells
        A sample needs this many cells to count in a group and stratum.
    key
        The fit to use.

    Returns
    -------
    A row for each concept, group and stratum that has enough samples: ``concept`` (its name), ``stratum``
    (with ``within``), ``group``, ``reference``, ``effect`` (the group's mean score less the reference's),
    ``ci_low`` and ``ci_high`` (95%), ``n_samples`` (a pair counts once), ``paired``, ``pval``, and ``padj``
    (Benjamini-Hochberg over the whole table). Nothing is written to ``adata``.
    """
    from scipy.stats import false_discovery_control

    result, obs, min_cells = read(adata, key), adata.obs, whole_number("min_cells", min_cells)
    groups, levels = _read_groups(obs, groupby, reference)
    samples = _read_samples(obs, sample_key, groupby)
    strata = Factor([], np.zeros(len(obs), np.intp), [""])
    strata = strata if within is None else read_factor(obs, "within", within)
    adjusted = _read_covariates(obs, covariates)
    for name, keys in (("within", strata.keys), ("covariates", adjusted)):
        if groupby in keys:
            raise ValueError(f"`{name}` holds {groupby!r}, which is `groupby` itself. Leave it out.")

    complete = [groups, *adjusted.values()]
    used = (samples.codes < len(samples.levels)) & (strata.codes < len(strata.levels))
    used &= np.logical_and.reduce([is_known(one) for one in complete])
    n_incomplete = int((~used).sum())
    if excluded := excluded_samples(result, groupby, groups, samples):
        used &= ~excluded.rows

    tables, skipped = [], []
    if used.any():
        units = _units(result.scores, samples, groups, strata, adjusted, np.flatnonzero(used), min_cells)
        for code, stratum in enumerate(strata.levels):
            for group, table in _tests(units.take(units.strata == code), groupby, levels):
                if table is None:
                    skipped.append(group if within is None else f"{group} in {stratum}")
                else:
                    tables.append(table.assign(concept=result.names, stratum=stratum, group=group))
    if not tables:
        needed = (
            f"Too few samples to test {groupby!r}: it takes two pairs, or two samples in each group, with "
            f"`min_cells`={min_cells} cells each"
        )
        needed += ", and more with `covariates`, none of which may fix the group." if adjusted else "."
        needed += f" {n_incomplete} cells lack a value in one of the columns." if n_incomplete else ""
        raise ValueError(f"{excluded.reason} {needed} {HOW_TO_HOLD_OUT}" if excluded else needed)
    if excluded:
        announce(excluded.reason)
    if n_incomplete:
        announce(f"Left out {n_incomplete} cells that lack a group, sample, stratum or covariate.")
    if skipped:
        announce(f"Too few samples to test {listing(skipped)}.")
    table = pd.concat(tables, ignore_index=True)
    table = table.assign(reference=levels[0] if levels else "", padj=false_discovery_control(table["pval"]))
    return table[["concept", *["stratum"] * (within is not None), *_COLUMNS]]


def _read_groups(obs: pd.DataFrame, groupby: Any, reference: Any) -> tuple[np.ndarray, list[str]]:
    """Codes and their levels, the reference first; or a quantity, and no levels."""
    if not isinstance(groupby, str):
        raise TypeError(f"`groupby` must be the name of one obs column, not {groupby!r}.")
    column = obs[obs_columns(obs, "groupby", groupby)[0]]
    if is_continuous(column):
        if reference is not None:
            raise ValueError(f"`reference` needs categories, but obs[{groupby!r}] is continuous.")
        return _numbers("groupby", column), []
    values = as_categories(column)
    if not 2 <= len(values.categories) <= MAX_CLASSES:
        raise ValueError(
            f"`groupby` needs 2 to {MAX_CLASSES} groups; obs[{groupby!r}] has {listing(values.categories)}."
        )
    if reference is not None:
        first = choice("reference", category_name(reference), values.categories)
        values = values.reorder_categories([first, *values.categories.drop(first)])
    return values.codes.astype(np.intp), values.categories.tolist()


def _read_samples(obs: pd.DataFrame, sample_key: Any, groupby: str) -> Factor:
    keys = obs_columns(obs, "sample_key", sample_key)
    if keys == [groupby]:
        raise ValueError(
            f"`sample_key` is `groupby` itself ({groupby!r}). Name the column of donors or samples."
        )
    # Without the group in it, a donor keeps one name on both sides, and so pairs.
    return read_factor(obs, "sample_key", [one for one in keys if one != groupby])


def _read_covariates(obs: pd.DataFrame, covariates: Any) -> dict[str, np.ndarray]:
    if covariates is None or (pd.api.types.is_list_like(covariates) and not len(covariates)):
        return {}
    found = {}
    for key in obs_columns(obs, "covariates", covariates):
        if pd.api.types.is_numeric_dtype(obs[key]):
            found[key] = _numbers("covariates", obs[key])
            continue
        found[key] = as_categories(obs[key]).codes.astype(np.intp)
        if found[key].max() >= MAX_CLASSES:
            raise ValueError(f"`covariates`: {key!r} has more than {MAX_CLASSES} categories. Leave it out.")
    return found


def _numbers(name: str, column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        cell = column.index[np.isinf(values).argmax()]
        raise ValueError(
            f"`{name}`: {column.name!r} is infinite in cell {cell!r}. Set it to NaN to leave it out."
        )
    return values


def _units(
    scores: np.ndarray,
    samples: Factor,
    groups: np.ndarray,
    strata: Factor,
    covariates: dict[str, np.ndarray],
    rows: np.ndarray,
    min_cells: int,
) -> _Units:
    described = samples.codes[rows], groups[rows], strata.codes[rows]
    is_quantity = groups.dtype.kind == "f"
    codes = compact(*(described[::2] if is_quantity else described))
    sizes, members = np.bincount(codes), indicator(codes).astype(float)
    some = np.zeros(len(sizes), np.intp)
    some[codes] = np.arange(len(codes))
    if is_quantity and (described[1][some][codes] != described[1]).any():
        raise ValueError(
            "`groupby` is continuous, so it needs one value for each sample. Cut it into categories, or "
            "give each cell its sample's mean."
        )
    columns = [np.zeros((len(sizes), 0))]
    for values in (one[rows] for one in covariates.values()):
        is_number = values.dtype.kind == "f"
        columns.append(members @ values[:, None] if is_number else (members @ indicator(values).T).toarray())
    units = _Units(
        described[0][some],
        described[1][some],
        described[2][some],
        members @ scores[rows] / sizes[:, None],
        # In single precision a constant's means are equal, whatever the order of the sum.
        (np.hstack(columns) / sizes[:, None]).astype(np.float32).astype(float),
    )
    return units.take(sizes >= min_cells)


def _tests(units: _Units, groupby: str, levels: list[str]) -> Iterator[tuple[str, pd.DataFrame | None]]:
    if not levels:
        table = linear_test(units.scores, units.groups, with_intercept(units.covariates))
        yield groupby, None if table is None else table.assign(paired=False)
    for code, level in enumerate(levels[1:], 1):
        two = units.take((units.groups == 0) | (units.groups == code))
        yield level, compare_two(two.scores, two.samples, two.groups == code, two.covariates)

"""Each sample's mean scores, and its role in a table from ``tl.compare_groups``."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.codes import compact, means_by
from .._data.labels import as_categories, combine
from .._store.read import Result
from .._study.variables import read_covariates
from ._colours import colours_of

# What `tl.compare_groups` asks of a sample by default. A mean of fewer cells is mostly noise.
LEAST_CELLS = 10


class Columns(NamedTuple):
    """The columns of obs that a test read."""

    groupby: str
    samples: list[str]
    within: list[str]
    covariates: list[str]


class Samples(NamedTuple):
    # A row for each sample in each group and stratum: `sample` and `stratum` as codes, `group` as a code or
    # a quantity. After a test, also whether the row is `tested` and `paired` in any comparison.
    units: pd.DataFrame
    scores: np.ndarray  # units × concepts
    groups: list[str]  # the reference first; empty for a quantity
    colours: list[str]  # of those
    strata: list[str]  # without `within`, one empty name


def tested_samples(result: Result, table: pd.DataFrame, columns: Columns, min_cells: int) -> Samples:
    """With their roles in the tests of the ``table``, which has a column ``stratum``."""
    reference = table["reference"].iloc[0]  # only a quantity has none
    samples = samples_of(result, columns, min_cells, is_quantity=not reference, reference=reference)
    return samples._replace(units=_with_roles(samples.units, table, samples.groups, samples.strata))


def samples_of(
    result: Result, columns: Columns, min_cells: int, *, is_quantity: bool, reference: str | None
) -> Samples:
    """Average the cells as the test does."""
    obs = result.adata.obs
    groups: list[str] = []
    colours: list[str] = []
    if is_quantity:
        values = obs[columns.groupby].to_numpy(float, na_value=np.nan)
    else:
        values, groups, colours = _groups(result, columns.groupby, reference)
    strata = combine(obs, columns.within) if columns.within else pd.Categorical(np.full(len(obs), ""))
    samples = combine(obs, columns.samples)
    is_complete = ~np.isnan(values) & (strata.codes >= 0) & (samples.codes >= 0)
    for covariate in read_covariates(obs, columns.covariates):
        is_complete &= covariate.known

    cells = pd.DataFrame({"sample": samples.codes, "stratum": strata.codes, "group": values})[is_complete]
    group_codes = np.unique_inverse(cells["group"]).inverse_indices
    codes = compact(cells["stratum"].to_numpy(), group_codes, cells["sample"].to_numpy())
    # In double precision, since a sample may have very many cells.
    scores, sizes = means_by(result.scores[is_complete].astype(float), codes)
    is_large = sizes >= min_cells
    examples = np.unique_all(codes).indices[is_large]
    units = cells.iloc[examples].reset_index(drop=True)

    shown = np.unique_inverse(units["stratum"])
    names = strata.categories[shown.values].tolist()
    units["stratum"] = shown.inverse_indices
    return Samples(units, scores[is_large], groups, colours, names)


def jitter(units: pd.DataFrame) -> np.ndarray:
    """From −0.5 to 0.5. A sample has one offset in all groups, so that only its scores tilt the lines."""
    offsets = np.random.default_rng(0).random(units["sample"].max() + 1) - 0.5
    return offsets[units["sample"]]


def _groups(result: Result, key: str, reference: str | None) -> tuple[np.ndarray, list[str], list[str]]:
    """Each cell's group, with NaN for none, and the groups' names and colours."""
    categories = as_categories(result.adata.obs[key])
    names = categories.categories.tolist()
    # A group has the colour that it has in other plots, whichever is the reference.
    colour_of = dict(zip(names, colours_of(result.adata, key, names), strict=True))
    names.sort(key=lambda name: name != reference)
    codes = categories.reorder_categories(names).codes
    return np.where(codes < 0, np.nan, codes), names, [colour_of[name] for name in names]


def _with_roles(
    units: pd.DataFrame, table: pd.DataFrame, groups: list[str], strata: list[str]
) -> pd.DataFrame:
    tested = np.zeros(len(units), bool)
    paired = np.zeros(len(units), bool)
    for comparison in table.drop_duplicates(["stratum", "group"]).itertuples():
        used = units[units["stratum"] == strata.index(comparison.stratum)]
        if groups:
            used = _compared(used, groups.index(comparison.group), paired=comparison.paired)
        tested[used.index] = True
        paired[used.index] |= comparison.paired
    return units.assign(tested=tested, paired=paired)


def _compared(units: pd.DataFrame, group: int, *, paired: bool) -> pd.DataFrame:
    """A paired test takes only pairs. Any other keeps a sample of both groups on the smaller side."""
    two = units[units["group"].isin([0, group])]
    has_partner = two["sample"].duplicated(keep=False)
    if paired:
        return two[has_partner]
    is_case = two["group"] == group
    is_on_larger_side = is_case if is_case.sum() > (~is_case).sum() else ~is_case
    return two[~(has_partner & is_on_larger_side)]

"""Refuse columns of a table that give the label away by saying which row or whose row it is."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import compact, means_by
from .._core.dense import to_dense
from .._core.rows import in_runs
from .._data import table
from .._data.conventions import JOIN_SUFFIX, SAMPLES, is_named, may_name_ids, names_kind, names_quantity
from .._data.labels import Labels, quantile_bins
from .._data.summary_rows import total_rows
from .._data.training import Source
from .variables import main_codes, mixing

# Rows are read in runs, which keep a counter's steps and a patient's visits together.
_RUNS = 10
_MOST_ROWS = 30_000
_MOST_VALUES = 2**22
_LEAST_ROWS = 500  # even of a very wide table

# A measurement repeats a value about half as often as it takes the next one. A counter hardly ever does.
_LEAST_STEPS = 25
_TIES_A_STEP = 0.05
_STEP_TOLERANCE = 0.01  # for rounding, in steps such as 0.1
# Joined files each count from their own start.
_MOST_RESTARTS = 10
# Few of a long file's rows still rise evenly, whereas a sorted measurement has tails: at most 0.98 if normal.
_EVENLY = 0.99
# A counter that follows the label less surely than this is noise, like any other idle column.
_CHANCE = 1e-3

# Under a name such as "patient", fewer levels are a flag or a kind.
_LEAST_NAMED_LEVELS = 4
# Without such a name or such values, it takes this many, and so many repeats that none is constant by luck.
_LEAST_LEVELS = 10
_LEAST_REPEATS = 20
_CONSTANT = 0.1  # mixing, which allows for a few mislabelled rows
_MOSTLY_CONSTANT = 0.5  # is enough under a name such as "case"
# More words than this under a name such as "subject" are people's names.
_MOST_KINDS = 20
# As in P7 and S-012.
_NUMBERED = r"\D*\d+"
# Neighbouring IDs differ in their label as any two do, which is 1 here. Neighbouring ages do not.
_ERRATIC = 0.5
_LEAST_OUTSIDE_MAIN_CLASS = 3  # levels; fewer are a rare category's effect

# Enough points for a trend, each of enough rows that a quantity's rare values do not hide it.
_TREND_BINS = 30
_LEAST_RANGE = 1e-6  # of mean ranks, below which they differ only by rounding

_OR_AS_IT_IS = "If it is a true feature and the rows are independent, pass `group_key=None`."


class Features:
    """Some labelled rows of a table's usable columns."""

    def __init__(self, source: Source, labels: Labels) -> None:
        self._matrix = source.matrix
        self._columns = np.flatnonzero(source.usable)
        most = int(np.clip(_MOST_VALUES // len(source.usable), _LEAST_ROWS, _MOST_ROWS))
        self.rows = _runs(np.flatnonzero(labels.labelled), most)

    @cached_property
    def values(self) -> np.ndarray:
        """Rows × columns."""
        parts = [to_dense(chunk)[:, self._columns] for _, chunk in self._matrix.chunks(self.rows)]
        return np.concatenate(parts, dtype=float)

    def check(self, labels: Labels, *, has_groups: bool) -> None:
        """If the study ``has_groups``, a column that is constant in each of them is tested as such."""
        var = self._matrix.var.iloc[self._columns]
        are_dates = var[table.DATES] if table.DATES in var else [False] * len(var)
        described = zip(var.index, self.values.T, table.listed(var, table.CATEGORIES), are_dates, strict=True)
        codes = labels.codes[self.rows]
        exact = codes if labels.values is None else pd.factorize(labels.values[self.rows])[0]
        if not table.is_marked_table(var):  # `from_dataframe` has seen the others
            self._check_totals(labels)
        for name, values, categories, is_date in described:
            known = np.isfinite(values)
            if not known.any():
                continue
            values = values[known]
            is_described = is_date or (names_quantity(name) if categories is None else names_kind(name))
            is_described = is_described and not may_name_ids(name)
            _check_copy(str(name), values, exact[known], labels.keys)
            levels = _Levels(values, categories, exact[known], codes[known])
            are_named = levels.are_named_samples(name)
            may_count = categories is None and not is_described and (may_name_ids(name) or _are_whole(values))
            if (
                may_count
                and not are_named
                and _counts_rows(values)
                and _tells(quantile_bins(values), codes[known])
            ):
                raise ValueError(
                    f"Column {name!r} counts the rows, which are ordered by the label, so it would give the "
                    f"label away. Name it in `index` or `obs_keys`, or leave it out by `mask_var`. "
                    f"{_OR_AS_IT_IS}"
                )
            if are_named:
                reason = "is named like patients or samples, and repeats"
            elif not has_groups and levels.are_samples(is_described=is_described, in_grid=self._is_grid):
                reason = "has values that repeat, each with one label, as a patient's visits do"
            else:
                continue
            raise ValueError(
                f"Column {name!r} {reason}. Such rows are not independent, and the model would learn who is "
                "who. Name the column of patients in `obs_keys` and pass it as `group_key`, or remove rows "
                f"that a join has doubled. {_OR_AS_IT_IS}"
            )

    @cached_property
    def _is_grid(self) -> bool:
        """Whether the rows are all combinations of the columns' values, as in a simulation."""
        n_levels = [len(np.unique(column)) for column in self.values.T]
        return len(n_levels) > 1 and math.prod(n_levels) <= len(self.rows)

    def _check_totals(self, labels: Labels) -> None:
        quantity = [] if labels.values is None else [labels.values[self.rows]]
        rows = self.rows[total_rows([*quantity, *self.values.T])]
        if len(rows):
            raise ValueError(
                f"Row {listing(self._matrix.obs_names[rows])} holds a total of other rows, not an "
                "observation. Remove every such row. If it is an observation, pass `group_key=None`."
            )


def _are_whole(values: np.ndarray) -> bool:
    return not (values % 1).any()


def _runs(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows[in_runs(len(rows), _RUNS, most // _RUNS)]


def _check_copy(name: str, values: np.ndarray, label: np.ndarray, keys: list[str]) -> None:
    stem = re.sub(JOIN_SUFFIX, "", name)
    if all(stem != re.sub(JOIN_SUFFIX, "", key) for key in keys):
        return
    levels = pd.factorize(values)[0]
    if compact(levels, label).max() == levels.max() == compact(label).max() > 0:
        raise ValueError(f"Column {name!r} is a copy of the label, as a join leaves. Name it in `obs_keys`.")


def _counts_rows(values: np.ndarray) -> bool:
    steps = np.diff(values)
    if len(steps) < _LEAST_STEPS:
        return False
    steps = steps * np.sign(np.median(steps))
    rises = steps[steps >= 0]
    if len(steps) - len(rises) <= _MOST_RESTARTS and _are_regular(rises):
        return True
    if (steps > 0).all() and _are_whole(values):
        return bool(abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > _EVENLY)
    return _are_regular(np.diff(np.sort(values)))  # the rows may have been shuffled since


def _are_regular(steps: np.ndarray) -> bool:
    n_ties = (steps == 0).sum()
    smallest = steps.min(where=steps > 0, initial=np.inf)
    n_smallest = (steps < smallest * (1 + _STEP_TOLERANCE)).sum() - n_ties
    return bool(n_smallest >= _LEAST_STEPS and n_ties <= _TIES_A_STEP * n_smallest)


def _tells(levels: np.ndarray, codes: np.ndarray) -> bool:
    """Whether rows of one level have the same label more often than others."""
    from scipy import stats  # slow to import

    counts = stats.contingency.crosstab(levels, codes).count
    return bool(stats.chi2_contingency(counts).pvalue < _CHANCE)


@dataclass(frozen=True)
class _Levels:
    """A column's known values. ``codes`` are the classes or bins of the ``label``."""

    values: np.ndarray
    categories: list[str] | None
    label: np.ndarray
    codes: np.ndarray

    def are_named_samples(self, name: object) -> bool:
        is_sure = is_named(name, SAMPLES)
        if not (is_sure or may_name_ids(name)) or not _are_whole(self.values):
            return False
        levels = np.unique_inverse(self.values).inverse_indices
        n_levels = int(levels.max()) + 1
        if not _LEAST_NAMED_LEVELS <= n_levels < len(levels):
            return False
        if not is_sure:
            return len(levels) - n_levels >= _LEAST_REPEATS and mixing(levels, self.label) < _MOSTLY_CONSTANT
        # A few words that the label does not follow are kinds, as school subjects are.
        are_words = self.categories is not None and not self._are_numbered and n_levels <= _MOST_KINDS
        return not are_words or _tells(levels, self.codes)

    def are_samples(self, *, is_described: bool, in_grid: bool) -> bool:
        """Under any name. It ``is_described`` if the name is that of a quantity or a kind."""
        found = np.unique_all(self.values)
        repeats = found.counts[found.inverse_indices] > 1
        n_levels = int((found.counts > 1).sum())
        if (
            n_levels < _LEAST_NAMED_LEVELS
            or repeats.mean() < 0.5
            or repeats.sum() - n_levels < _LEAST_REPEATS
        ):
            return False
        levels = compact(found.inverse_indices[repeats])
        if mixing(levels, self.label[repeats]) > _CONSTANT:
            return False
        classes = main_codes(levels, self.codes[repeats])
        sizes = np.unique_counts(classes).counts
        if n_levels < 2 * len(sizes) or n_levels - sizes.max() < _LEAST_OUTSIDE_MAIN_CLASS:
            return False
        # A category may fix the label too, but its rows are many and lie all over the file.
        are_together = bool(np.count_nonzero(np.diff(levels)) < 2 * n_levels)
        are_many = n_levels >= _LEAST_LEVELS
        are_small = are_many and n_levels > np.sqrt(len(levels)) / 2
        if self.categories is not None:
            return not is_described and (are_small or (are_together and (are_many or self._are_numbered)))
        may_be_ids = are_together and not is_described and not in_grid and _are_whole(found.values)
        if _erraticness(classes) > _ERRATIC:
            return bool(are_small or may_be_ids)
        # A label that follows the numbers is the effect of a quantity, unless they only count off blocks.
        count_off = found.values[0] in (0, 1) and np.ptp(found.values) < len(found.values)
        return bool(may_be_ids and are_many and count_off)

    @property
    def _are_numbered(self) -> bool:
        return all(re.fullmatch(_NUMBERED, name) for name in self.categories or ())


def _erraticness(classes: np.ndarray) -> float:
    """How often neighbours differ, over how often any two do."""
    shares = np.bincount(classes) / len(classes)
    return float(np.mean(np.diff(classes) != 0) / (1 - shares @ shares))


def follows_order(features: np.ndarray, label: np.ndarray) -> bool:
    """Whether some feature rises or falls with a label of numbers, as none does with arbitrary codes."""
    ranks = pd.DataFrame(features).rank(pct=True).fillna(0.5).to_numpy()
    means = means_by(ranks, quantile_bins(label, _TREND_BINS)).means
    means = means[:, np.ptp(means, axis=0) > _LEAST_RANGE]
    if not means.size:
        return False
    from scipy import stats  # slow to import

    trends = stats.pearsonr(means, np.arange(len(means))[:, None], axis=0)
    return bool(trends.pvalue.min() * means.shape[1] < _CHANCE)

"""Refuse columns of a table that give the label away by saying which row or whose row it is."""

import re
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from .._core.codes import compact, means_by
from .._core.dense import to_dense
from .._data import table
from .._data.conventions import JOIN_SUFFIX, SAMPLES, is_named, names_quantity
from .._data.labels import Labels, quantile_bins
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
# Under any other name it takes this many levels, and so many repeats that none is constant by luck.
_LEAST_LEVELS = 10
_LEAST_REPEATS = 20
_CONSTANT = 0.1  # mixing, which allows for a few mislabelled rows
# Neighbouring IDs differ in their label as any two do, which is 1 here. Neighbouring ages do not.
_ERRATIC = 0.5
_LEAST_OUTSIDE_MAIN_CLASS = 3  # levels; fewer are a rare category's effect

# Enough points for a trend, each of enough rows that a quantity's rare values do not hide it.
_TREND_BINS = 30
_LEAST_RANGE = 1e-6  # of mean ranks, below which they differ only by rounding

_OR_AS_IT_IS = "If it is a true feature and the rows are independent, pass `group_key=None`."


type _Kind = Literal["category", "quantity", "number"]  # a number may be a quantity or an ID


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
        for name, values, categories, is_date in described:
            known = np.isfinite(values)
            if not known.any():
                continue
            values = values[known]
            kind = _kind(name, categories, is_date)
            _check_copy(str(name), values, exact[known], labels.keys)
            if categories is None and not is_date and _counts_rows(values) and _tells(values, codes[known]):
                raise ValueError(
                    f"Column {name!r} counts the rows, which are ordered by the label, so it would give the "
                    f"label away. Name it in `index` or `obs_keys`, or leave it out by `mask_var`. "
                    f"{_OR_AS_IT_IS}"
                )
            if _names_samples(name, values):
                reason = "is named like patients or samples, and repeats"
            elif not has_groups and _holds_samples(values, exact[known], codes[known], kind):
                reason = "has many values that repeat, each with one label, as a patient's visits do"
            else:
                continue
            raise ValueError(
                f"Column {name!r} {reason}. Such rows are not independent, and the model would learn who is "
                "who. Name the column of patients in `obs_keys` and pass it as `group_key`, or remove rows "
                f"that a join has doubled. {_OR_AS_IT_IS}"
            )


def _kind(name: object, categories: list[str] | None, is_date: bool) -> _Kind:
    if categories is not None:
        return "category"
    return "quantity" if is_date or names_quantity(name) else "number"


def _runs(rows: np.ndarray, most: int) -> np.ndarray:
    if len(rows) <= most:
        return rows
    run = np.arange(most // _RUNS)
    starts = np.linspace(0, len(rows) - len(run), _RUNS).astype(int)
    return rows[np.unique(starts[:, None] + run)]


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
    if (steps > 0).all() and not (values % 1).any():
        return bool(abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > _EVENLY)
    return _are_regular(np.diff(np.sort(values)))  # the rows may have been shuffled since


def _are_regular(steps: np.ndarray) -> bool:
    n_ties = (steps == 0).sum()
    smallest = steps.min(where=steps > 0, initial=np.inf)
    n_smallest = (steps < smallest * (1 + _STEP_TOLERANCE)).sum() - n_ties
    return bool(n_smallest >= _LEAST_STEPS and n_ties <= _TIES_A_STEP * n_smallest)


def _tells(values: np.ndarray, codes: np.ndarray) -> bool:
    """Whether rows with near values have the same label more often than others."""
    from scipy import stats  # slow to import

    counts = stats.contingency.crosstab(quantile_bins(values), codes).count
    return bool(stats.chi2_contingency(counts).pvalue < _CHANCE)


def _names_samples(name: object, values: np.ndarray) -> bool:
    if not is_named(name, SAMPLES) or (values % 1).any():
        return False
    return _LEAST_NAMED_LEVELS <= len(np.unique(values)) < len(values)


def _holds_samples(values: np.ndarray, label: np.ndarray, codes: np.ndarray, kind: _Kind) -> bool:
    """``codes`` are the classes or bins of the ``label``."""
    found = np.unique_all(values)
    repeats = found.counts[found.inverse_indices] > 1
    n_levels = (found.counts > 1).sum()
    if n_levels < _LEAST_LEVELS or repeats.mean() < 0.5 or repeats.sum() - n_levels < _LEAST_REPEATS:
        return False
    levels = compact(found.inverse_indices[repeats])
    if mixing(levels, label[repeats]) > _CONSTANT:
        return False
    classes = main_codes(levels, codes[repeats])
    sizes = np.unique_counts(classes).counts
    if n_levels < 2 * len(sizes) or n_levels - sizes.max() < _LEAST_OUTSIDE_MAIN_CLASS:
        return False
    # A category may fix the label too, but its rows are many and lie all over the file.
    are_together = np.count_nonzero(np.diff(levels)) < 2 * n_levels
    if are_together and kind != "quantity":
        return True
    are_small = n_levels > np.sqrt(len(levels)) / 2
    return bool(are_small and (kind == "category" or _erraticness(classes) > _ERRATIC))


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

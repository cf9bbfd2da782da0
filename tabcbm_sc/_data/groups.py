"""Read the columns that structure a study: groups, batches and strata."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up
from .._core.log import announce
from .conventions import SAMPLES, is_named
from .labels import MAX_CLASSES, Labels, as_categories, combine, obs_columns

# In a regression, two groups to train on and two to validate on, since a slope needs two values.
_LEAST_REGRESSION_GROUPS = 4


@dataclass(frozen=True)
class Factor:
    """The levels of one or several columns. A row without a level has the code ``len(levels)``."""

    keys: list[str]
    codes: np.ndarray
    levels: list[str]


def read_factor(obs: pd.DataFrame, name: str, keys: object, levels: Sequence[str] | None = None) -> Factor:
    """Read an argument's columns, with their own levels or with those of a model."""
    columns = obs_columns(obs, name, keys)
    joined = combine(obs, columns)
    levels = joined.categories.tolist() if levels is None else list(levels)
    level_of_category = pd.Index(levels, dtype=object).get_indexer(joined.categories)
    codes = look_up(level_of_category, joined.codes)
    return Factor(columns, np.where(codes < 0, len(levels), codes), levels)


def read_groups(obs: pd.DataFrame, group_key: object, labels: Labels) -> Factor | None:
    if isinstance(group_key, str) and group_key == "auto":
        return _conventional_groups(obs, labels)
    return None if group_key is None else read_factor(obs, "group_key", group_key)


def read_batches(obs: pd.DataFrame, batch_key: object, labels: Labels) -> Factor | None:
    if batch_key is None:
        return None
    batches = _read_limited(obs, "batch_key", batch_key)
    codes = batches.codes[labels.labelled]
    if any(_is_constant_within(codes, part) for part in _label_parts(obs, labels)):
        raise ValueError(
            f"The label is constant within each level of `batch_key` ({listing(batches.keys)}), so removing "
            "the batch would remove the label. If these are donors or samples, pass them as `group_key`."
        )
    return batches


def read_strata(obs: pd.DataFrame, within: object, labels: Labels) -> Factor | None:
    if within is None:
        return None
    strata = _read_limited(obs, "within", within)
    labelled = labels.labelled
    if _is_constant_within(strata.codes[labelled], labels.codes[labelled]):
        raise ValueError(
            f"The label is constant inside each level of `within` ({listing(strata.keys)}), so there is "
            "nothing to explain there. `within` takes strata such as cell types, and the label a condition."
        )
    return strata


def _read_limited(obs: pd.DataFrame, name: str, keys: object) -> Factor:
    factor = read_factor(obs, name, keys)
    if len(factor.levels) > MAX_CLASSES:
        raise ValueError(
            f"`{name}` ({listing(factor.keys)}) has {len(factor.levels)} levels; the limit is {MAX_CLASSES}."
        )
    return factor


def _conventional_groups(obs: pd.DataFrame, labels: Labels) -> Factor | None:
    """The coarsest column that is named like samples and carries the label, if there is one."""
    keys = [key for key in obs if key not in labels.keys and is_named(key, SAMPLES)]
    candidates = [read_factor(obs, "group_key", key) for key in keys]
    found = [groups for groups in candidates if _carries_label(groups, obs, labels)]
    if not found:
        return None
    coarsest = min(found, key=lambda groups: len(groups.levels))
    announce(
        f"The label is constant within obs[{coarsest.keys[0]!r}], so whole groups are held out for "
        "validation. Pass `group_key=None` to split by cell."
    )
    return coarsest


def _carries_label(groups: Factor, obs: pd.DataFrame, labels: Labels) -> bool:
    """Whether a label column is constant within the groups, and there are enough of them to hold some out."""
    codes = groups.codes[labels.labelled]
    has_group = codes < len(groups.levels)
    first_rows = np.unique_all(codes).indices
    is_unique_to_rows = len(first_rows) == len(codes)
    if is_unique_to_rows or not has_group.any():
        return False
    for part in _label_parts(obs, labels):
        has_enough = _has_enough_groups(part[first_rows], regression=labels.values is not None)
        if has_enough and _is_constant_within(codes[has_group], part[has_group]):
            return True
    return False


def _has_enough_groups(class_of_group: np.ndarray, *, regression: bool) -> bool:
    """With classes, at least two and at least half of them must have a group to spare."""
    if regression:
        return len(class_of_group) >= _LEAST_REGRESSION_GROUPS
    groups_in_class = np.unique_counts(class_of_group).counts
    n_replicated = (groups_in_class > 1).sum()
    return bool(n_replicated >= max(2, len(groups_in_class) / 2))


def _label_parts(obs: pd.DataFrame, labels: Labels) -> list[np.ndarray]:
    """The codes of each label column that varies, on the labelled rows."""
    columns = [labels.codes]
    if len(labels.keys) > 1:
        columns = [as_categories(obs[key]).codes for key in labels.keys]
    parts = [codes[labels.labelled] for codes in columns]
    return [part for part in parts if np.ptp(part)]


def _is_constant_within(codes: np.ndarray, values: np.ndarray) -> bool:
    """Whether all rows with one code have one value."""
    some_value = np.zeros(codes.max() + 1, values.dtype)
    some_value[codes] = values
    return bool((some_value[codes] == values).all())

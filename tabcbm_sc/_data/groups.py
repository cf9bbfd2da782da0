"""Read the columns that structure a study: groups, batches and strata."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up
from .labels import MAX_CLASSES, Labels, as_categories, combine, obs_columns
from .table import category_name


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
    # An earlier fit's levels may have the spaces around them that columns now lose.
    positions = {category_name(level): position for position, level in enumerate(levels)}
    level_of_category = np.array([positions.get(name, -1) for name in joined.categories], np.intp)
    codes = look_up(level_of_category, joined.codes)
    return Factor(columns, np.where(codes < 0, len(levels), codes), levels)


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
    if labels.keys and _is_constant_within(strata.codes[labelled], labels.codes[labelled]):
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

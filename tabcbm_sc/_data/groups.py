"""Read the columns that structure a study: groups, batches and strata."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up
from .._core.log import announce
from .conventions import SAMPLES, is_named
from .labels import MAX_CLASSES, Labels, as_categories, combine, obs_columns


@dataclass(frozen=True)
class Factor:
    """The levels of one or several columns. A row without a level has the code ``len(levels)``."""

    keys: list[str]
    codes: np.ndarray
    levels: list[str]


def read_factor(obs: pd.DataFrame, name: str, keys: Any, levels: Sequence[str] | None = None) -> Factor:
    """Read an argument's columns, with their own levels or with those of a model."""
    keys = obs_columns(obs, name, keys)
    joined = combine(obs, keys)
    levels = joined.categories.tolist() if levels is None else list(levels)
    codes = look_up(pd.Index(levels, dtype=object).get_indexer(joined.categories), joined.codes)
    return Factor(keys, np.where(codes < 0, len(levels), codes), levels)


def _nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether ``outer`` is constant within each level of ``inner``."""
    some = np.zeros(inner.max() + 1, outer.dtype)
    some[inner] = outer
    return bool((some[inner] == outer).all())


def _label_parts(obs: pd.DataFrame, labels: Labels) -> list[np.ndarray]:
    """The codes of each label column that varies, on the labelled rows."""
    parts = [as_categories(obs[key]).codes for key in labels.keys] if len(labels.keys) > 1 else [labels.codes]
    return [part for part in (part[labels.codes >= 0] for part in parts) if np.ptp(part)]


def read_groups(obs: pd.DataFrame, group_key: Any, labels: Labels) -> Factor | None:
    if isinstance(group_key, str) and group_key == "auto":
        return _conventional_groups(obs, labels)
    return None if group_key is None else read_factor(obs, "group_key", group_key)


def _conventional_groups(obs: pd.DataFrame, labels: Labels) -> Factor | None:
    labelled, found = labels.codes >= 0, []
    for key in obs:
        if key in labels.keys or not is_named(key, SAMPLES):
            continue
        groups = read_factor(obs, "group_key", key)
        codes = groups.codes[labelled]
        named, first = codes < len(groups.levels), np.unique(codes, return_index=True)[1]
        for part in _label_parts(obs, labels) if named.any() and len(first) < len(codes) else ():
            counts = np.unique(part[first], return_counts=True)[1]
            several = (
                len(first) >= 4
                if labels.values is not None
                else (counts > 1).sum() >= max(2, len(counts) / 2)
            )
            if several and _nested(codes[named], part[named]):
                found.append(groups)
    if not found:
        return None
    groups = min(found, key=lambda one: len(one.levels))
    announce(
        f"The label is constant within obs[{groups.keys[0]!r}], so whole groups are held out for validation. "
        "Pass `group_key=None` to split by cell."
    )
    return groups


def read_batches(obs: pd.DataFrame, batch_key: Any, labels: Labels) -> Factor | None:
    if batch_key is None:
        return None
    batches = _limited("batch_key", read_factor(obs, "batch_key", batch_key))
    if any(_nested(batches.codes[labels.codes >= 0], part) for part in _label_parts(obs, labels)):
        raise ValueError(
            f"The label is constant within each level of `batch_key` ({listing(batches.keys)}), so removing "
            "the batch would remove the label. If these are donors or samples, pass them as `group_key`."
        )
    return batches


def read_strata(obs: pd.DataFrame, within: Any, labels: Labels) -> Factor | None:
    if within is None:
        return None
    strata = _limited("within", read_factor(obs, "within", within))
    labelled = labels.codes >= 0
    if _nested(strata.codes[labelled], labels.codes[labelled]):
        raise ValueError(
            f"The label is constant inside each level of `within` ({listing(strata.keys)}), so there is "
            "nothing to explain there. `within` takes strata such as cell types, and the label a condition."
        )
    return strata


def _limited(name: str, factor: Factor) -> Factor:
    if len(factor.levels) > MAX_CLASSES:
        raise ValueError(
            f"`{name}` ({listing(factor.keys)}) has {len(factor.levels)} levels; the limit is {MAX_CLASSES}."
        )
    return factor

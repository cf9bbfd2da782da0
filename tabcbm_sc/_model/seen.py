"""Remember which samples a fit saw, without storing their names.

A fit cannot know which column will later be called the sample, so it keeps digests of the levels of
every column that could be one, column by column.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.codes import look_up
from .._data.conventions import INDIVIDUALS, SAMPLES, is_named
from .._data.labels import as_categories
from .._data.table import category_name

_SAMPLES = (*SAMPLES, "library")
_ANNOTATION = re.compile("leiden|louvain|cluster|cell.?type|phase", re.IGNORECASE)
_MOST_SAMPLES, _MOST_OTHER_LEVELS = 100_000, 5000
_UNRECORDED = -1


class Seen(NamedTuple):
    rows: np.ndarray  # the cells of samples that the fit saw
    columns: list[str]  # the reference's columns in which they were found
    unrecorded: list[str]  # its sample columns whose levels were too many to keep
    identified: bool  # whether it had a column that is known to name samples


def digests(levels: Iterable[str]) -> np.ndarray:
    hashed = b"".join(hashlib.blake2b(level.encode(), digest_size=8).digest() for level in levels)
    return np.frombuffer(hashed, "<i8").copy()


def seen_levels(obs: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns' names, how many levels each has, and the digests of those levels end to end."""
    found = [_level_digests(column, is_named(name, _SAMPLES)) for name, column in obs.items()]
    return {
        "columns": np.array([str(name) for name in obs], object),
        "sizes": np.array([_UNRECORDED if one is None else len(one) for one in found], np.int64),
        "digests": np.concatenate([np.zeros(0, np.int64), *(one for one in found if one is not None)]),
    }


def _level_digests(column: pd.Series, names_samples: bool) -> np.ndarray | None:
    """``None`` for a column with so many levels that they are measurements or the names of rows."""
    most = min(len(column) // 2, _MOST_SAMPLES if names_samples else _MOST_OTHER_LEVELS)
    try:
        # A glance spares the full pass over such a column.
        if column.iloc[:: max(len(column) // (2 * most + 1), 1)].nunique() > most:
            return None
        levels = pd.Series(column.unique()).dropna()
    except TypeError:  # lists and the like
        return None
    return np.unique(digests(category_name(one) for one in levels)) if len(levels) <= most else None


def seen_samples(uns: Mapping[str, Any], obs: pd.DataFrame, sample_keys: list[str]) -> Seen:
    """Find the cells whose sample, or whose donor, is among those that a fit saw."""
    stored, params = uns["model"]["seen"], uns["params"]
    sizes = np.asarray(stored["sizes"])
    parts = np.split(np.asarray(stored["digests"]), np.cumsum(sizes.clip(0))[:-1])
    levels = dict(zip(stored["columns"], parts, strict=True))
    groups, labels = list(params.get("group_key", ())), [*params["label_key"], *params.get("within", ())]
    samples = [name for name in levels if name in groups or is_named(name, _SAMPLES)]
    others = [name for name in levels if name not in labels and not _ANNOTATION.search(name)]
    matched: list[str] = []
    asked: list[str] = []

    def lookup(key: str, *, by_name_only: bool = False) -> np.ndarray:
        values = as_categories(obs[key])
        names, hashed = values.categories, digests(values.categories)
        if key in levels:
            likely = [key]
        else:  # renamed: a column that obs still has is another one, unless this is its copy
            likely = [one for one in samples or others if one not in obs or _same(obs[one], values)]
        asked.extend(one for one in likely if one == key or one in samples)
        # Any column may have a "1" or a "B", but hardly a "P1043" that means something else.
        distinctive = np.array([len(name) > 3 and not name.isdigit() for name in names], bool)
        found = np.zeros(len(names), bool)
        for name in likely if by_name_only else dict.fromkeys([*likely, *others]):
            hits = np.isin(hashed, levels[name]) & (distinctive | (name in likely))
            matched.extend([name] * bool(hits.any()))
            found |= hits
        return look_up(found, values.codes, missing=False)

    rows = np.logical_and.reduce([lookup(key) for key in sample_keys])
    # A new sample of a known donor is not new to the model.
    donors = [[name] for name in levels if is_named(name, INDIVIDUALS) and name not in groups]
    for keys in (*donors, groups):
        if keys and set(keys) <= set(obs) and keys != sample_keys:
            rows |= np.logical_and.reduce([lookup(key, by_name_only=True) for key in keys])
    skipped = set(np.asarray(stored["columns"])[sizes == _UNRECORDED])
    return Seen(rows, list(dict.fromkeys(matched)), sorted(skipped.intersection(asked)), bool(asked))


def _same(column: pd.Series, values: pd.Categorical) -> bool:
    other = as_categories(column)
    recoded = look_up(values.categories.get_indexer(other.categories), other.codes)
    return bool((recoded == values.codes).all())

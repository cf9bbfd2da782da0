"""Recognise the samples that a fit saw, by the digests that its model keeps."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._core.codes import look_up
from ..._data.conventions import INDIVIDUALS, is_named
from ..._data.labels import as_categories
from ..._model.model import Model
from ..._model.seen import SAMPLE_WORDS, digests

_ANNOTATION = re.compile("leiden|louvain|cluster|cell.?type|phase", re.IGNORECASE)


class Seen(NamedTuple):
    rows: np.ndarray  # the cells of samples that the fit saw
    columns: list[str]  # the reference's columns in which they were found
    unrecorded: list[str]  # its sample columns whose levels were too many to keep
    identified: bool  # whether it had a column that is known to name samples


def seen_samples(model: Model, obs: pd.DataFrame, sample_keys: list[str]) -> Seen:
    """Find the cells whose sample, or whose donor, is among those that a fit saw."""
    levels = model.seen.by_column()
    groups = model.params.group_key
    labels = [*model.params.label_key, *model.params.within]
    samples = [name for name in levels if name in groups or is_named(name, SAMPLE_WORDS)]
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
    skipped = set(model.seen.unrecorded)
    return Seen(rows, list(dict.fromkeys(matched)), sorted(skipped.intersection(asked)), bool(asked))


def _same(column: pd.Series, values: pd.Categorical) -> bool:
    other = as_categories(column)
    recoded = look_up(values.categories.get_indexer(other.categories), other.codes)
    return bool((recoded == values.codes).all())

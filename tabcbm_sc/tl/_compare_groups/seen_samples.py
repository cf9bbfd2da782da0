"""Recognise the samples that a fit saw, by the digests that its model keeps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._core.codes import look_up
from ..._data.conventions import INDIVIDUALS, SAMPLES, is_named, names_cells
from ..._data.labels import as_categories
from ..._model.model import Model
from ..._model.seen import digests

# Any column may have a "1" or a "B", but hardly a "P1043" that means something else.
_LEAST_DISTINCTIVE_LENGTH = 4


class Seen(NamedTuple):
    rows: np.ndarray  # marks the cells of samples that the fit saw
    columns: list[str]  # the reference's columns in which they were found
    unrecorded: list[str]  # its sample columns whose levels were too many to keep
    identified: bool  # whether it had a column that is known to name samples


class _Reference(NamedTuple):
    """The columns of the obs that the model was fitted on."""

    digests: dict[str, np.ndarray]  # of each column's levels
    sample_columns: list[str]  # those that are known to name samples
    possible_columns: list[str]  # those that could

    @classmethod
    def of(cls, model: Model) -> "_Reference":
        params = model.params
        by_column = model.seen.by_column()
        labels = [*params.label_key, *params.within]
        samples = [name for name in by_column if name in params.group_key or is_named(name, SAMPLES)]
        possible = [name for name in by_column if name not in labels and not names_cells(name)]
        return cls(by_column, samples, possible)


class _Found(NamedTuple):
    """Where the levels of one column of obs were found in the reference."""

    rows: np.ndarray  # marks the cells whose level was found
    columns: list[str]  # the reference's columns that have such a level
    counterparts: list[str]  # its columns that were searched, and have this one's name or name samples


def seen_samples(model: Model, obs: pd.DataFrame, sample_keys: list[str]) -> Seen:
    """Find the cells whose sample, or whose donor, is among those that a fit saw."""
    reference = _Reference.of(model)
    groups = model.params.group_key
    # A new sample of a known donor is not new to the model.
    donors = [[name] for name in reference.digests if is_named(name, INDIVIDUALS) and name not in groups]
    other_keys = [
        keys for keys in (*donors, groups) if keys and set(keys) <= set(obs) and keys != sample_keys
    ]

    rows = np.zeros(len(obs), bool)
    columns = []
    counterparts = set()
    for keys in (sample_keys, *other_keys):
        in_every_key = np.ones(len(obs), bool)
        for key in keys:
            found = _find(reference, obs, key, anywhere=keys == sample_keys)
            in_every_key &= found.rows
            columns += found.columns
            counterparts.update(found.counterparts)
        rows |= in_every_key
    return Seen(
        rows=rows,
        columns=list(dict.fromkeys(columns)),
        unrecorded=sorted(counterparts.intersection(model.seen.unrecorded)),
        identified=bool(counterparts),
    )


def _find(reference: _Reference, obs: pd.DataFrame, key: str, *, anywhere: bool) -> _Found:
    """Look for a column's levels in its likely origins and, if ``anywhere``, for distinctive ones in all."""
    values = as_categories(obs[key])
    hashed = digests(values.categories)
    is_distinctive = np.array([_is_distinctive(level) for level in values.categories], bool)
    likely = _likely_origins(reference, obs, key, values)
    searched = [*likely, *reference.possible_columns] if anywhere else likely

    is_found = np.zeros(len(hashed), bool)
    columns = []
    for name in dict.fromkeys(searched):
        hits = np.isin(hashed, reference.digests[name])
        if name not in likely:
            hits &= is_distinctive
        if hits.any():
            columns.append(name)
        is_found |= hits
    counterparts = [name for name in likely if name == key or name in reference.sample_columns]
    return _Found(look_up(is_found, values.codes, missing=False), columns, counterparts)


def _is_distinctive(level: str) -> bool:
    return len(level) >= _LEAST_DISTINCTIVE_LENGTH and not level.isdigit()


def _likely_origins(reference: _Reference, obs: pd.DataFrame, key: str, values: pd.Categorical) -> list[str]:
    """The reference's column of this name, or those that may have been renamed to it."""
    if key in reference.digests:
        return [key]
    candidates = reference.sample_columns or reference.possible_columns
    # A column that obs still has is another one, unless this is its copy.
    return [name for name in candidates if name not in obs or _is_same(obs[name], values)]


def _is_same(column: pd.Series, values: pd.Categorical) -> bool:
    other = as_categories(column)
    recoded = look_up(values.categories.get_indexer(other.categories), other.codes)
    return bool((recoded == values.codes).all())

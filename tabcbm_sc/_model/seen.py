"""Remember which samples a fit saw, without storing their names.

A fit cannot know which column will later be called the sample, so it keeps digests of the levels of
every column that could be one, column by column.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.conventions import SAMPLES, is_named
from .._data.table import category_name

# These bound the size of a model. A column that is named like samples may have more levels than another.
_MOST_SAMPLES = 100_000
_MOST_OTHER_LEVELS = 5000
_UNRECORDED = -1


class SeenLevels(NamedTuple):
    columns: np.ndarray  # the names of obs
    sizes: np.ndarray  # how many levels each has, or -1 if too many to record
    digests: np.ndarray  # of all those levels, end to end

    @classmethod
    def of(cls, obs: pd.DataFrame) -> "SeenLevels":
        found = [_level_digests(column, is_named(name, SAMPLES)) for name, column in obs.items()]
        recorded = [levels for levels in found if levels is not None]
        return cls(
            columns=np.array([str(name) for name in obs], object),
            sizes=np.array([_UNRECORDED if levels is None else len(levels) for levels in found], np.int64),
            digests=np.concatenate([np.zeros(0, np.int64), *recorded]),
        )

    @property
    def unrecorded(self) -> np.ndarray:
        return self.columns[self.sizes == _UNRECORDED]

    def by_column(self) -> dict[str, np.ndarray]:
        ends = np.cumsum(self.sizes.clip(0))
        return dict(zip(self.columns, np.split(self.digests, ends[:-1]), strict=True))


def digests(levels: Iterable[str]) -> np.ndarray:
    hashed = b"".join(hashlib.blake2b(level.encode(), digest_size=8).digest() for level in levels)
    return np.frombuffer(hashed, "<i8").copy()


def _level_digests(column: pd.Series, names_samples: bool) -> np.ndarray | None:
    """``None`` for a column with so many levels that they are measurements or the names of rows."""
    most = min(len(column) // 2, _MOST_SAMPLES if names_samples else _MOST_OTHER_LEVELS)
    # A glance at twice that many rows spares the full pass over such a column.
    glance = column.iloc[:: max(len(column) // (2 * most + 1), 1)]
    try:
        if glance.nunique() > most:
            return None
        levels = pd.Series(column.unique()).dropna()
    except TypeError:  # lists and the like
        return None
    if len(levels) > most:
        return None
    return np.unique(digests(category_name(level) for level in levels))

"""Remember which samples a fit saw, without storing their names."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._data.labels import as_categories

_MOST_LEVELS = 100_000


def digests(levels: Iterable[str]) -> np.ndarray:
    hashed = b"".join(hashlib.blake2b(level.encode(), digest_size=8).digest() for level in levels)
    return np.frombuffer(hashed, "<i8").copy()


def seen_levels(obs: pd.DataFrame) -> np.ndarray:
    """The digests of the levels of every column that could name samples, whatever it is called later."""
    found = [np.zeros(0, np.int64)]
    for _, column in obs.items():
        first = column.iloc[:1000]
        measured = pd.api.types.is_float_dtype(column) and (first.dropna() % 1).any()
        if not measured and column.astype(str if column.dtype == object else column.dtype).nunique() <= min(
            len(obs) / 2, _MOST_LEVELS
        ):
            found.append(digests(as_categories(column).categories))
    return np.unique(np.concatenate(found))

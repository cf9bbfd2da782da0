"""Bound the work on many rows."""

from math import ceil
from typing import TypeVar

import numpy as np

Rows = TypeVar("Rows", np.ndarray, range)


def evenly_spaced(rows: Rows, most: int) -> Rows:
    """Every n-th of the rows, from the first, so that at most ``most`` are left."""
    return rows[:: max(ceil(len(rows) / most), 1)]


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cut the rows into runs of at most ``size``."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]

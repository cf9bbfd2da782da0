"""Bound the work on many rows."""

from math import ceil
from typing import Any


def evenly_spaced(rows: Any, most: int) -> Any:
    """Every n-th of the rows, from the first, so that at most ``most`` are left."""
    return rows[:: max(ceil(len(rows) / most), 1)]

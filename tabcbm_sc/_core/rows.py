"""Choose, cut and rank rows."""

from math import ceil

import numpy as np


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    """Every n-th of the rows, so that at most ``most`` are left. Where classes matter, use ``scattered``."""
    return rows[:: max(ceil(len(rows) / most), 1)]


def scattered(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of the rows, one from each equal stretch, and the same places in every call.

    The place within a stretch varies, since every n-th row would be of one class if classes take turns.
    """
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def in_runs(n_rows: int, n_runs: int, length: int) -> np.ndarray:
    """The positions in evenly spaced runs of consecutive rows, which may overlap."""
    run = np.arange(min(length, n_rows))
    starts = np.linspace(0, n_rows - len(run), n_runs).astype(int)
    return np.unique(starts[:, None] + run)


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cut the rows into runs of at most ``size``."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def are_largest(values: np.ndarray, n: int) -> np.ndarray:
    """``ranks_from_top(values) < n``, without sorting."""
    if not 0 < n < len(values):
        return np.full(values.shape, n > 0)
    by_column = np.ascontiguousarray(values.T)
    bar = np.partition(by_column, -n)[..., -n, None]
    is_above = by_column > bar
    is_tied = by_column == bar
    room = n - is_above.sum(axis=-1, keepdims=True)
    return (is_above | is_tied & (is_tied.cumsum(axis=-1, dtype=np.int32) <= room)).T


def ranks_from_top(values: np.ndarray) -> np.ndarray:
    """Rank the rows in each column, with 0 for its largest value. Of equal values, the first wins."""
    order = np.argsort(np.ascontiguousarray(-values.T), kind="stable")
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(len(values)), axis=-1)
    return ranks.T

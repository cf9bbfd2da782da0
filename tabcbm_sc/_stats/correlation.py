"""Which concept follows which known program."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core.rows import blocks

_CHUNK_ROWS = 8192  # keeps the float64 copies in cache
# More than rounding, so that a program wins against its own negation.
_POSITIVE_BONUS = 1e-6


def as_columns(values: ArrayLike, name: str) -> np.ndarray:
    """Return a numeric matrix, with NaN for missing values. A vector becomes one column."""
    if isinstance(values, pd.DataFrame | pd.Series):
        values = values.to_numpy(dtype=np.float64, na_value=np.nan)  # nullable dtypes hold pd.NA
    array = np.asarray(values)
    if array.ndim not in (1, 2):
        raise ValueError(f"`{name}` must be a vector or a matrix, not of shape {array.shape}.")
    if array.dtype.kind != "f":
        array = array.astype(np.float64)
    return array[:, None] if array.ndim == 1 else array


def correlations(scores: ArrayLike, programs: ArrayLike) -> np.ndarray:
    """Pearson's r of each score with each program, as concepts × programs.

    Rows where a program is NaN are left out of that program's pairs. A pair with fewer than two
    rows, or with a side that is constant on them, gets 0.
    """
    x = as_columns(scores, "scores")
    y = as_columns(programs, "programs")
    if len(x) != len(y):
        raise ValueError(f"`scores` has {len(x)} rows but `programs` has {len(y)}.")
    if not np.isfinite(x).all():
        raise ValueError("`scores` must be finite.")
    if np.isinf(y).any():
        raise ValueError("`programs` must be finite or NaN.")

    r = np.zeros((x.shape[1], y.shape[1]))
    known = ~np.isnan(y)
    # Programs are mostly annotated on the same rows, and then share one pass.
    for columns in _equal_columns(known):
        rows = np.flatnonzero(known[:, columns[0]])
        if len(rows) >= 2:
            chosen = y if len(columns) == y.shape[1] else y[:, columns]  # spares a copy
            r[:, columns] = _pearson(x, chosen, rows)
    return r


def _equal_columns(marks: np.ndarray) -> list[list[int]]:
    """Sort the columns of a boolean matrix into lists of equal ones."""
    by_pattern: dict[bytes, list[int]] = {}
    for position, column in enumerate(marks.T):
        pattern = np.packbits(column).tobytes()
        by_pattern.setdefault(pattern, []).append(position)
    return list(by_pattern.values())


def _pearson(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """r = (Σxy − ΣxΣy/n) / √((Σx² − (Σx)²/n)(Σy² − (Σy)²/n)) on the n rows, for each pair of columns."""
    sum_x = np.zeros(x.shape[1])
    sum_y = np.zeros(y.shape[1])
    sum_xx = np.zeros(x.shape[1])
    sum_yy = np.zeros(y.shape[1])
    sum_xy = np.zeros((x.shape[1], y.shape[1]))
    n = len(rows)
    for block in blocks(n, _CHUNK_ROWS):
        chunk = rows[block]
        # Measured from one of its own values, a constant column is exactly 0 and offsets cancel.
        dx = np.subtract(x[chunk], x[rows[0]], dtype=np.float64)
        dy = np.subtract(y[chunk], y[rows[0]], dtype=np.float64)
        sum_x += np.einsum("ij->j", dx)
        sum_y += np.einsum("ij->j", dy)
        sum_xx += np.einsum("ij,ij->j", dx, dx)
        sum_yy += np.einsum("ij,ij->j", dy, dy)
        sum_xy += dx.T @ dy
    covariance = sum_xy - np.outer(sum_x, sum_y) / n
    spread_x = np.sqrt(sum_xx - sum_x**2 / n)
    spread_y = np.sqrt(sum_yy - sum_y**2 / n)
    spread = np.outer(spread_x, spread_y)
    r = np.divide(covariance, spread, out=np.zeros_like(spread), where=spread > 0)
    return r.clip(-1, 1)


def alignment_table(scores: ArrayLike, programs: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """One row per pair: ``concept`` (position), ``program``, ``r`` and ``aligned``.

    A pair is aligned if the program is the concept's best by absolute r (in a tie, a positive one) and
    that reaches ``threshold``. An r of exactly 0, as from a constant, is never aligned.
    """
    r = correlations(scores, programs)
    n_concepts, n_programs = r.shape
    concepts = np.arange(n_concepts)
    strength = np.abs(r)
    is_best = np.zeros(r.shape, bool)
    if n_programs:
        preference = strength + _POSITIVE_BONUS * (r > 0)
        is_best[concepts, preference.argmax(axis=1)] = True
    aligned = is_best & (strength >= threshold) & (strength > 0)
    names = np.array([str(name) for name in programs.columns], object)
    return pd.DataFrame(
        {
            "concept": np.repeat(concepts, n_programs),
            "program": np.tile(names, n_concepts),
            "r": r.ravel(),
            "aligned": aligned.ravel(),
        }
    )


def match(r: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Pair concepts (rows) with programs (columns) one-to-one, maximising the sum of absolute r.

    Returns the concepts' positions, ascending, and their programs': as many as the shorter side.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    strength = np.abs(np.asarray(r, dtype=np.float64))
    return linear_sum_assignment(strength, maximize=True)

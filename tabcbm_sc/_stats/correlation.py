"""Which concept follows which known program."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_CHUNK_ROWS = 8192  # keeps the float64 copies in cache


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
    x, y = as_columns(scores, "scores"), as_columns(programs, "programs")
    if len(x) != len(y):
        raise ValueError(f"`scores` has {len(x)} rows but `programs` has {len(y)}.")
    if not np.isfinite(x).all():
        raise ValueError("`scores` must be finite.")
    if np.isinf(y).any():
        raise ValueError("`programs` must be finite or NaN.")

    r = np.zeros((x.shape[1], y.shape[1]))
    # Programs are mostly annotated on the same rows, and then share one pass.
    known = ~np.isnan(y)
    groups: dict[bytes, list[int]] = {}
    for j in range(y.shape[1]):
        groups.setdefault(np.packbits(known[:, j]).tobytes(), []).append(j)
    for columns in groups.values():
        rows = np.flatnonzero(known[:, columns[0]])
        if len(rows) >= 2:
            r[:, columns] = _pearson(x, y if len(groups) == 1 else y[:, columns], rows)
    return r


def _pearson(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pearson's r between the columns of two matrices on the given rows."""
    k, p = x.shape[1], y.shape[1]
    sum_x, sum_xx, sum_y, sum_yy = np.zeros(k), np.zeros(k), np.zeros(p), np.zeros(p)
    sum_xy = np.zeros((k, p))
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS]
        # Measured from one of its own values, a constant column is exactly 0 and offsets cancel.
        dx = np.subtract(x[chunk], x[rows[0]], dtype=np.float64)
        dy = np.subtract(y[chunk], y[rows[0]], dtype=np.float64)
        sum_x += np.einsum("ij->j", dx)
        sum_y += np.einsum("ij->j", dy)
        sum_xx += np.einsum("ij,ij->j", dx, dx)
        sum_yy += np.einsum("ij,ij->j", dy, dy)
        sum_xy += dx.T @ dy
    n = len(rows)
    covariance = sum_xy - np.outer(sum_x, sum_y) / n
    spread = np.outer(np.sqrt(sum_xx - sum_x**2 / n), np.sqrt(sum_yy - sum_y**2 / n))
    return np.divide(covariance, spread, out=np.zeros((k, p)), where=spread > 0).clip(-1, 1)


def alignment_table(scores: ArrayLike, programs: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """One row per pair: ``concept`` (position), ``program``, ``r`` and ``aligned``.

    A pair is aligned if the program is the concept's best by absolute r (in a tie, a positive one) and
    that reaches ``threshold``. An r of exactly 0, as from a constant, is never aligned.
    """
    r = correlations(scores, programs)
    k, p = r.shape
    strength = np.abs(r)
    best = np.zeros((k, p), dtype=bool)
    if p:
        best[np.arange(k), (strength + 1e-6 * (r > 0)).argmax(axis=1)] = True
    return pd.DataFrame(
        {
            "concept": np.repeat(np.arange(k), p),
            "program": np.tile(np.array([str(name) for name in programs.columns], dtype=object), k),
            "r": r.ravel(),
            "aligned": (best & (strength >= threshold) & (strength > 0)).ravel(),
        }
    )


def match(r: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Pair concepts (rows) with programs (columns) one-to-one, maximising the sum of absolute r.

    Returns the concepts' positions, ascending, and their programs': as many as the shorter side.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    return linear_sum_assignment(np.abs(np.asarray(r, dtype=np.float64)), maximize=True)

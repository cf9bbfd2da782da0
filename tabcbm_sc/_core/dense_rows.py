"""The passes of ``sparse_rows``, under the same names, for a dense matrix."""

import numpy as np

from .codes import indicator
from .sparse_rows import ALL, Rows


def row_lengths(values: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    return np.full(len(values), values.shape[1])[rows]


def densify(values: np.ndarray, columns: np.ndarray, less: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    chosen = values[rows].take(columns, axis=1)
    chosen -= less
    return chosen


def sums_by(
    values: np.ndarray,
    codes: np.ndarray,
    n_codes: int,
    rows: Rows = ALL,
    *,
    weights: np.ndarray | None = None,
    power: int = 1,
) -> np.ndarray:
    members = indicator(codes, n_codes)
    if weights is not None:
        members = members * weights.astype(np.float32)
    return members @ (values[rows] if power == 1 else values[rows] ** power)


def column_squares(values: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    return np.einsum("ij,ij->j", values[rows], values[rows], dtype=float)


def product(values: np.ndarray, right: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    return values[rows] @ right


def weighted_sums(values: np.ndarray, weights: np.ndarray, rows: Rows = ALL) -> np.ndarray:
    return weights @ values[rows]

"""Tell whether a scaled query was scaled together with its reference."""

import numpy as np
from scipy import sparse

from .._core.dense import to_dense
from .._core.features import DenseOrSparse
from .._core.rows import evenly_spaced
from .matrix import Matrix

_FLOOR_ROWS = 500  # of a dense copy
_LEAST_AT_FLOOR = 10  # a value that fewer rows share would give one of them away
_SAME_FLOOR = 1e-4
# Even one cell lies at the floor in this share of the genes, which another scaling moves.
_LEAST_SHARE_AT_FLOOR = 0.2
# In standard errors. Sampling moves three deviations in four further than this from 1.
_EXACTLY_ONE = 0.05
_LEAST_FLOORS = 5


def scaled_floors(values: sparse.csr_array) -> np.ndarray:
    """For each gene, the value below 0 that scaling gave to cells without it, or NaN."""
    dense = values[evenly_spaced(np.arange(values.shape[0]), _FLOOR_ROWS)].toarray()
    lowest = dense.min(axis=0)
    is_floor = (lowest < 0) & ((dense == lowest).sum(axis=0) >= _LEAST_AT_FLOOR)
    return np.where(is_floor, lowest, np.nan).astype(np.float32)


def check_same_scaling(
    floors: np.ndarray | None, matrix: Matrix, columns: np.ndarray, *, is_own: bool
) -> None:
    """``columns`` has each input's column or -1. ``is_own`` says that the model has scored these cells."""
    has_floor = np.zeros(len(columns), bool) if floors is None else (columns >= 0) & ~np.isnan(floors)
    if floors is not None and has_floor.sum() >= _LEAST_FLOORS:
        lowest = matrix.glimpse[:, columns[has_floor]].toarray().min(axis=0)
        is_same = (np.abs(lowest - floors[has_floor]) < _SAME_FLOOR).mean() > _LEAST_SHARE_AT_FLOOR
    else:
        is_same = is_own or not _has_unit_deviations(matrix, columns[columns >= 0])
    if not is_same:
        raise ValueError(
            f"The query's {matrix.source} was scaled by other means and deviations than the reference, so "
            "its values mean something else. Fit and predict on counts or logs, or scale both together. To "
            "take the values as they are, pass `preprocess='scaled'`."
        )


def _has_unit_deviations(matrix: Matrix, columns: np.ndarray) -> bool:
    """Whether these very cells were scaled by themselves."""

    def moments(_: np.ndarray, chunk: DenseOrSparse) -> np.ndarray:
        values = to_dense(chunk[:, columns]).astype(float)
        return np.stack([values.sum(axis=0), np.square(values).sum(axis=0)])

    n_rows = len(matrix.obs_names)
    mean, mean_square = np.sum(matrix.map(moments), axis=0) / n_rows
    variance = mean_square - mean**2
    # scanpy divides by n − 1, and scikit-learn by n.
    errors = np.minimum(np.abs(variance - 1), np.abs(variance - 1 + 1 / n_rows)) * np.sqrt(n_rows)
    return bool(n_rows > 1 and np.quantile(errors, 0.25) < _EXACTLY_ONE)

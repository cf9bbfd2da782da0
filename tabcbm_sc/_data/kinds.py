"""Tell counts, logs, scaled expression and plain tables apart."""

import numpy as np
from scipy import sparse

from .expression import moments
from .logs import find_unit, has_dropouts, spread_of_totals, unlogged
from .matrix import Matrix
from .table import is_marked_table

KINDS = {
    "counts": "counts: normalising each cell to the median total and taking log1p",
    "log": "log-normalised expression",
    "scaled": "scaled expression",
    "table": "a plain table",
}
# Targeted panels start at about this many genes, and few tables are as wide as a transcriptome.
_PANEL, TRANSCRIPTOME = 100, 1000
# log2 of a million is 19.9: no logged expression is larger.
_LARGEST_LOG = 20.0


def detect_kind(matrix: Matrix) -> str:
    if is_marked_table(matrix.var) or len(matrix.var) < _PANEL:
        return "table"
    values, wide = matrix.glimpse, len(matrix.var) >= TRANSCRIPTOME
    if (values.data < 0).any():
        return "scaled" if _shows_dropout(values) or _was_scaled(matrix) else "table"
    if wide and values.nnz < 0.1 * np.prod(values.shape):  # even of 0 and 1 only, as in accessible peaks
        return expression_kind(matrix)
    if not (wide or has_dropouts(values)) or (_is_whole(values) and _are_codes(values)):
        return "table"
    return expression_kind(matrix)


def expression_kind(matrix: Matrix) -> str:
    """The kind of values that are known to be expression."""
    values = matrix.glimpse
    if (values.data < 0).any() or _was_scaled(matrix):
        return "scaled"
    if _is_whole(values) or values.data.max() > _LARGEST_LOG:
        return "counts"
    if (unit := find_unit(values)) is not None:
        return "log" if unit else "counts"
    # Taken for logs, small fractional counts would make some cells vastly larger than others.
    return "counts" if spread_of_totals(unlogged(values)) > 100 and _is_overdispersed(values) else "log"


def _is_whole(values: sparse.csr_array) -> bool:
    return bool((values.data == np.round(values.data)).all())


def _are_codes(values: sparse.csr_array) -> bool:
    """Ratings, flags and pixels share a ceiling, and they and ages or years vary less than counts can."""
    if not values.nnz:
        return False
    at_ceiling = len(np.unique(values.indices[values.data == values.data.max()]))
    mean, sd = moments(values)
    common = mean > 0.2
    steady = (sd[common] ** 2 < 0.75 * mean[common]).sum()
    return bool(at_ceiling > values.shape[1] / 4 or steady > max(common.sum() / 3, values.shape[1] / 10))


def _is_overdispersed(values: sparse.csr_array) -> bool:
    """Unlike their logs, the counts of the highest genes vary by more than their mean."""
    mean, sd = moments(values)
    top = np.argsort(-mean)[:20]
    return bool(np.median(sd[top] ** 2 - mean[top]) > 0)


def _was_scaled(matrix: Matrix) -> bool:
    """Whether scanpy's scaling, which need not centre, has left its column and spreads of 1."""
    if "std" not in matrix.var:
        return False
    values = matrix.glimpse
    seen = np.bincount(values.indices, minlength=values.shape[1]) > 0.02 * values.shape[0]
    return bool(seen.any() and (np.abs(moments(values)[1][seen] - 1) < 0.15).mean() > 0.7)


def _shows_dropout(values: sparse.csr_array) -> bool:
    """Scaling keeps the marks of dropout: most cells lie below the mean, or many share the lowest value."""
    dense = values[:, :: max(values.shape[1] // 2000, 1)].toarray().astype(float)
    centre = dense.mean(axis=0)
    centred = np.median(np.abs(centre) - dense.std(axis=0)) <= 0
    steps = np.diff(np.sort(dense, axis=0), axis=0)
    at_floor, distinct = (dense == dense.min(axis=0)).sum(axis=0), (steps > 0).sum(axis=0)
    floored = (at_floor > 2) & (distinct > (len(dense) - at_floor) / 2)
    return bool(centred and (np.median((dense <= centre).mean(axis=0)) > 0.6 or floored.mean() > 0.25))

"""Tell counts, logs, scaled expression and plain tables apart."""

import numpy as np
from scipy import sparse

from .expression import column_statistics
from .logs import find_unit, has_dropouts, n_detected, spread_of_totals, unlogged
from .matrix import Matrix
from .table import is_marked_table

KINDS = {
    "counts": "counts: normalising each cell to the median total and taking log1p",
    "log": "log-normalised expression",
    "scaled": "scaled expression",
    "table": "a plain table",
}
# Targeted panels start at about this many genes, and few tables are as wide as a transcriptome.
_PANEL = 100
TRANSCRIPTOME = 1000
# A wide matrix with a smaller share of non-zeros is expression, even of 0 and 1 only, such as peaks.
_VERY_SPARSE = 0.1
# log2 of a million is 19.9: no logged expression is larger.
_LARGEST_LOG = 20.0
# Taken for logs, small fractional counts would make some cells this many times larger than others.
_IMPLAUSIBLE_SPREAD = 100
# Only the highest genes have enough counts to show overdispersion.
_TOP_GENES = 20

# Codes. Few genes reach the largest count of a matrix, but this share of ratings or pixels does.
_SHARE_AT_CEILING = 0.25
# Below this mean, a flag and a count both have a variance close to their mean.
_COMMON_MEAN = 0.2
# Variance over mean. It is at least 1 for counts, and the margin is for sampling noise.
_STEADY_DISPERSION = 0.75
# So that a few steady genes do not make a table, they must be these shares of the common and of all columns.
_STEADY_OF_COMMON = 1 / 3
_STEADY_OF_ALL = 1 / 10

# Scaling by scanpy. The deviation of a gene in a smaller share of the cells is too noisy to judge.
_SEEN_SHARE = 0.02
# Clipping and sampling move deviations away from 1, so only this share of them must be this near to it.
_SHARE_NEAR_ONE = 0.7
_NEAR_ONE = 0.15

# Dropout in scaled values. It is judged on a dense copy, so of about this many columns only.
_DROPOUT_COLUMNS = 2000
# A symmetric column has half of its rows below its mean, and a gene with dropout clearly more.
_SHARE_BELOW_MEAN = 0.6
# Genes that are seen in every cell have no floor, so this share of floored columns is enough.
_SHARE_FLOORED = 0.25


def detect_kind(matrix: Matrix) -> str:
    """One of ``KINDS``. The first rule that applies decides."""
    if is_marked_table(matrix.var) or len(matrix.var) < _PANEL:
        return "table"
    values = matrix.glimpse
    if (values.data < 0).any():
        return "scaled" if _shows_dropout(values) or _was_scaled(matrix) else "table"
    is_wide = len(matrix.var) >= TRANSCRIPTOME
    if is_wide and values.nnz < _VERY_SPARSE * np.prod(values.shape):
        return expression_kind(matrix)
    if not is_wide and not has_dropouts(values):
        return "table"
    if _are_whole_numbers(values) and _are_codes(values):
        return "table"
    return expression_kind(matrix)


def expression_kind(matrix: Matrix) -> str:
    """The kind of values that are known to be expression."""
    values = matrix.glimpse
    if (values.data < 0).any() or _was_scaled(matrix):
        return "scaled"
    if _are_whole_numbers(values) or values.data.max() > _LARGEST_LOG:
        return "counts"
    unit = find_unit(values)
    if unit is not None:
        return "log" if unit else "counts"
    if spread_of_totals(unlogged(values)) > _IMPLAUSIBLE_SPREAD and _is_overdispersed(values):
        return "counts"
    return "log"


def _are_whole_numbers(values: sparse.csr_array) -> bool:
    return bool((values.data == np.round(values.data)).all())


def _are_codes(values: sparse.csr_array) -> bool:
    """Ratings, flags and pixels share a ceiling, and they and ages or years vary less than counts can."""
    if not values.nnz:
        return False
    n_columns = values.shape[1]
    at_ceiling = np.unique(values.indices[values.data == values.data.max()])
    if len(at_ceiling) > _SHARE_AT_CEILING * n_columns:
        return True
    mean, deviation = column_statistics(values)
    common = mean > _COMMON_MEAN
    steady = common & (deviation**2 < _STEADY_DISPERSION * mean)
    return bool(steady.sum() > max(_STEADY_OF_COMMON * common.sum(), _STEADY_OF_ALL * n_columns))


def _is_overdispersed(values: sparse.csr_array) -> bool:
    """Unlike their logs, the counts of the highest genes vary by more than their mean."""
    mean, deviation = column_statistics(values)
    top = np.argsort(-mean)[:_TOP_GENES]
    excess_variance = deviation[top] ** 2 - mean[top]
    return bool(np.median(excess_variance) > 0)


def _was_scaled(matrix: Matrix) -> bool:
    """Whether scanpy's scaling, which need not centre, has left its column and spreads of 1."""
    if "std" not in matrix.var:
        return False
    values = matrix.glimpse
    seen = n_detected(values) > _SEEN_SHARE * values.shape[0]
    if not seen.any():
        return False
    deviation = column_statistics(values).deviation[seen]
    near_one = np.abs(deviation - 1) < _NEAR_ONE
    return bool(near_one.mean() > _SHARE_NEAR_ONE)


def _shows_dropout(values: sparse.csr_array) -> bool:
    """Scaling keeps the marks of dropout: most cells lie below the mean, or many share the lowest value."""
    stride = max(values.shape[1] // _DROPOUT_COLUMNS, 1)
    dense = values[:, ::stride].toarray().astype(float)
    mean = dense.mean(axis=0)
    is_centred = np.median(np.abs(mean) - dense.std(axis=0)) <= 0
    if not is_centred:
        return False
    share_below_mean = (dense <= mean).mean(axis=0)
    return bool(np.median(share_below_mean) > _SHARE_BELOW_MEAN or _floored(dense).mean() > _SHARE_FLOORED)


def _floored(dense: np.ndarray) -> np.ndarray:
    """Marks the columns in which several rows share the lowest value, while most of the others differ."""
    n_at_floor = (dense == dense.min(axis=0)).sum(axis=0)
    n_above_floor = len(dense) - n_at_floor
    rises = np.diff(np.sort(dense, axis=0), axis=0)
    n_distinct_above = (rises > 0).sum(axis=0)
    return (n_at_floor > 2) & (n_distinct_above > n_above_floor / 2)

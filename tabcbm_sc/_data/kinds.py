"""Tell counts, logs, scaled expression and plain tables apart, or refuse to guess."""

import numpy as np
import pandas as pd
from scipy import sparse

from . import storage
from .conventions import are_genes
from .expression import column_statistics
from .identity import FeatureNames
from .logs import Look, by_cell, n_detected, spread_of_totals, unlogged
from .matrix import Matrix, as_csr
from .table import is_marked_table

KINDS = {
    "counts": "counts: normalising each cell to the median total and taking log1p",
    "log": "log-normalised expression",
    "scaled": "scaled expression",
    "table": "a plain table",
}
# Small fractions that show no sign of being either counts or logs.
UNCLEAR = "unclear"
# The fewest features of an antibody panel, of a panel of genes, and of a transcriptome.
_SMALL_PANEL = 20
_PANEL = 100
TRANSCRIPTOME = 1000
# A wide matrix with a smaller share of non-zeros is expression, even of 0 and 1 only, such as peaks.
_VERY_SPARSE = 0.1
# log2 of a million is 19.9, and of a mass spectrometer's intensities, which have no dropouts, up to 40.
_LARGEST_LOG = 20.0
_LARGEST_DENSE_LOG = 40.0
_NEARLY_LINEAR = 0.5  # smaller values are nearly their own logs, as after normalising to a total of 1
# Taken for logs, small fractional counts would make some cells this many times larger than others.
_IMPLAUSIBLE_SPREAD = 100
_TOP_GENES = 20  # only the highest genes have enough counts to show overdispersion
_SHARED_DEPTH = 0.5  # the correlation between two halves of a row of counts
_SHARE_LIKE_COUNTS = 0.8  # of its columns, since a marker of most cells has its tail below
_MOST_OF_TOTAL = 0.5  # a column with a larger share of all values is in a unit of its own
# So many cells of the other kind are no accident. More are not looked at.
_LEAST_ODD_CELLS = 5
_MOST_ODD_CELLS = 200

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
    """One of ``KINDS``, for a matrix that may be anything."""
    look = matrix.look
    width = look.values.shape[1]
    if is_marked_table(matrix.var) or width < _SMALL_PANEL:
        return "table"
    features = FeatureNames.of(matrix.var)
    is_declared = bool((features.ids != "").any() or features.is_other.any())
    if look.is_signed:
        return _signed_kind(matrix, has_genes=is_declared or are_genes(pd.Index(features.symbols)))
    if not is_declared and not _may_be_expression(look):
        return "table"
    kind = guessed_kind(matrix)
    if kind == "counts" and not is_declared and _needs_a_guess(look):
        raise ValueError(
            f"{matrix.source} could be expression that is not logged, or measurements in units of their own. "
            "Pass `preprocess='counts'` to normalise and log each row, or `preprocess='table'`."
        )
    return kind


def expression_kind(matrix: Matrix) -> str:
    """What values that are known to be expression show of their kind. It may be ``UNCLEAR``."""
    look = matrix.look
    if look.is_signed or _was_scaled(matrix):
        return "scaled"
    if look.top < _NEARLY_LINEAR:
        return "counts"
    if look.unit is not None:
        return "log" if look.unit else "counts"
    return "counts" if look.top > (_LARGEST_LOG if look.has_dropouts else _LARGEST_DENSE_LOG) else UNCLEAR


def guessed_kind(matrix: Matrix) -> str:
    """Unclear values are logs, unless the highest genes vary by more than their mean, as counts do."""
    kind = expression_kind(matrix)
    if kind != UNCLEAR:
        return kind
    values = matrix.look.values
    mean, deviation = column_statistics(values)
    is_overdispersed = np.median((deviation**2 - mean)[np.argsort(-mean)[:_TOP_GENES]]) > 0
    is_implausible = matrix.look.has_dropouts and spread_of_totals(unlogged(values)) > _IMPLAUSIBLE_SPREAD
    return "counts" if is_overdispersed and is_implausible else "log"


def check_one_kind(matrix: Matrix, kind: str) -> None:
    """Refuse counts and logs in one matrix. Where all rows would take a pass, the glimpse must do."""
    if kind not in {"counts", "log"}:
        return

    def odd_cells(chunk: storage.InMemory) -> sparse.csr_array:
        if isinstance(chunk, np.ndarray):
            filled, tops = np.arange(len(chunk)), np.asarray(chunk).max(axis=1)
        else:
            filled, tops = np.flatnonzero(np.diff(chunk.indptr)), by_cell(np.maximum, chunk)
        seems_linear = (tops > _LARGEST_DENSE_LOG) | (tops == np.round(tops))
        return as_csr(chunk[filled[(tops > 0) & (seems_linear == (kind == "log"))][:_MOST_ODD_CELLS]])

    is_at_hand = storage.in_memory(matrix.values) and matrix.ignored is None
    odd = Look(odd_cells(matrix.values if is_at_hand else matrix.glimpse))
    if odd.values.shape[0] < _LEAST_ODD_CELLS:
        return
    if bool(odd.unit) if kind == "counts" else odd.is_whole or odd.top > _LARGEST_DENSE_LOG:
        raise ValueError(
            f"{matrix.source} holds counts in some cells and logs in others. Join the data sets as counts, "
            "or log all of them. If all are of one kind, name it in `preprocess`."
        )


def _signed_kind(matrix: Matrix, *, has_genes: bool) -> str:
    """Centred columns are scaled genes or a table's. Others may be logs, such as log-CPM."""
    look = matrix.look
    width = look.values.shape[1]
    if width < _PANEL:
        return "table"
    dense = look.values[:, :: max(width // _DROPOUT_COLUMNS, 1)].toarray().astype(float)
    if _was_scaled(matrix) or np.median(np.abs(dense.mean(axis=0)) - dense.std(axis=0)) <= 0:
        return "scaled" if has_genes or _was_scaled(matrix) or _shows_dropout(dense) else "table"
    return "log" if (has_genes or width >= TRANSCRIPTOME) and look.top <= _LARGEST_DENSE_LOG else "table"


def _may_be_expression(look: Look) -> bool:
    values = look.values
    width = values.shape[1]
    if width >= TRANSCRIPTOME and values.nnz < _VERY_SPARSE * np.prod(values.shape):
        return True
    if look.is_whole and _are_codes(values):
        return False
    if width >= (_PANEL if look.has_dropouts else TRANSCRIPTOME):
        return True
    return _share_a_depth(values) if look.is_whole else look.unit is not None


def _needs_a_guess(look: Look) -> bool:
    """Dividing by a row's total makes sense only if all columns have one unit."""
    sums = look.values.sum(axis=0, dtype=float)
    return bool(sums.max() > _MOST_OF_TOTAL * sums.sum() or (look.unit is None and not look.has_dropouts))


def _share_a_depth(values: sparse.csr_array) -> bool:
    """Whether nearly all columns have long upper tails and rise together, as a panel's counts do."""
    dense = values.toarray()
    mean = dense.mean(axis=0)
    is_like_counts = (dense.var(axis=0) >= mean) & ((dense <= mean).mean(axis=0) > 0.5)
    halves = [np.log1p(dense[:, start::2]).mean(axis=1) for start in (0, 1)]
    first, second = (half - half.mean() for half in halves)
    rise_together = first @ second > _SHARED_DEPTH * np.linalg.norm(first) * np.linalg.norm(second)
    return bool(rise_together and is_like_counts.mean() > _SHARE_LIKE_COUNTS)


def _share_at_ceiling(values: sparse.csr_array) -> float:
    return len(np.unique(values.indices[values.data == values.data.max(initial=0)])) / values.shape[1]


def _are_codes(values: sparse.csr_array) -> bool:
    """Ratings, flags and pixels share a ceiling, and they and ages or years vary less than counts can."""
    if not values.nnz:
        return False
    n_columns = values.shape[1]
    if _share_at_ceiling(values) > _SHARE_AT_CEILING:
        return True
    mean, deviation = column_statistics(values)
    common = mean > _COMMON_MEAN
    steady = common & (deviation**2 < _STEADY_DISPERSION * mean)
    return bool(steady.sum() > max(_STEADY_OF_COMMON * common.sum(), _STEADY_OF_ALL * n_columns))


def _was_scaled(matrix: Matrix) -> bool:
    """Whether scaling, which need not centre, has given the genes spreads of 1, or one highest value."""
    look = matrix.look
    if "std" not in matrix.var and (look.is_signed or look.unit is not None or not look.has_dropouts):
        return False
    values = look.values
    if look.unit is None and _share_at_ceiling(values) > _SHARE_AT_CEILING and values.data.max() == 1:
        return True
    seen = n_detected(values) > _SEEN_SHARE * values.shape[0]
    if not seen.any():
        return False
    deviation = column_statistics(values).deviation[seen]
    near_one = np.abs(deviation - 1) < _NEAR_ONE
    return bool(near_one.mean() > _SHARE_NEAR_ONE)


def _shows_dropout(dense: np.ndarray) -> bool:
    """Scaling keeps the marks of dropout: most cells lie below the mean, or many share the lowest value."""
    mean = dense.mean(axis=0)
    share_below_mean = (dense <= mean).mean(axis=0)
    return bool(np.median(share_below_mean) > _SHARE_BELOW_MEAN or _floored(dense).mean() > _SHARE_FLOORED)


def _floored(dense: np.ndarray) -> np.ndarray:
    """Marks the columns in which several rows share the lowest value, while most of the others differ."""
    n_at_floor = (dense == dense.min(axis=0)).sum(axis=0)
    n_above_floor = len(dense) - n_at_floor
    rises = np.diff(np.sort(dense, axis=0), axis=0)
    n_distinct_above = (rises > 0).sum(axis=0)
    return (n_at_floor > 2) & (n_distinct_above > n_above_floor / 2)

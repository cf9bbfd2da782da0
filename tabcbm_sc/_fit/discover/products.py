"""Find the products of a table's columns that tell classes apart: the marks of interactions."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from ..._core.codes import centred_within, compact, means_by
from ..._core.design import Design
from ..._core.rows import blocks, scattered

# The search costs rows × columns², so a wide table is searched in fewer rows.
_MOST_PRODUCTS = 5 * 10**10
_LEAST_ROWS = 1000
_MOST_ROWS = 20_000
_MOST_COLUMNS = 10_000
_BLOCK_COLUMNS = 512  # bounds the statistics in memory
# Each pair found is one more column to factorise.
_MOST_PAIRS = 200
# These keep one outlier in a small class from passing for a difference.
_PRIOR_ROWS = 30
_LEAST_VARIANCE = 1e-3  # for the product of two rare categories, which may always be zero
_ALPHA = 0.001  # for all pairs together, by Bonferroni's rule
_TINY = 1e-6


class Products(NamedTuple):
    pairs: np.ndarray  # products × 2 columns; a column may pair with itself
    values: np.ndarray  # rows × products, standardised


def telling_products(x: np.ndarray, design: Design) -> Products:
    """The pairs of columns whose covariance differs between classes."""
    residuals = centred_within(x, compact(design.stratum_classes))
    codes = compact(design.codes)
    columns = _searched_columns(x, codes)
    n_rows = int(np.clip(_MOST_PRODUCTS // len(columns) ** 2, _LEAST_ROWS, _MOST_ROWS))
    pairs = columns[_best_pairs(scattered(residuals, n_rows)[:, columns], compact(scattered(codes, n_rows)))]
    values = residuals[:, pairs[:, 0]] * residuals[:, pairs[:, 1]]
    return Products(pairs, (values - values.mean(axis=0)) / (values.std(axis=0) + _TINY))


def _searched_columns(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """All columns, or of too many those whose mean or variance differs most between classes."""
    if x.shape[1] <= _MOST_COLUMNS:
        return np.arange(x.shape[1])
    means, sizes = means_by(x, codes)
    squares = x * x
    mean_squares = means_by(squares, codes).means - squares.mean(axis=0)
    statistic = sizes @ (means**2 + mean_squares**2 / 2)  # a squared normal score has variance 2
    return np.sort(np.argsort(-statistic)[:_MOST_COLUMNS])


def _best_pairs(residuals: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Those that pass, best first."""
    n_columns = residuals.shape[1]
    bar = chi2.isf(_ALPHA / n_columns**2, df=max(codes.max(), 1))
    squares = residuals**2
    pairs = []
    statistics = []
    for block in blocks(n_columns, _BLOCK_COLUMNS):
        statistic = _covariance_statistic(residuals, squares, codes, block)
        passing = np.argwhere(statistic > bar)
        pairs.append(passing + block.start)
        statistics.append(statistic[tuple(passing.T)])
    return np.concatenate(pairs)[np.argsort(-np.concatenate(statistics))[:_MOST_PAIRS]]


def _covariance_statistic(
    residuals: np.ndarray, squares: np.ndarray, codes: np.ndarray, block: slice
) -> np.ndarray:
    """Σ n (class covariance − pooled)² / var(product), which is χ² by chance.

    It is of a block of columns with each column from there on.
    """
    later = slice(block.start, None)
    pooled = residuals[:, block].T @ residuals[:, later] / len(residuals)
    variance = squares[:, block].T @ squares[:, later] / len(residuals) - pooled**2
    statistic = np.zeros_like(pooled)
    for code in range(codes.max() + 1):
        own = residuals[codes == code, later]
        sums = own[:, : len(pooled)].T @ own
        statistic += (sums - len(own) * pooled) ** 2 / (len(own) + _PRIOR_ROWS)
    return np.triu(statistic / (variance + _LEAST_VARIANCE))

"""Find the products of a table's columns that tell classes apart: the marks of interactions."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from ..._core.codes import centred_within, compact, means_by
from ..._core.design import Design
from ..._core.rows import scattered

# The search costs rows × columns², and each pair found is one more column to factorise.
_MOST_ROWS = 20_000
_MOST_COLUMNS = 400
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
    some_codes = compact(scattered(codes, _MOST_ROWS))
    statistic = _covariance_statistic(scattered(residuals, _MOST_ROWS)[:, columns], some_codes)

    best = np.argsort(-statistic, axis=None)[:_MOST_PAIRS]
    bar = chi2.isf(_ALPHA / statistic.size, df=max(some_codes.max(), 1))
    best = best[statistic.flat[best] > bar]
    pairs = columns[np.column_stack(np.unravel_index(best, statistic.shape))]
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


def _covariance_statistic(residuals: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The upper triangle of Σ n (class covariance − pooled)² / var(product), which is χ² by chance."""
    pooled = residuals.T @ residuals / len(residuals)
    variance = (residuals**2).T @ residuals**2 / len(residuals) - pooled**2
    statistic = np.zeros_like(pooled)
    for code in range(codes.max() + 1):
        own = residuals[codes == code]
        statistic += (own.T @ own - len(own) * pooled) ** 2 / (len(own) + _PRIOR_ROWS)
    return np.triu(statistic / (variance + _LEAST_VARIANCE))

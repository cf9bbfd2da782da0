"""Read the features for the linear baseline, in the form in which it is quickest to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..._core.codes import indicator
from ..._core.dense import to_dense
from ..._core.design import Design
from ..._core.features import DenseOrSparse
from ..._core.sparse_rows import scale_columns
from ..._data.labels import Labels
from ..._data.preprocessing import ExpressionPreprocessing
from ..._data.training import TrainingData, read_training
from ..._fit.request import Request

# Dense training rows take at most 400 MB.
_MOST_DENSE_VALUES = 10**8
_LEAST_DENSITY = 0.02  # below this, sparse products are the faster ones
# A rotation costs a product of all rows with each other, which pays if it drops half of the columns.
_WIDE = 2
# A share of the mean diagonal that keeps the Gram matrix positive definite in single precision.
_JITTER = 1e-3


class FoldValues(NamedTuple):
    trained: DenseOrSparse
    tested: DenseOrSparse
    n_features: int  # those that vary, however many columns stand for them


def read_fold(
    request: Request, trained_rows: np.ndarray, tested_rows: np.ndarray, scalings: Sequence[bool]
) -> Iterator[FoldValues]:
    """Read two sorted sets of rows, for each scaling. The trained ones alone decide what the columns mean."""
    rows = np.union1d(trained_rows, tested_rows)
    training = np.searchsorted(rows, trained_rows)
    testing = np.searchsorted(rows, tested_rows)
    data = read_training(request.source, rows, training, _design(request.labels, rows, training))
    data = replace(data, cells=None)  # frees the counts
    for scaled in scalings:
        yield _divided(request, _varying_features(data, scaled), rows, training, testing)


def _divided(
    request: Request, x: DenseOrSparse, rows: np.ndarray, training: np.ndarray, testing: np.ndarray
) -> FoldValues:
    """``training`` and ``testing`` are positions among the ``rows`` of ``x``."""
    n_features = x.shape[1]
    if request.strata is not None:  # the TabCBM knows each row's stratum too
        strata = indicator(request.strata.codes[rows], len(request.strata.levels) + 1).T
        x = sparse.hstack([x, strata], "csr") if sparse.issparse(x) else np.hstack([x, strata.toarray()])
    trained = x[training]
    tested = x[testing]
    if _stays_sparse(trained):
        return FoldValues(trained, tested, n_features)

    trained = to_dense(trained)
    tested = to_dense(tested)
    # Centring changes no prediction, but saves iterations.
    centre = trained.mean(axis=0)
    trained -= centre
    tested -= centre
    if trained.shape[1] > _WIDE * len(trained):
        trained, tested = _in_row_space(trained, tested)
    return FoldValues(trained, tested, n_features)


def _varying_features(data: TrainingData, scaled: bool) -> DenseOrSparse:
    """As a TabCBM reads them, but unless ``scaled`` with each gene's own variance."""
    varying = np.flatnonzero(data.spread)
    if not isinstance(data.preprocessing, ExpressionPreprocessing):
        return data.features.stored[:, varying]
    x = data.features.uncentred(varying)
    if not scaled:
        scale_columns(x, data.preprocessing.scaling.scale[varying])
    return x


def _design(labels: Labels, rows: np.ndarray, training: np.ndarray) -> Design:
    """The label, by which a table's categories get their values."""
    values = None if labels.values is None else labels.values[rows]
    design, _, _ = Design(labels.codes[rows], int(labels.codes.max()) + 1, values).standardised(training)
    return design


def _stays_sparse(x: DenseOrSparse) -> bool:
    if isinstance(x, np.ndarray):
        return False
    n_values = x.shape[0] * x.shape[1]
    return n_values > _MOST_DENSE_VALUES or x.nnz < _LEAST_DENSITY * n_values


def _in_row_space(trained: np.ndarray, tested: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate both to as many columns as there are trained rows X: x becomes L⁻¹Xx, where LLᵀ = XXᵀ.

    An L2 penalty keeps the weights in the span of X, so predictions stay (Hastie and Tibshirani 2004).
    """
    gram = trained @ trained.T
    steadied = gram.astype(float)
    steadied[np.diag_indices(len(gram))] += _JITTER * steadied.diagonal().mean()
    factor = linalg.cholesky(steadied, lower=True).astype(trained.dtype)

    def rotated(products: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(factor, products, lower=True).T

    return rotated(gram), rotated(trained @ tested.T)

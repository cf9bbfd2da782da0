"""Logistic or ridge regression on all usable features, preprocessed as for a TabCBM."""

import warnings
from copy import deepcopy
from math import ceil
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from ..._core.codes import indicator
from ..._core.design import Design
from ..._data.splits import VALIDATION, bounded_sample, split_rows
from ..._data.training import read_training
from ..._fit.request import Request

# Inverse penalties, from a middling one in either direction. The strongest take longest to converge.
_FIRST_C, _WEAKER, _STRONGER = 0.1, 10 ** np.arange(-0.5, 4.1, 0.5), 10 ** -np.arange(1.5, 4.6, 0.5)
_MOST_DENSE_VALUES = 2**27
_LEAST_DENSITY = 0.02  # below this, sparse products are the faster ones


def linear_predictions(
    request: Request, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Train on the labelled rows and predict the sorted ``rows``. Also count the features that vary."""
    labels = request.labels
    most = request.config.max_rows or request.source.most_rows
    labelled = np.flatnonzero(labels.codes >= 0)
    groups = None if request.groups is None else request.groups.codes
    split = split_rows(labels.codes, 0.2, rng, groups)
    held = bounded_sample(np.flatnonzero(split == VALIDATION), labels.codes, most // 4 + 1, rng)
    trained = np.union1d(
        bounded_sample(labelled[split[labelled] != VALIDATION], labels.codes, most, rng), held
    )
    codes, is_held = labels.codes[trained], np.isin(trained, held)
    # Thinned classes keep their true share.
    weights = np.bincount(labels.codes[labelled])[codes] / np.bincount(codes)[codes]

    model, predictions = None, []
    for block in np.array_split(rows, ceil(len(rows) / most)):  # so that memory stays bounded
        x, x_block, n_features = _read(request, trained, block)
        if model is None:
            y = codes if labels.values is None else labels.values[trained]
            model = _tuned(x, y, weights / weights.mean(), is_held, regression=labels.values is not None)
        predictions.append(
            model.predict_proba(x_block) if labels.values is None else model.predict(x_block)[:, None]
        )
    return np.concatenate(predictions), n_features


def _read(request: Request, trained: np.ndarray, tested: np.ndarray) -> tuple[Any, Any, int]:
    """The features of both sets of rows, standardised on the first."""
    labels, rows = request.labels, np.union1d(trained, tested)
    training, testing = np.searchsorted(rows, trained), np.searchsorted(rows, tested)
    values = None
    if labels.values is not None:
        values = (labels.values[rows] - labels.values[trained].mean()) / (labels.values[trained].std() or 1)
    design = Design(labels.codes[rows], int(labels.codes.max()) + 1, values)
    data = read_training(request.source, rows, training, design)
    varying = np.flatnonzero(data.spread)
    x = data.features.values[:, varying]
    if isinstance(x, np.ndarray) or x.shape[0] * x.shape[1] <= min(
        _MOST_DENSE_VALUES, x.nnz / _LEAST_DENSITY
    ):
        x = data.features.dense(varying)  # centring changes no prediction, but saves iterations
    if request.strata is not None:  # the TabCBM knows each row's stratum too
        strata = indicator(request.strata.codes[rows], len(request.strata.levels) + 1).T
        x = (
            sparse.hstack([x, strata], format="csr")
            if sparse.issparse(x)
            else np.hstack([x, strata.toarray()])
        )
    if not sparse.issparse(x) and x.shape[1] > 2 * len(training):
        x = _in_row_space(x, training)
    return x[training], x[testing], len(varying)


def _in_row_space(x: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Rotate to as many features as there are training rows. An L2 penalty gives the same predictions."""
    products = x @ x[training].T
    gram = products[training].astype(float)
    gram[np.diag_indices(len(gram))] += 1e-3 * gram.diagonal().mean()
    factor = linalg.cholesky(gram, lower=True).astype(x.dtype)
    return linalg.solve_triangular(factor, products.T, lower=True).T


def _tuned(x: Any, y: np.ndarray, weights: np.ndarray, is_held: np.ndarray, *, regression: bool) -> Any:
    """Change the penalty for as long as the held rows gain, then refit on all rows."""
    inner, held = (x[~is_held], y[~is_held]), (x[is_held], y[is_held])
    best = Ridge(solver="lsqr") if regression else LogisticRegression(warm_start=True, max_iter=200)
    least, best_c = np.inf, _FIRST_C
    with warnings.catch_warnings():
        # A fit that stops early is judged on the held rows like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        for path in ([_FIRST_C], _WEAKER, _STRONGER):
            before = least
            for c in path:
                # Weighting rows by C divides the penalty by C, whatever scikit-learn calls that option.
                model = deepcopy(best).fit(*inner, c * weights[~is_held])
                loss = np.average(_losses(model, *held), weights=weights[is_held])
                if loss >= least:
                    break
                best, least, best_c = model, loss, c
            if least < before < np.inf:
                break
        return best.fit(x, y, best_c * weights)


def _losses(model: Any, x: Any, y: np.ndarray) -> np.ndarray:
    if isinstance(model, Ridge):
        return (model.predict(x) - y) ** 2
    return -np.log(model.predict_proba(x)[np.arange(len(y)), y].clip(1e-12))

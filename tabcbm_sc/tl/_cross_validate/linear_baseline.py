"""Logistic or ridge regression on all usable features: the rival in cross-validation and in benchmarks."""

import warnings
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV

from ..._core.features import DenseOrSparse
from ..._core.rows import blocks
from ..._data.labels import Labels
from ..._data.splits import DrawnRows, draw_rows
from ..._fit.request import Request
from .linear_inputs import read_fold

# Inverse penalties, each of which costs a fit. With larger ones, the solver stops too soon on wide data.
_LOGISTIC_C = np.logspace(-3, 1, 5)
# Ridge fits are cheap, so these reach further: to a model that ignores noise in thousands of genes.
_RIDGE_ALPHA = np.logspace(-1, 5, 7)
# A few iterations rank the penalties. The many more that a strong one needs barely move its score.
_SEARCH_ITERATIONS = 25
_FINAL_ITERATIONS = 200
# One split chooses the penalty. Three folds would choose more steadily, in three times as long.
_VALIDATION_FRACTION = 0.2


class LinearPredictions(NamedTuple):
    predictions: np.ndarray  # probabilities, or one column of values
    n_features: int  # those that vary


def linear_predictions(request: Request, rows: np.ndarray, rng: np.random.Generator) -> LinearPredictions:
    """Train on the labelled rows and predict the sorted ``rows``."""
    labels = request.labels
    most_rows = request.config.max_rows or request.source.most_rows
    drawn = draw_rows(
        labels.codes,
        rng,
        fraction=_VALIDATION_FRACTION,
        groups=None if request.groups is None else request.groups.codes,
        most_training=most_rows,
        most_validation=ceil(most_rows * _VALIDATION_FRACTION / (1 - _VALIDATION_FRACTION)),
        thin_by=labels.codes if labels.values is None else None,
    )
    model = None
    by_block = []
    for block in blocks(len(rows), len(drawn.rows)):  # so that memory stays bounded
        inputs = read_fold(request, drawn.rows, rows[block])
        if model is None:
            model = _tuned(inputs.trained, labels, drawn)
        if labels.values is None:
            by_block.append(model.predict_proba(inputs.tested))
        else:
            by_block.append(model.predict(inputs.tested)[:, None])
    return LinearPredictions(np.concatenate(by_block), inputs.n_features)


def _tuned(x: DenseOrSparse, labels: Labels, drawn: DrawnRows) -> LogisticRegression | Ridge:
    """Choose the L2 penalty on the validation rows, and then fit on all drawn rows, which ``x`` holds."""
    search = partial(GridSearchCV, cv=[(drawn.training, drawn.validation)], error_score="raise")
    if labels.values is not None:
        ridge = search(Ridge(solver="lsqr"), {"alpha": _RIDGE_ALPHA}, scoring="neg_mean_squared_error")
        return ridge.fit(x, labels.values[drawn.rows]).best_estimator_

    codes = labels.codes[drawn.rows]
    model = LogisticRegression(class_weight=_class_weights(labels.codes, codes), max_iter=_SEARCH_ITERATIONS)
    with warnings.catch_warnings():
        # A fit that stops early is judged on held-out rows like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        logistic = search(model, {"C": _LOGISTIC_C}, scoring=_negative_brier, refit=False).fit(x, codes)
        model.set_params(**logistic.best_params_, max_iter=_FINAL_ITERATIONS)
        return model.fit(x, codes)


def _class_weights(codes: np.ndarray, drawn_codes: np.ndarray) -> dict[int, float]:
    """Each class's share of all labelled rows over its share of the drawn ones, which undoes thinning."""
    labelled = codes[codes >= 0]
    true_shares = np.bincount(labelled) / len(labelled)
    drawn_shares = np.bincount(drawn_codes) / len(drawn_codes)
    return dict(enumerate(true_shares / drawn_shares))


def _negative_brier(model: LogisticRegression, x: DenseOrSparse, codes: np.ndarray) -> float:
    """−mean ‖probabilities − one-hot class‖² (Brier 1950), which scikit-learn 1.6 has for two classes only.

    Accuracy would ignore the probabilities, and the log loss gives up accuracy to soften a few mistakes.
    """
    errors = model.predict_proba(x)
    errors[np.arange(len(codes)), codes] -= 1
    return -float(np.square(errors).sum(axis=1).mean())

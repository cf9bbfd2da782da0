"""Logistic or ridge regression on all usable features: the rival in cross-validation and in benchmarks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from ..._core.features import DenseOrSparse
from ..._core.linear import any_number_of_classes
from ..._core.rows import blocks, scattered
from ..._data.labels import Labels
from ..._data.splits import VALIDATION, DrawnRows, draw_rows, split_rows
from ..._fit.request import Request
from .linear_inputs import FoldValues, read_fold

# Penalties, each of which costs a fit. With smaller ones, the solver stops too soon on wide data.
_LOGISTIC_ALPHA = np.logspace(3, -1, 5)
# Ridge fits are cheap, so these reach further: to a model that ignores noise in thousands of genes.
_RIDGE_ALPHA = np.logspace(-1, 5, 7)
# A few iterations rank the penalties. The many more that a strong one needs barely move its score.
_SEARCH_ITERATIONS = 25
_FINAL_ITERATIONS = 200
# The solver stops at this gradient, beyond which accuracy barely moves. Rarer classes have smaller gradients.
_TOLERANCE = 1e-3
_TOLERANCE_A_SHARE = 0.02
_VALIDATION_FRACTION = 0.2
# A few dozen validation rows would choose by chance, so a small sample is split anew up to about this many.
_ENOUGH_VALIDATED = 500
_MOST_SPLITS = 5
# More training rows would choose better, but each setting costs a fit on them.
_SEARCH_ROWS = 4000

type _Split = tuple[np.ndarray, np.ndarray]  # positions to train and to validate on


class LinearPredictions(NamedTuple):
    predictions: np.ndarray  # probabilities, or one column of values
    n_features: int  # those that vary


class _Choice(NamedTuple):
    score: float  # on the validation rows
    model: LogisticRegression | Ridge  # with its penalty, not yet fitted
    scaled: bool
    values: FoldValues


def linear_predictions(request: Request, rows: np.ndarray, rng: np.random.Generator) -> LinearPredictions:
    """Train on the labelled rows and predict the sorted ``rows``."""
    labels = request.labels
    drawn = _draw(request, rng)
    splits = _splits(request, drawn, rng)
    read = partial(read_fold, request, drawn.rows)
    # In blocks, so that memory is bounded.
    first, *others = (rows[block] for block in blocks(len(rows), len(drawn.rows)))
    # Scaling helps if the markers are weak genes, and otherwise lets the noise of those drown the rest.
    scalings = (False, True) if request.source.kind in {"counts", "log"} else (False,)
    targets = labels.codes[drawn.rows] if labels.values is None else labels.values[drawn.rows]
    origin = 0 if labels.values is None else targets.mean()  # the solver works in single precision
    targets = targets - origin

    def searched(scaled: bool, values: FoldValues) -> _Choice:
        search = _search(labels, drawn, splits).fit(values.trained, targets)
        return _Choice(search.best_score_, search.estimator.set_params(**search.best_params_), scaled, values)

    with solving():
        choices = map(searched, scalings, read(first, scalings))
        _, model, scaled, values = max(choices, key=lambda choice: choice.score)
        if isinstance(model, LogisticRegression):
            model.set_params(max_iter=_FINAL_ITERATIONS)
        model.fit(values.trained, targets)

    tested = chain([values.tested], (next(read(block, [scaled])).tested for block in others))
    if labels.values is None:
        by_block = [model.predict_proba(x) for x in tested]
    else:
        by_block = [model.predict(x).astype(float)[:, None] + origin for x in tested]
    return LinearPredictions(np.concatenate(by_block), values.n_features)


@contextmanager
def solving() -> Iterator[None]:
    """These settings are the whole process's, so threads need them set once more around them all."""
    # The solver alternates between NumPy's BLAS and SciPy's, whose idle threads would fight for cores.
    with warnings.catch_warnings(), any_number_of_classes(), threadpool_limits(1):
        # A fit that stops early is judged on held-out rows like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _draw(request: Request, rng: np.random.Generator) -> DrawnRows:
    labels = request.labels
    most_rows = request.config.max_rows or request.source.most_rows
    return draw_rows(
        labels.codes,
        rng,
        fraction=_VALIDATION_FRACTION,
        groups=None if request.groups is None else request.groups.codes,
        most_training=most_rows,
        most_validation=ceil(most_rows * _VALIDATION_FRACTION / (1 - _VALIDATION_FRACTION)),
        thin_by=labels.codes if labels.values is None else None,
    )


def _splits(request: Request, drawn: DrawnRows, rng: np.random.Generator) -> list[_Split]:
    codes = request.labels.codes[drawn.rows]
    groups = None if request.groups is None else request.groups.codes[drawn.rows]
    _, first_of_each_class = np.unique(codes[drawn.training], return_index=True)
    training = np.union1d(scattered(drawn.training, _SEARCH_ROWS), drawn.training[first_of_each_class])
    splits = [(training, drawn.validation)]
    while len(splits) < min(_ENOUGH_VALIDATED // len(drawn.validation), _MOST_SPLITS):
        is_held = split_rows(codes, _VALIDATION_FRACTION, rng, groups) == VALIDATION
        splits.append((np.flatnonzero(~is_held), np.flatnonzero(is_held)))
    return splits


def _search(labels: Labels, drawn: DrawnRows, splits: list[_Split]) -> GridSearchCV:
    """For the L2 penalty, on the validation rows."""
    search = partial(GridSearchCV, cv=splits, refit=False, error_score="raise")
    if labels.values is not None:
        return search(Ridge(solver="lsqr"), {"alpha": _RIDGE_ALPHA}, scoring="neg_mean_squared_error")
    class_weights = _class_weights(labels.codes, labels.codes[drawn.rows])
    tolerance = min(_TOLERANCE, _TOLERANCE_A_SHARE / len(class_weights))
    model = LogisticRegression(class_weight=class_weights, tol=tolerance, max_iter=_SEARCH_ITERATIONS)
    return search(model, {"alpha": _LOGISTIC_ALPHA}, scoring=_negative_brier)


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

"""Measure predictions against the true label while concepts are corrected one by one."""

import numpy as np
import pandas as pd

from ..._core.args import listing
from ..._core.codes import look_up
from ..._data.labels import obs_columns
from ..._store.read import Result
from .corrections import Corrections


def read_truth(result: Result, label_key: object) -> np.ndarray:
    """Each cell's class code or value, NaN without one. A class that the model lacks has the code -1."""
    model = result.model
    if label_key is None:
        label_key = model.params.label_key
    keys = obs_columns(result.adata.obs, "label_key", label_key)
    labels = result.true_labels(keys)
    if labels is None or (model.is_regression and (labels.codes < 0).all()):
        raise ValueError(f"`label_key` must be one numeric column for a regression, not {listing(keys)}.")
    if labels.values is not None:
        return labels.values
    model_codes = pd.Index(model.classes, dtype=object).get_indexer(labels.classes)
    if (model_codes < 0).all():
        raise ValueError(
            f"`label_key` ({listing(keys)}) holds {listing(labels.classes, most=5)}, and none of the "
            f"model's classes, which are {listing(model.classes, most=5)}."
        )
    return look_up(model_codes, labels.codes, missing=np.nan)


def curve(
    result: Result, corrections: Corrections, truth: np.ndarray, n_trials: int, rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each trial and each number of corrected concepts."""
    model = result.model
    rows = result.judged_rows(np.isfinite(truth))
    if np.isnan(corrections.states[rows]).all():
        raise ValueError(
            f"`values` is missing for all {len(rows)} cells that the curve is measured on: those with a "
            "label that were not trained on. Annotate some of them."
        )
    strata = result.strata_of(rows)
    truth = truth[rows]
    measure = _r2 if model.is_regression else _accuracy

    def quality(scores: np.ndarray) -> float:
        return measure(truth, model.predictions(scores, strata))

    uncorrected = quality(result.scores[rows])
    records = []
    for trial in range(n_trials):
        scores = result.scores[rows]
        records.append((0, uncorrected, trial))
        order = rng.permutation(len(corrections.matches))
        for n_corrected, position in enumerate(order, 1):
            corrections.apply(scores, rows, [position])
            records.append((n_corrected, quality(scores), trial))
    metric = "r2" if model.is_regression else "accuracy"
    return pd.DataFrame(records, columns=["n_corrected", metric, "trial"])


# These run once for each point of the curve, where scikit-learn's checks would outweigh the prediction.
def _accuracy(truth: np.ndarray, proba: np.ndarray) -> float:
    return float(np.mean(proba.argmax(axis=1) == truth))


def _r2(truth: np.ndarray, predictions: np.ndarray) -> float:
    if not np.ptp(truth):
        return np.nan
    errors = predictions[:, 0] - truth
    return float(1 - np.mean(errors**2) / truth.var())

"""How good predictions are. Classes are codes from 0."""

import numpy as np
import pandas as pd

_CALIBRATION_BINS = 10


def confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Counts of true × predicted classes."""
    return np.bincount(truth.astype(np.int64) * n_classes + predicted, minlength=n_classes**2).reshape(
        n_classes, -1
    )


def class_metrics(counts: np.ndarray) -> pd.DataFrame:
    """Precision, recall and F1 from a confusion matrix. They are NaN for a class without rows."""
    hits, true, called = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    table = {
        "precision": hits / called.clip(1),
        "recall": hits / true.clip(1),
        "f1": 2 * hits / (true + called).clip(1),
    }
    return pd.DataFrame({name: np.where(true > 0, values, np.nan) for name, values in table.items()}).assign(
        n_cells=true
    )


def calibration_error(correct: np.ndarray, confidence: np.ndarray) -> float:
    """Expected calibration error, over ten equal-width bins of confidence."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, correct - confidence)).sum() / len(correct))


def classification_metrics(truth: np.ndarray, proba: np.ndarray) -> dict[str, float]:
    predicted = proba.argmax(axis=1)
    by_class = class_metrics(confusion(truth, predicted, proba.shape[1]))
    return {
        "accuracy": float((predicted == truth).mean()),
        "balanced_accuracy": float(by_class["recall"].mean()),
        "macro_f1": float(by_class["f1"].mean()),
        "log_loss": float(-np.log(proba[np.arange(len(truth)), truth].clip(1e-12)).mean()),
        "calibration_error": calibration_error(predicted == truth, proba.max(axis=1)),
    }


def regression_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    errors = predicted - truth
    return {
        "r2": float(1 - (errors**2).mean() / truth.var()) if np.ptp(truth) else np.nan,
        "rmse": float(np.sqrt((errors**2).mean())),
        "mae": float(np.abs(errors).mean()),
    }

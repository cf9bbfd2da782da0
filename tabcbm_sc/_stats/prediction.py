"""How good predictions are. Classes are codes from 0.

scikit-learn is imported on use, since predicting must not wait for it.
"""

import numpy as np
import pandas as pd

from .._core.linear import any_number_of_classes

# More bins would resolve the confidence better, but each would be noisier.
_CALIBRATION_BINS = 10
# A class that a model never saw has the probability 0, and would make the log loss infinite.
_LEAST_PROBABILITY = 1e-12


def confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Counts of true × predicted classes."""
    from sklearn.metrics import confusion_matrix

    with any_number_of_classes():
        return confusion_matrix(truth, predicted, labels=np.arange(n_classes))


def class_metrics(counts: np.ndarray) -> pd.DataFrame:
    """Precision, recall and F1 from a confusion matrix. They are NaN for a class without rows."""
    from sklearn.metrics import precision_recall_fscore_support

    truth, predicted = np.nonzero(counts)
    with any_number_of_classes():
        precision, recall, f1, _ = precision_recall_fscore_support(
            truth,
            predicted,
            labels=np.arange(len(counts)),
            average=None,
            sample_weight=counts[truth, predicted],
            zero_division=0,
        )
    sizes = counts.sum(axis=1)
    table = pd.DataFrame({"precision": precision, "recall": recall, "f1": f1})
    table.loc[sizes == 0] = np.nan
    return table.assign(n_cells=sizes)


def calibration_error(correct: np.ndarray, confidence: np.ndarray) -> float:
    """Expected calibration error (Naeini et al. 2015), over ten equal-width bins of confidence.

    That is the sum over bins of |Σ (correct − confidence)|, divided by the number of rows.
    """
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, weights=correct - confidence)
    return float(np.abs(gaps).sum() / len(correct))


def classification_metrics(truth: np.ndarray, proba: np.ndarray) -> dict[str, float]:
    """Means over classes leave out those without rows."""
    from sklearn.metrics import accuracy_score

    predicted = proba.argmax(axis=1)
    by_class = class_metrics(confusion(truth, predicted, proba.shape[1]))
    with any_number_of_classes():
        accuracy = accuracy_score(truth, predicted)
    return {
        "accuracy": float(accuracy),
        "balanced_accuracy": float(by_class["recall"].mean()),
        "macro_f1": float(by_class["f1"].mean()),
        "log_loss": _log_loss(truth, proba),
        "calibration_error": calibration_error(predicted == truth, proba.max(axis=1)),
    }


def regression_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """R² is NaN for a constant truth."""
    from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

    return {
        "r2": float(r2_score(truth, predicted)) if np.ptp(truth) else np.nan,
        "rmse": float(root_mean_squared_error(truth, predicted)),
        "mae": float(mean_absolute_error(truth, predicted)),
    }


def _log_loss(truth: np.ndarray, proba: np.ndarray) -> float:
    """The mean of −log p(true class)."""
    from sklearn.metrics import log_loss

    # Posed as "is it the true class?", this needs no rows × classes copy, nor sums of exactly 1.
    of_true_class = proba[np.arange(len(truth)), truth].astype(float).clip(_LEAST_PROBABILITY)
    return float(log_loss(np.ones(len(truth), int), of_true_class, labels=[0, 1]))

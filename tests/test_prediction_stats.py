import numpy as np
import pytest

from tabcbm_sc._stats.prediction import class_metrics, classification_metrics, confusion, regression_metrics


def test_a_class_without_rows_has_no_metrics_and_one_never_predicted_has_zeros():
    counts = confusion(np.array([0, 0, 0, 1]), np.array([0, 0, 2, 0]), 4)
    assert counts.tolist() == [[2, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    table = class_metrics(counts)
    assert list(table) == ["precision", "recall", "f1", "n_cells"]
    assert table["n_cells"].tolist() == [3, 1, 0, 0]
    np.testing.assert_allclose(table.iloc[:2, :3], [[2 / 3] * 3, [0] * 3])
    assert table.iloc[2:, :3].isna().all(axis=None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_classification_by_hand(dtype):
    proba = np.array([[0.75, 0, 0.25], [0.25, 0, 0.75], [1, 0, 0]], dtype)
    assert classification_metrics(np.array([0, 0, 1]), proba) == pytest.approx(
        {
            "accuracy": 1 / 3,
            "balanced_accuracy": 1 / 4,
            "macro_f1": 1 / 4,
            "log_loss": -np.log(0.75 * 0.25 * 1e-12) / 3,
            "calibration_error": (0.5 + 1) / 3,
        }
    )


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1, 1), (1, 2), (60, 60)])
def test_few_rows_a_class_raise_no_warning(n_rows, n_classes):
    metrics = classification_metrics(np.arange(n_rows), np.eye(n_rows, n_classes))
    assert list(metrics.values()) == pytest.approx([1, 1, 1, 0, 0])


def test_regression_by_hand():
    metrics = regression_metrics(np.array([0.0, 2, 4]), np.array([0.0, 2, 7]))
    assert metrics == pytest.approx({"r2": 1 - 9 / 8, "rmse": 3**0.5, "mae": 1})


@pytest.mark.parametrize("n_rows", [1, 3])
def test_a_constant_truth_has_no_r2(n_rows):
    metrics = regression_metrics(np.ones(n_rows), np.zeros(n_rows))
    np.testing.assert_equal(metrics, {"r2": np.nan, "rmse": 1, "mae": 1})

"""How well a model does on the validation rows, and what it loses without each concept."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.codes import centred_within, means_by, some_of_each
from .._core.design import Design
from .._core.linear import inverse_gram
from .._model.model import Model
from .._model.parts import Calibration
from .._network import inference
from .._stats.prediction import class_metrics, classification_metrics, confusion, regression_metrics
from .build import FittedScores
from .calibration import log_thinning
from .problem import Problem
from .request import Request

_LEAST_JUDGED_ROWS = 3  # a class with fewer validation rows is judged in its training rows too
_MOST_JUDGED_ROWS = 1000  # of all such classes together, since each concept costs a pass over them
_TINY = 1e-9


class Validation(NamedTuple):
    metrics: dict[str, float]
    lost: np.ndarray  # validation rows × concepts: what a row loses without each concept
    relevance: np.ndarray  # of each concept
    by_class: pd.DataFrame | None = None
    confusion: np.ndarray | None = None


def of_predictions(request: Request, problem: Problem, model: Model, scores: FittedScores) -> Validation:
    assert model.calibration is not None
    design = problem.design.take(scores.rows)
    held = problem.design.take(problem.validation)
    predictions = model.calibration.predictions(model.outputs(scores.validation, held.strata))
    # What the stratum alone says, or without strata the sizes of the classes.
    uninformed = means_by(design.targets, design.stratum_codes, design.n_strata).means[held.stratum_codes]
    lost = _lost_without_each_concept(model, model.calibration, scores.validation, held)
    if model.is_regression:
        truth = model.calibration.apply(held.targets)[:, 0]
        metrics = regression_metrics(truth, predictions[:, 0])
        metrics["baseline_r2"] = regression_metrics(truth, model.calibration.apply(uninformed)[:, 0])["r2"]
        return Validation(metrics, lost, lost.mean(axis=0))
    metrics = classification_metrics(held.codes, predictions)
    guessed = (uninformed * np.exp(log_thinning(problem))).argmax(axis=1)
    metrics["baseline_accuracy"] = float((guessed == held.codes).mean())
    counts = confusion(held.codes, predictions.argmax(axis=1), held.n_codes)
    by_class = class_metrics(counts)
    by_class.insert(0, "label", request.labels.classes)
    return Validation(metrics, lost, _class_mean(lost, held, model, scores, design), by_class, counts)


def _class_mean(
    lost: np.ndarray, held: Design, model: Model, scores: FittedScores, design: Design
) -> np.ndarray:
    """Each class counts alike, or a rare type's only concept would seem idle."""
    assert model.calibration is not None
    means, sizes = means_by(lost, held.codes, held.n_codes)
    rows = np.flatnonzero(sizes[design.codes] < _LEAST_JUDGED_ROWS)
    if len(rows):
        share = max(_MOST_JUDGED_ROWS // len(np.unique(design.codes[rows])), 1)
        rows = rows[some_of_each(design.codes[rows], share)]
        of_trained = _lost_without_each_concept(
            model, model.calibration, scores.training[rows], design.take(rows)
        )
        codes = np.concatenate([held.codes, design.codes[rows]])
        means, sizes = means_by(np.vstack([lost, of_trained]), codes, held.n_codes)
    return np.asarray(means[sizes > 0].mean(axis=0))


def of_variance(x: np.ndarray, scores: np.ndarray, held: Design) -> Validation:
    """Regress the listed features on the scores, inside strata. Without a concept, its own part is lost."""
    x = centred_within(x, held.stratum_codes)
    scores = centred_within(scores.astype(float), held.stratum_codes)
    inverse = inverse_gram(scores, _TINY)
    slopes = inverse @ (scores.T @ x)
    variance = np.square(x, dtype=float).sum() / len(x) + _TINY
    own_parts = scores @ inverse / np.diag(inverse)
    lost = own_parts**2 * np.square(slopes).sum(axis=1) / variance
    explained = np.square(scores @ slopes).sum() / len(x) / variance
    return Validation({"variance_explained": float(explained)}, lost, lost.mean(axis=0))


def _lost_without_each_concept(
    model: Model, calibration: Calibration, scores: np.ndarray, held: Design
) -> np.ndarray:
    """Validation rows × concepts: what a row loses when one score is set to its stratum's mean."""

    def performance(outputs: np.ndarray) -> np.ndarray:
        """For each row: the probability of its class, or its share of R²."""
        if model.is_regression:
            return -((outputs - held.targets)[:, 0] ** 2) / (held.targets.var() or 1.0)
        return calibration.predictions(outputs)[np.arange(len(outputs)), held.codes]

    full = performance(inference.outputs(model.weights, scores, held.strata))
    neutral = model.score_means[held.stratum_codes]
    muted = inference.outputs_with_each_muted(model.weights, scores, neutral, held.strata)
    return np.column_stack([full - performance(outputs) for outputs in muted])

"""Calibrate a trained network, and measure what it and each concept are worth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from .._core.codes import centred_within, compact, means_by
from .._core.design import Design
from .._core.features import Features
from .._network.inference import Predictor
from .._network.weights import Arrays, Weights
from .._stats.prediction import class_metrics, classification_metrics, confusion, regression_metrics

# The prior spread of the log temperature: a few dozen validation rows would set it at random.
_TEMPERATURE_SD = 0.2


@dataclass(frozen=True)
class Judgement:
    output: Arrays  # predictions are ``scale * outputs + shift``: logits, or the value
    metrics: dict[str, Any]
    relevance: np.ndarray
    by_stratum: pd.DataFrame
    by_class: pd.DataFrame | None = None
    confusion: np.ndarray | None = None


def judge(
    weights: Weights,
    scores: np.ndarray,
    design: Design,
    held_scores: np.ndarray,
    held: Design,
    target_scale: np.ndarray,
    undersampling: np.ndarray,
) -> Judgement:
    """``undersampling`` is the log of the factor by which each class was thinned for training."""
    predictor, regression = Predictor(weights), held.values is not None
    outputs = predictor.outputs(held_scores, held.strata)
    # What the stratum alone says, or without strata the sizes of the classes.
    expected = means_by(design.targets, design.stratum_codes, design.n_strata).means[held.stratum_codes]
    by_class = counts = None
    if regression:
        output = {"scale": target_scale[1:], "shift": target_scale[:1]}
        truth, predicted, guess = (
            one[:, 0] * target_scale[1] + target_scale[0] for one in (held.targets, outputs, expected)
        )
        metrics = regression_metrics(truth, predicted) | {
            "baseline_r2": regression_metrics(truth, guess)["r2"]
        }
    else:
        output = _calibration(outputs, held.codes, undersampling)
        proba = softmax(outputs * output["scale"] + output["shift"], axis=1)
        baseline = float(((expected * np.exp(undersampling)).argmax(axis=1) == held.codes).mean())
        metrics = classification_metrics(held.codes, proba) | {"baseline_accuracy": baseline}
        counts = confusion(held.codes, proba.argmax(axis=1), held.n_codes)
        by_class = class_metrics(counts)

    def performance(these: np.ndarray) -> np.ndarray:
        """For each row: the probability of its class, or its share of R²."""
        if regression:
            return -((these - held.targets)[:, 0] ** 2) / (held.targets.var() or 1.0)
        return softmax(these * output["scale"] + output["shift"], axis=1)[np.arange(len(these)), held.codes]

    neutral = means_by(scores, design.stratum_codes, design.n_strata).means[held.stratum_codes]
    k, full = scores.shape[1], performance(outputs)
    ablated = (np.where(np.arange(k) == concept, neutral, held_scores) for concept in range(k))
    lost = np.column_stack([full - performance(predictor.outputs(one, held.strata)) for one in ablated])
    means, sizes = means_by(lost, held.stratum_codes)
    stratum, concept = np.nonzero(np.broadcast_to(sizes[:, None], means.shape))
    by_stratum = pd.DataFrame(
        {
            "concept": concept,
            "stratum": stratum,
            "relevance": means[stratum, concept],
            "n_cells": sizes[stratum],
        }
    )
    metrics |= {"n_train": len(scores), "n_validation": len(held_scores)}
    return Judgement(output, metrics, lost.mean(axis=0), by_stratum, by_class, counts)


def _calibration(outputs: np.ndarray, codes: np.ndarray, undersampling: np.ndarray) -> Arrays:
    """Fit a temperature. Targets are smoothed as Platt's are, so that a perfect validation stays finite."""
    doubt = 1 / (len(codes) + 2)
    shift = undersampling - undersampling.mean()

    def loss(log_scale: float) -> float:
        log_proba = log_softmax(outputs * np.exp(log_scale) + shift, axis=1)
        others = np.sort(log_proba, axis=1)[:, -2]
        fit = ((1 - doubt) * log_proba[np.arange(len(codes)), codes] + doubt * others).sum()
        return float((log_scale / _TEMPERATURE_SD) ** 2 / 2 - fit)

    best = minimize_scalar(loss, bounds=(-3, 3), method="bounded", options={"xatol": 1e-3})
    return {"scale": np.exp([best.x]), "shift": shift}


def loadings(
    features: Features, design: Design, scores: np.ndarray, spread: np.ndarray, *, one_sided: bool
) -> np.ndarray:
    """Regress each feature, in its standard deviations, on all scores at once.

    Scores of identities add up to a constant, so with an intercept their effects would be arbitrary.
    For one-sided programs the median class therefore takes its place.
    """
    weights = np.ones(len(scores))
    if hasattr(features.values, "indptr"):  # a cell with more detected genes says more about each
        weights = np.diff(features.values.indptr) + 1.0
    if one_sided and scores.shape[1] > 1 and design.strata is None:
        baseline = np.median(features.means(compact(design.codes))[0], axis=0)
    else:
        scores, baseline = (
            centred_within(scores, design.stratum_codes),
            features.means(design.codes * 0)[0][0],
        )
    weighted = scores.T * (weights / weights.mean())
    gram = weighted @ scores
    sums = features.sums(weighted) - np.outer(weighted.sum(axis=1), baseline)
    slopes = np.linalg.solve(gram + np.diag(1e-2 * np.diag(gram) + 1e-6), sums).T
    return slopes / np.where(spread > 0, spread, np.inf)[:, None]


def batch_r2(scores: np.ndarray, design: Design, batches: np.ndarray) -> np.ndarray:
    """The share of each score's variance that batches explain beyond the label, less what chance would."""
    cells, units = compact(design.stratum_classes), compact(design.stratum_classes, batches)
    by_cell, by_unit = ((centred_within(scores, codes) ** 2).sum(axis=0) for codes in (cells, units))
    chance = by_unit * (units.max() - cells.max()) / max(len(scores) - units.max() - 1, 1)
    return (by_cell - by_unit - chance).clip(0) / (len(scores) * scores.var(axis=0) + 1e-9)

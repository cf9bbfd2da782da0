"""Make the network's outputs mean what they say."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._model.parts import Calibration
from .problem import Problem

# The prior spread of the log temperature: a few dozen validation rows would set it at random.
_LOG_SCALE_DEVIATION = 0.2
_LOG_SCALE_BOUNDS = (-3, 3)  # far beyond what that prior lets through
_LOG_SCALE_TOLERANCE = 1e-3
# A class's total probability need only be right to 2%. Distinct classes near that slowly, and need not.
_SHIFT_TOLERANCE = 0.02
_SHIFT_ROUNDS = 10


def log_thinning(problem: Problem) -> np.ndarray:
    """The log of the factor by which each class was thinned for training."""
    return np.log(problem.class_sizes.clip(1) / problem.trained_sizes.clip(1))


def calibrate(outputs: np.ndarray, trained: np.ndarray, codes: np.ndarray, problem: Problem) -> Calibration:
    """``outputs`` are the validation rows', and ``trained`` those of training rows with these ``codes``."""
    if problem.design.is_regression:
        return Calibration(np.array([problem.label_deviation]), np.array([problem.label_mean]))
    return _with_true_shares(_tempered(outputs, problem), trained, codes, problem.class_sizes)


def _with_true_shares(
    calibration: Calibration, outputs: np.ndarray, codes: np.ndarray, class_sizes: np.ndarray
) -> Calibration:
    """Shift until each class's probabilities add up to its size. Training with noise leaves them off."""
    row_weights = class_sizes[codes] / np.bincount(codes)[codes]  # undoes the thinning
    sizes = np.bincount(codes, row_weights, len(class_sizes))
    for _ in range(_SHIFT_ROUNDS):
        predicted = row_weights @ calibration.predictions(outputs)
        step = np.log((sizes + 1) / (predicted + 1))
        calibration = calibration._replace(shift=calibration.shift + step)
        if np.abs(step).max() < _SHIFT_TOLERANCE:
            break
    return calibration


def _tempered(outputs: np.ndarray, problem: Problem) -> Calibration:
    """A shift undoes the thinning of large classes and the weights of the loss (King and Zeng 2001).

    The scale is a temperature (Guo et al. 2017).
    """
    codes = problem.design.codes[problem.validation]
    shift = np.log(problem.class_sizes.clip(1)) - problem.log_masses
    shift -= shift.mean()
    # Targets are smoothed as Platt's (1999) are, so that a perfect validation stays finite.
    doubt = 1 / (len(codes) + 2)

    def scaled(log_scale: float) -> Calibration:
        return Calibration(np.exp([log_scale]), shift)

    def negative_log_posterior(log_scale: float) -> float:
        log_proba = log_softmax(scaled(log_scale).apply(outputs), axis=1)
        of_truth = log_proba[np.arange(len(codes)), codes]
        of_runner_up = np.sort(log_proba, axis=1)[:, -2]
        log_likelihood = ((1 - doubt) * of_truth + doubt * of_runner_up).sum()
        return float((log_scale / _LOG_SCALE_DEVIATION) ** 2 / 2 - log_likelihood)

    options = {"xatol": _LOG_SCALE_TOLERANCE}
    best = minimize_scalar(
        negative_log_posterior, bounds=_LOG_SCALE_BOUNDS, method="bounded", options=options
    )
    return scaled(best.x)

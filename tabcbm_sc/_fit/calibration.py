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


def log_thinning(problem: Problem) -> np.ndarray:
    """The log of the factor by which each class was thinned for training."""
    return np.log(problem.class_sizes.clip(1) / problem.trained_sizes.clip(1))


def calibrate(outputs: np.ndarray, problem: Problem) -> Calibration:
    """``outputs`` are those of the validation rows.

    A shift undoes the thinning of large classes and the weights of the loss (King and Zeng 2001).
    The scale is a temperature (Guo et al. 2017).
    """
    if problem.design.is_regression:
        return Calibration(np.array([problem.label_deviation]), np.array([problem.label_mean]))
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

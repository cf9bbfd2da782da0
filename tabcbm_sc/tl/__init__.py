"""Fit a model, and work with the fit."""

from ._align import align, scores_to_obs
from ._predict import predict
from ._tabcbm import tabcbm

__all__ = ["align", "predict", "scores_to_obs", "tabcbm"]

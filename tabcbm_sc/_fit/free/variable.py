"""Choose the features that free programs are sought in."""

import numpy as np

from ..._core.features import Features
from ..._core.linear import leading_directions, median_trend
from ..._core.rows import scattered
from ..._data.preprocessing import ExpressionPreprocessing, Preprocessing

# The search costs the square of this. More genes found no further program.
_MOST_FEATURES = 2500
_GENES_A_BIN = 200  # of the trend of deviations over means
# A gene's excess over the trend counts this much more for each e-fold of its mean: rare genes' is chance.
_CREDIT_FOR_MEAN = 0.03
# Without means to go by, features are ranked by their part in so many components of so many rows.
_COMPONENTS = 30
_COMPONENT_ROWS = 2000


def variable_features(features: Features, preprocessing: Preprocessing, spread: np.ndarray) -> np.ndarray:
    """Sorted positions. ``spread`` is each feature's standard deviation in ``features``."""
    varying = np.flatnonzero(spread)
    if len(varying) <= _MOST_FEATURES:
        return varying
    if isinstance(preprocessing, ExpressionPreprocessing) and preprocessing.kind != "scaled":
        scaling = preprocessing.scaling
        interest = _excess_deviation(scaling.mean[varying], spread[varying] * scaling.scale[varying])
    else:
        rows = scattered(np.arange(len(features.batches)), _COMPONENT_ROWS)
        interest = np.linalg.norm(leading_directions(features.dense(varying, rows), _COMPONENTS), axis=1)
    return np.sort(varying[np.argsort(-interest, kind="stable")[:_MOST_FEATURES]])


def _excess_deviation(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """How much more each gene varies than genes of like expression, on a log scale."""
    log_means = np.log(means)
    log_deviations = np.log(deviations)
    trend = median_trend(log_deviations, log_means, _GENES_A_BIN)
    return log_deviations - trend + _CREDIT_FOR_MEAN * log_means

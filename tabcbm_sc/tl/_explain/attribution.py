"""Divide a change of the network's output among its scores or inputs, by integrated gradients.

``contrast`` is rows × outputs: the weights of the sum of outputs that is explained.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._network import forward as network
from ..._network.backend import ops, with_gradient
from ..._network.inference import Predictor

_STEPS = 16
_BLOCK_VALUES = 2**21
# Over a smaller change of a logit, rounding would decide the slope of its score.
_LEAST_CHANGE = 1e-3


class Attribution(NamedTuple):
    contributions: np.ndarray  # each row adds up to end - start
    start: np.ndarray
    end: np.ndarray


def by_concept(
    predictor: Predictor, scores: np.ndarray, baseline: np.ndarray, strata: Any, contrast: np.ndarray
) -> Attribution:
    slopes, start, end = _through_head(predictor, scores, baseline, strata, contrast)
    return _completed(slopes, scores - baseline, start, end)


def by_input(
    predictor: Predictor, x: np.ndarray, baseline: np.ndarray, strata: Any, contrast: np.ndarray
) -> Attribution:
    """Chain the mean slopes of the label predictor, of each score's sigmoid, and of its logit.

    One path through all three would need many more steps, since a sharp score changes in a few of them.
    """
    weights = predictor.weights
    (logits, scores), (base_logits, base_scores) = (_encoded(weights, one, strata) for one in (x, baseline))
    slopes, start, end = _through_head(predictor, scores, base_scores, strata, contrast)
    change = logits - base_logits
    slopes *= np.divide(
        scores - base_scores, change, out=scores * (1 - scores), where=np.abs(change) > _LEAST_CHANGE
    )
    steps = _STEPS if "rho" in weights or "cosine" in weights else 1  # else logits are linear in x
    slopes = _mean_gradient(
        lambda at, hot: network.encode(weights, at, hot).logits, weights, x, baseline, strata, slopes, steps
    )
    return _completed(slopes, x - baseline, start, end)


def _encoded(weights: Any, x: np.ndarray, strata: Any) -> tuple[np.ndarray, np.ndarray]:
    encoding = network.encode(weights, ops.convert_to_tensor(x), network.one_hot_strata(weights, strata))
    return np.asarray(encoding.logits), np.asarray(encoding.scores)


def _through_head(
    predictor: Predictor, scores: np.ndarray, baseline: np.ndarray, strata: Any, contrast: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean slope for each score, and the explained sum at both ends."""
    weights = predictor.weights
    slopes = _mean_gradient(
        lambda at, hot: network.decide(weights, at, hot), weights, scores, baseline, strata, contrast, _STEPS
    )
    start, end = ((predictor.outputs(one, strata) * contrast).sum(axis=1) for one in (baseline, scores))
    return slopes, start, end


def _mean_gradient(
    function: Callable[[Any, Any], Any],
    weights: Any,
    end: np.ndarray,
    start: np.ndarray,
    strata: Any,
    factors: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Average the gradient of a weighted sum of results over the straight path, by the midpoint rule."""
    along = ((np.arange(steps, dtype=np.float32) + 0.5) / steps)[:, None, None]

    def block(rows: slice) -> np.ndarray:
        path = start[rows] + along * (end[rows] - start[rows])
        hot = None if strata is None else network.one_hot_strata(weights, np.tile(strata[rows], steps))
        tiled = np.tile(factors[rows].astype(np.float32), (steps, 1))
        at = ops.convert_to_tensor(path.reshape(-1, end.shape[1]), "float32")
        gradient, _ = with_gradient(lambda at: (ops.sum(function(at, hot) * tiled), None), at)
        return np.asarray(gradient).reshape(path.shape).mean(axis=0)

    size = max(_BLOCK_VALUES // (steps * max(end.shape[1], factors.shape[1], 64)), 64)
    return np.concatenate([block(slice(first, first + size)) for first in range(0, len(end), size)])


def _completed(slopes: np.ndarray, moves: np.ndarray, start: np.ndarray, end: np.ndarray) -> Attribution:
    """Share out what the midpoint rule misses, in proportion to the size of each contribution."""
    contributions = np.multiply(slopes, moves, dtype=float)
    shares = np.abs(contributions)
    shares[~shares.any(axis=1)] = 1
    shares *= ((end - start - contributions.sum(axis=1)) / shares.sum(axis=1))[:, None]
    return Attribution(contributions + shares, start, end)

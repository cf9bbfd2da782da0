"""Divide a change of the network's output among its scores or inputs.

The method is integrated gradients (Sundararajan et al. 2017): a term's contribution is its change from the
baseline, times the mean slope along the straight path. autograd takes the slopes from the one forward pass.
``contrast`` is rows × outputs: the weights of the sum of outputs that is explained.
"""

from collections.abc import Callable
from typing import NamedTuple

import autograd.numpy
import numpy as np
from autograd import make_vjp
from autograd.extend import defvjp, primitive

from ..._core.namespace import NUMPY, Tensor, numpy_like
from ..._core.rows import blocks
from ..._network import forward, inference
from ..._network.weights import Weights

# Points on a path. What the midpoint rule misses with so few is shared out afterwards.
_STEPS = 16
# Rows are taken in blocks of about this many values on all their paths, to bound memory.
_BLOCK_VALUES = 2**19
_LEAST_BLOCK_ROWS = 64
_TYPICAL_HIDDEN_WIDTH = 64
# Over a smaller change of a logit, rounding would decide the slope of its score.
_LEAST_CHANGE = 1e-3

_sigmoid = primitive(NUMPY.sigmoid)
defvjp(_sigmoid, lambda result, _: lambda upstream: upstream * result * (1 - result))
_relu = primitive(NUMPY.relu)
defvjp(_relu, lambda _, x: lambda upstream: upstream * (x > 0))
_AUTOGRAD = numpy_like(autograd.numpy, sigmoid=_sigmoid, relu=_relu)


class Attribution(NamedTuple):
    contributions: np.ndarray  # each row adds up to end - start
    start: np.ndarray
    end: np.ndarray


class Path(NamedTuple):
    """From each row's baseline to its own scores or inputs."""

    start: np.ndarray
    end: np.ndarray
    strata: np.ndarray | None


def by_concept(weights: Weights, scores: Path, contrast: np.ndarray) -> Attribution:
    slopes = _slopes_of_outputs(weights, scores, contrast)
    return _completed(slopes, scores, *_explained_sums(weights, scores, contrast))


def by_input(weights: Weights, inputs: Path, contrast: np.ndarray) -> Attribution:
    """Chain the mean slopes of the label predictor, of each score's sigmoid, and of its logit.

    One path through all three would need many more steps, since a sharp score changes in a few of them.
    """
    strata = forward.one_hot_strata(NUMPY, weights, inputs.strata)
    start = forward.encode(NUMPY, weights, inputs.start, strata)
    end = forward.encode(NUMPY, weights, inputs.end, strata)
    scores = Path(start.scores, end.scores, inputs.strata)

    change = end.logits - start.logits
    tangents = end.scores * (1 - end.scores)
    secants = np.divide(end.scores - start.scores, change, out=tangents, where=np.abs(change) > _LEAST_CHANGE)
    by_logit = _slopes_of_outputs(weights, scores, contrast) * secants

    def logits(x: Tensor, one_hot: np.ndarray | None) -> Tensor:
        return forward.encode(_AUTOGRAD, weights, x, one_hot).logits

    is_linear = "rho" not in weights and "cosine" not in weights
    slopes = _mean_slopes(logits, weights, inputs, by_logit, is_linear=is_linear)
    return _completed(slopes, inputs, *_explained_sums(weights, scores, contrast))


def _slopes_of_outputs(weights: Weights, scores: Path, contrast: np.ndarray) -> np.ndarray:
    def outputs(at: Tensor, one_hot: np.ndarray | None) -> Tensor:
        return forward.decide(_AUTOGRAD, weights, at, one_hot)

    return _mean_slopes(outputs, weights, scores, contrast, is_linear="head" not in weights)


def _explained_sums(weights: Weights, scores: Path, contrast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The explained sum of outputs at both ends of the path."""
    start = inference.outputs(weights, scores.start, scores.strata)
    end = inference.outputs(weights, scores.end, scores.strata)
    return (start * contrast).sum(axis=1), (end * contrast).sum(axis=1)


def _mean_slopes(
    function: Callable[[Tensor, np.ndarray | None], Tensor],
    weights: Weights,
    path: Path,
    factors: np.ndarray,
    *,
    is_linear: bool,
) -> np.ndarray:
    """Average the gradient of Σ factors · results over the path, by the midpoint rule."""
    n_rows, n_terms = path.end.shape
    n_steps = 1 if is_linear else _STEPS
    midpoints = (np.arange(n_steps, dtype=np.float32) + 0.5) / n_steps
    width = max(n_terms, factors.shape[1], _TYPICAL_HIDDEN_WIDTH)
    slopes = []
    for rows in blocks(n_rows, max(_BLOCK_VALUES // (n_steps * width), _LEAST_BLOCK_ROWS)):
        # Steps × rows × terms, which the network takes as one long batch.
        points = path.start[rows] + midpoints[:, None, None] * (path.end[rows] - path.start[rows])
        strata = None if path.strata is None else np.tile(path.strata[rows], n_steps)
        one_hot = forward.one_hot_strata(NUMPY, weights, strata)
        pull_back, _ = make_vjp(function)(points.reshape(-1, n_terms).astype(np.float32, copy=False), one_hot)
        gradients = pull_back(np.tile(factors[rows].astype(np.float32), (n_steps, 1)))
        slopes.append(gradients.reshape(points.shape).mean(axis=0))
    return np.concatenate(slopes)


def _completed(slopes: np.ndarray, path: Path, start: np.ndarray, end: np.ndarray) -> Attribution:
    """Share out what the midpoint rule misses, in proportion to the size of each contribution."""
    contributions = np.multiply(slopes, path.end - path.start, dtype=float)
    missed = end - start - contributions.sum(axis=1)
    shares = np.abs(contributions)
    shares[~shares.any(axis=1)] = 1
    shares *= (missed / shares.sum(axis=1))[:, None]
    return Attribution(contributions + shares, start, end)

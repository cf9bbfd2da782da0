"""Run a network with NumPy, on any number of rows. ``strata`` are codes, for a network that has strata."""

from collections.abc import Callable, Iterator

import numpy as np

from .._core.namespace import NUMPY
from .._core.rows import blocks
from . import forward
from .weights import Weights, gate_logits

# Rows are taken in blocks of about this many inputs or hidden units, to stay in cache.
_BLOCK_VALUES = 2**17
# Each block gates the kernels anew, which should be little beside its own products.
_LEAST_BLOCK_ROWS = 1024


def transform(weights: Weights, x: np.ndarray) -> np.ndarray:
    """Give the places of a table their learnt values. Expression passes through."""
    if "columns" not in weights:
        return x
    return _in_blocks(lambda block, _: forward.transform(NUMPY, weights, block), weights, x, None)


def scores(weights: Weights, x: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Score transformed inputs."""
    return _in_blocks(lambda *block: forward.encode(NUMPY, weights, *block).scores, weights, x, strata)


def activity_and_scores(weights: Weights, x: np.ndarray, strata: np.ndarray | None) -> list[np.ndarray]:
    """The concepts' logits, which do not saturate, and their scores."""
    both = _in_blocks(
        lambda *block: np.hstack(forward.encode(NUMPY, weights, *block)[:2]), weights, x, strata
    )
    return np.hsplit(both, 2)


def outputs(weights: Weights, scores: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """The label predictor's uncalibrated logits, or its standardised value in a regression."""
    return _in_blocks(lambda *block: forward.decide(NUMPY, weights, *block), weights, scores, strata)


def outputs_with_each_muted(
    weights: Weights, scores: np.ndarray, neutral: np.ndarray, strata: np.ndarray | None
) -> Iterator[np.ndarray]:
    """For each concept in turn, the outputs with that one score set to its neutral value."""
    k = scores.shape[1]
    if "head" in weights or strata is not None:
        for concept in range(k):
            yield outputs(weights, np.where(np.arange(k) == concept, neutral, scores), strata)
        return
    # One linear map needs no new pass for each of what may be hundreds of concepts.
    whole = outputs(weights, scores, None)
    changes = (neutral - scores).astype(np.float32)
    for change, slopes in zip(changes.T, weights["shortcut"]["kernel_0"], strict=True):
        yield whole + np.outer(change, slopes)


def _in_blocks(
    function: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
    weights: Weights,
    x: np.ndarray,
    strata: np.ndarray | None,
) -> np.ndarray:
    n_inputs, k = gate_logits(weights).shape
    n_hidden = weights["rho"]["bias_0"].size if "rho" in weights else k
    size = max(_BLOCK_VALUES // max(n_inputs, n_hidden), _LEAST_BLOCK_ROWS)
    results = []
    for rows in blocks(len(x), size):
        one_hot = None if strata is None else forward.one_hot_strata(NUMPY, weights, strata[rows])
        results.append(function(x[rows].astype(np.float32, copy=False), one_hot))
    return np.ascontiguousarray(np.concatenate(results))

"""Run a network on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import forward as network
from .backend import device, keras, ops
from .weights import Weights

# Rows are taken in blocks of about this many inputs or hidden units, to stay in cache.
_BLOCK_VALUES = 2**21


class Predictor:
    """A network whose weights are on the device. ``strata`` are codes, for models that have strata."""

    def __init__(self, weights: Weights) -> None:
        device()
        self.weights = keras.tree.map_structure(ops.convert_to_tensor, weights)
        n_inputs, k = weights["gates"]["logits"].shape
        width = weights["rho"]["bias_0"].size if "rho" in weights else k
        self._block = max(_BLOCK_VALUES // max(n_inputs, width), 1024)

    def transform(self, x: np.ndarray) -> np.ndarray:
        if "columns" not in self.weights:
            return x
        return self._in_blocks(lambda block, _: network.transform(self.weights, block), x, None)

    def scores(self, x: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
        """Score transformed inputs."""
        return self._in_blocks(lambda block, hot: network.encode(self.weights, block, hot).scores, x, strata)

    def outputs(self, scores: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
        """The label predictor's uncalibrated logits, or its standardised value in a regression."""
        return self._in_blocks(lambda block, hot: network.decide(self.weights, block, hot), scores, strata)

    def _in_blocks(self, function: Callable[[Any, Any], Any], x: np.ndarray, strata: Any) -> np.ndarray:
        results = []
        for start in range(0, len(x), self._block):
            rows = slice(start, start + self._block)
            hot = None if strata is None else network.one_hot_strata(self.weights, strata[rows])
            results.append(np.asarray(function(ops.convert_to_tensor(x[rows], "float32"), hot)))
        return np.concatenate(results)

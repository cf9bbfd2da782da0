"""Train each concept on its own candidates alone. Among many concepts, nearly all gates are shut for good."""

from typing import NamedTuple

import numpy as np

from .schema import CONCEPTS, HARD, INPUTS
from .weights import Weight, Weights, each_weight, gate_logits, mapped

# Picking an input out for one concept takes about as long as reading it for this many in one product.
_COST_OF_PICKING = 12


class Shortlists(NamedTuple):
    """In narrowed weights, the axis of inputs runs over places on each concept's own list."""

    sources: np.ndarray  # places × concepts: distinct inputs, the candidates first

    @classmethod
    def of(cls, weights: Weights) -> "Shortlists | None":
        """``None`` unless they save time, and only the linear path reads the inputs."""
        is_shut = gate_logits(weights) <= -HARD
        n_places = int((~is_shut).sum(axis=0).max())
        is_linear = all(
            one.spec.axes == (INPUTS, CONCEPTS) for one in each_weight(weights) if one.is_by_input
        )
        if not is_linear or n_places * _COST_OF_PICKING > len(is_shut):
            return None
        return cls(np.argsort(is_shut, axis=0, kind="stable")[:n_places].astype(np.int32))

    def narrowed(self, weights: Weights) -> Weights:
        return mapped(
            lambda one: np.take_along_axis(one.array, self.sources, axis=0) if one.is_by_input else one.array,
            weights,
        )

    def widened(self, narrow: Weights, whole: Weights) -> Weights:
        """``whole`` has the weights that are on no list."""

        def widen(weight: Weight) -> np.ndarray:
            if not weight.is_by_input:
                return weight.array
            array = whole[weight.part][weight.key].copy()
            np.put_along_axis(array, self.sources, weight.array, axis=0)
            return array

        return mapped(widen, narrow)

"""Hold all weights in two tensors, so that an optimiser step is a handful of operations.

One has a row for each input. Its height is free, so one compiled program serves any number of inputs.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from .weights import BY_INPUT, Weights

_Entry = tuple[str, str, tuple[int, ...]]


@dataclass(frozen=True)
class Packing:
    by_input: tuple[_Entry, ...]  # shapes without the first axis
    others: tuple[_Entry, ...]

    @classmethod
    def of(cls, weights: Weights) -> "Packing":
        entries = sorted(
            (part, key, a.shape) for part, arrays in weights.items() for key, a in arrays.items()
        )
        return cls(
            tuple((part, key, shape[1:]) for part, key, shape in entries if (part, key) in BY_INPUT),
            tuple(entry for entry in entries if entry[:2] not in BY_INPUT),
        )

    def pack(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        columns = [weights[part][key].reshape(-1, math.prod(shape)) for part, key, shape in self.by_input]
        rest = [weights[part][key].ravel() for part, key, _ in self.others]
        return np.concatenate(columns, axis=1, dtype=np.float32), np.concatenate(rest, dtype=np.float32)

    def unpack(self, packed: tuple[Any, Any], xp: Any = np) -> Weights:
        """``xp`` is NumPy or ``keras.ops``."""
        weights: Weights = {}
        for tensor, entries, lead in zip(packed, (self.by_input, self.others), ((-1,), ()), strict=True):
            *cuts, size = accumulate(math.prod(shape) for _, _, shape in entries)
            tensor = xp.reshape(tensor, (*lead, size))
            pieces = xp.split(tensor, cuts, axis=len(lead)) if cuts else [tensor]
            for (part, key, shape), piece in zip(entries, pieces, strict=True):
                weights.setdefault(part, {})[key] = xp.reshape(piece, (*lead, *shape))
        return weights

"""Hold all weights in two tensors, so that an optimiser step is a handful of operations.

One has a row for each input. Its height is free, so steps compiled once serve any number of inputs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._core.namespace import Namespace, Tensor
from .weights import Weights, each_weight


class _Piece(NamedTuple):
    part: str
    key: str
    shape: tuple[int, ...]  # without the axis of inputs

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Packing:
    by_input: tuple[_Piece, ...]
    others: tuple[_Piece, ...]

    @classmethod
    def of(cls, weights: Weights) -> "Packing":
        by_input = []
        others = []
        for weight in each_weight(weights):
            if weight.is_by_input:
                by_input.append(_Piece(weight.part, weight.key, weight.array.shape[1:]))
            else:
                others.append(_Piece(weight.part, weight.key, weight.array.shape))
        return cls(tuple(sorted(by_input)), tuple(sorted(others)))

    def pack(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        columns = [weights[piece.part][piece.key].reshape(-1, piece.size) for piece in self.by_input]
        rest = [weights[piece.part][piece.key].ravel() for piece in self.others]
        return np.concatenate(columns, axis=1, dtype=np.float32), np.concatenate(rest, dtype=np.float32)

    def unpack(self, xp: Namespace, packed: Sequence[Tensor]) -> Weights:
        weights: Weights = {}
        for tensor, pieces, leading in ((packed[0], self.by_input, (-1,)), (packed[1], self.others, ())):
            *cuts, size = accumulate(piece.size for piece in pieces)
            tensor = xp.reshape(tensor, (*leading, size))  # tells a traced tensor its width
            flat_arrays = xp.split(tensor, cuts, axis=len(leading)) if cuts else [tensor]
            for piece, flat in zip(pieces, flat_arrays, strict=True):
                weights.setdefault(piece.part, {})[piece.key] = xp.reshape(flat, (*leading, *piece.shape))
        return weights

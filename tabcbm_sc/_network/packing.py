"""Hold all weights in one vector, so that an optimiser step is a handful of operations."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from .._core.namespace import Namespace, Tensor
from .forward import Tensors


class _Piece(NamedTuple):
    part: str
    key: str
    shape: tuple[Tensor, ...]
    span: slice


class Packing:
    """Where each array lies. Sizes may be tensors, so that one trace serves networks of any size."""

    def __init__(self, xp: Namespace, weights: Tensors) -> None:
        self._xp = xp
        self._pieces = []
        start = 0
        for part in sorted(weights):
            for key in sorted(weights[part]):
                first, *others = shape = xp.shape(weights[part][key])
                stop = start + prod(others, start=first)
                self._pieces.append(_Piece(part, key, shape, slice(start, stop)))
                start = stop

    def pack(self, weights: Mapping[str, Mapping[str, Tensor]]) -> Tensor:
        return self._xp.concatenate([self._xp.ravel(weights[one.part][one.key]) for one in self._pieces])

    def unpack(self, packed: Tensor) -> dict[str, dict[str, Tensor]]:
        weights: dict[str, dict[str, Tensor]] = {}
        for piece in self._pieces:
            weights.setdefault(piece.part, {})[piece.key] = self._xp.reshape(packed[piece.span], piece.shape)
        return weights

"""The genes that a concept lists in one direction."""

from typing import Any

import numpy as np

from .._core.args import choice
from .read import Result
from .slots import MEMBER

DIRECTIONS = ("up", "down", "both")


def gene_lists(result: Result, direction: Any) -> list[np.ndarray]:
    """For each concept, the positions of its features in the model, the strongest first."""
    direction = choice("direction", direction, DIRECTIONS)
    loadings = result.loadings
    strength = np.abs(loadings) if direction == "both" else loadings if direction == "up" else -loadings
    listed = (result.masks >= MEMBER) & ((strength > 0) | (direction == "both"))
    return [
        np.flatnonzero(members)[np.argsort(-values[members], kind="stable")]
        for members, values in zip(listed.T, strength.T, strict=True)
    ]

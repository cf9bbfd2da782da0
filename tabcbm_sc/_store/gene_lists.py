"""The genes that a concept lists in one direction."""

import numpy as np

from .._core.args import choice
from .._model.model import Model

DIRECTIONS = ("up", "down", "both")


def gene_lists(model: Model, direction: object) -> list[np.ndarray]:
    """For each concept, the positions of its features in the model, the strongest first."""
    direction = choice("direction", direction, DIRECTIONS)
    if direction == "both":
        strength = np.abs(model.loadings)
        listed = model.members
    else:
        strength = model.loadings if direction == "up" else -model.loadings
        listed = model.members & (strength > 0)
    return [
        np.flatnonzero(members)[np.argsort(-values[members], kind="stable")]
        for members, values in zip(listed.T, strength.T, strict=True)
    ]

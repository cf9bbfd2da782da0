"""The genes that a concept lists, in the one order that tables, plots and exports share."""

import numpy as np

from .._core.args import choice
from .._model.model import Model
from .._network.weights import linear_weights

DIRECTIONS = ("up", "down", "both")


def gene_weights(model: Model) -> np.ndarray:
    """Features × concepts: what a standardised unit adds to the activity. NaN if that is no weighted sum."""
    if "rho" in model.weights:
        return np.full(model.masks.shape, np.nan, np.float32)
    weights = np.zeros(model.masks.shape, np.float32)
    weights[model.inputs] = linear_weights(model.weights)
    return weights


def gene_lists(model: Model, direction: object = "both", most: int | None = None) -> list[np.ndarray]:
    """For each concept, the positions of its features in the model, from the most raised to the most lowered.

    A list of lowered features alone starts with the most lowered. ``most`` keeps the strongest of each list.
    """
    direction = choice("direction", direction, DIRECTIONS)
    loadings = -model.loadings if direction == "down" else model.loadings
    listed = model.members if direction == "both" else model.members & (loadings > 0)
    lists = []
    for members, values in zip(listed.T, loadings.T, strict=True):
        features = np.flatnonzero(members)
        strongest = features[np.argsort(-np.abs(values[features]), kind="stable")[:most]]
        lists.append(strongest[np.argsort(-values[strongest], kind="stable")])
    return lists

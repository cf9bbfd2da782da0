"""How unlike the training cells a cell is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._discover.sample import Design


def fit_novelty(
    model: Mapping[str, Any],
    x: np.ndarray,
    scores: np.ndarray,
    design: Design,
    held_x: np.ndarray,
    held_scores: np.ndarray,
) -> dict[str, np.ndarray]:
    return {"typical": np.quantile(_distance(model, held_x), [0.5, 0.9])}


def _distance(model: Mapping[str, Any], x: np.ndarray) -> np.ndarray:
    profiles = np.nan_to_num(model["profiles"])
    return (
        np.einsum("ij,ij->i", x, x) + ((profiles**2).sum(axis=1) - 2 * x @ profiles.T).min(axis=1)
    ) / x.shape[1]


def novelty(model: Mapping[str, Any], x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    distance = _distance(model, x)
    return (distance / (distance + model["novelty"]["typical"][1] + 1e-9)).astype(np.float32)

"""Tables whose concepts are the signs of sums of Gaussian variables."""

from collections.abc import Sequence

import numpy as np


def draw_table(
    n_obs: int, n_vars: int, spans: Sequence[tuple[int, int]], *, nonlinear: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, concepts (rows × concepts) and masks (features × concepts)."""
    values = rng.standard_normal((n_obs, n_vars), dtype=np.float32)
    concepts = np.empty((n_obs, len(spans)), dtype=bool)
    masks = np.zeros((n_vars, len(spans)), dtype=bool)
    for concept, (start, stop) in enumerate(spans):
        concepts[:, concept] = values[:, start:stop].sum(axis=1) > 0
        masks[start:stop, concept] = True
    if nonlinear:
        values += np.sin(values)
    return values, concepts, masks

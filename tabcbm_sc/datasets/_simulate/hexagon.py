"""Six clusters on a circle, whose alternating label has several explanations."""

import numpy as np

_SPREAD = 0.07
# The clusters on one side of each straight cut: singles, adjacent pairs and halves.
CUTS = tuple(
    tuple((first + step) % 6 for step in range(size))
    for size in (1, 2, 3)
    for first in range(3 if size == 3 else 6)
)


def draw_hexagon(n_obs: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and their clusters."""
    clusters = rng.permutation(n_obs) % 6
    centres = np.column_stack([np.cos(clusters * np.pi / 3), np.sin(clusters * np.pi / 3)])
    return (centres + _SPREAD * rng.standard_normal((n_obs, 2))).astype(np.float32), clusters

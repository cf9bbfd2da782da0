"""One step of Adam (Kingma and Ba 2015, Algorithm 1), as a pure function.

Keras's optimisers keep their state in variables, which would tie a compiled loop to one fit.
"""

from typing import NamedTuple

import numpy as np

from .namespace import Namespace, Tensor


class Moments(NamedTuple):
    """Running means of the gradient and of its square. Both start at zero."""

    first: Tensor
    second: Tensor


class Adam(NamedTuple):
    beta_1: float
    beta_2: float
    floor: float  # added to the second moment, under the root

    def step(
        self, xp: Namespace, moments: Moments, gradient: Tensor, step_size: Tensor
    ) -> tuple[Tensor, Moments]:
        """Return the move in the gradient's direction, and the new moments."""
        first = moments.first + (gradient - moments.first) * (1 - self.beta_1)
        second = moments.second + (gradient * gradient - moments.second) * (1 - self.beta_2)
        return step_size * first * xp.rsqrt(second + self.floor), Moments(first, second)

    def step_sizes(self, learning_rates: np.ndarray) -> np.ndarray:
        """Fold the correction for the moments' start at zero into each step's learning rate."""
        count = np.arange(1, len(learning_rates) + 1)
        return learning_rates * np.sqrt(1 - self.beta_2**count) / (1 - self.beta_1**count)

"""A logistic concept bottleneck, and the data that its posterior is conditioned on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The likelihood sums over all 2**n_concepts patterns of every row.
MAX_CONCEPTS = 8
PRIOR_SCALE = 5.0


@dataclass(frozen=True)
class Task:
    x: np.ndarray  # rows × features, standardised
    codes: np.ndarray
    n_classes: int
    given: np.ndarray  # rows × given concepts, as probabilities
    n_free: int
    weight_scale: float = PRIOR_SCALE
    row_weights: np.ndarray | None = None  # how many rows each stands for

    @property
    def n_concepts(self) -> int:
        return self.given.shape[1] + self.n_free


class Models(NamedTuple):
    """A batch of bottlenecks. The last entry of each regression is its intercept."""

    weights: np.ndarray  # models × free concepts × (features + 1)
    heads: np.ndarray  # models × classes × (concepts + 1), given concepts first


def with_intercept(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.ones(len(x))]).astype(np.float32)


def head_inputs(n_concepts: int) -> np.ndarray:
    """Patterns × (concepts + 1), where concept j is bit j of a pattern's number.

    Bits enter as ±½, so that a concept and its negation have the same prior.
    """
    return with_intercept((np.arange(2**n_concepts)[:, None] >> np.arange(n_concepts) & 1) - 0.5)

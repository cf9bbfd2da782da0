"""A logistic concept bottleneck (Koh et al. 2020), and the data that its posterior is conditioned on.

Each concept is on with probability sigmoid(w · [x, 1]). A *pattern* is one way for all concepts to be on or
off, and the *head* gives each pattern its class probabilities, softmax(H · [pattern − ½, 1]).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The likelihood sums over all 2**n_concepts patterns of every row.
MAX_CONCEPTS = 8
# The standard deviation of each parameter's prior: wide, so that concepts can be nearly 0 or 1.
PRIOR_SCALE = 5.0


@dataclass(frozen=True, kw_only=True)
class Task:
    x: np.ndarray  # rows × features, standardised
    codes: np.ndarray
    n_classes: int
    given: np.ndarray  # rows × given concepts, as probabilities
    n_free: int  # the concepts to be found
    weight_scale: float = PRIOR_SCALE  # of the prior of a feature's weight
    row_weights: np.ndarray | None = None  # how many rows each stands for

    @property
    def n_features(self) -> int:
        return self.x.shape[1]

    @property
    def n_given(self) -> int:
        return self.given.shape[1]

    @property
    def n_concepts(self) -> int:
        return self.n_given + self.n_free


class Bottlenecks(NamedTuple):
    """A batch of them. The last entry of each regression is its intercept."""

    weights: np.ndarray  # bottlenecks × free concepts × (features + 1)
    heads: np.ndarray  # bottlenecks × classes × (concepts + 1), given concepts first


def with_ones_last(x: np.ndarray) -> np.ndarray:
    """Append the column that an intercept multiplies."""
    return np.column_stack([x, np.ones(len(x))]).astype(np.float32)


def head_inputs(n_concepts: int) -> np.ndarray:
    """Patterns × (concepts + 1), where concept j is bit j of a pattern's number.

    Bits enter as ±½, so that a concept and its negation have the same prior.
    """
    patterns = np.arange(2**n_concepts)[:, None]
    bits = (patterns >> np.arange(n_concepts)) & 1
    return with_ones_last(bits - 0.5)

"""Read any matrix the way a model's training data was read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._core.args import listing
from .._core.features import DenseOrSparse
from .._core.log import warn
from .matrix import Matrix


@dataclass(frozen=True)
class Reader(ABC):
    """Turns chunks of a matrix into a network's inputs."""

    matrix: Matrix
    columns: np.ndarray  # for each input its column in the matrix, or -1

    @property
    def present(self) -> np.ndarray:
        """The inputs that the matrix has."""
        return self.columns >= 0

    @abstractmethod
    def read(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        """Return rows × inputs, and which cells have no counts."""


def warn_of_empty_cells(matrix: Matrix, empty: np.ndarray, *, in_panel: bool = False) -> None:
    if empty.any():
        names = listing(matrix.obs_names[empty], most=3)
        where = " in the panel's genes" if in_panel else ""
        warn(f"{empty.sum()} cells have no counts{where}, so their scores mean nothing: {names}.")

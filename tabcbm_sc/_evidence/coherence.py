"""Whether a list of genes is a program at all: two halves of it must rise and fall together."""

from typing import NamedTuple

import numpy as np

from .._core.codes import centred_within
from .._core.features import Features
from .._core.rows import ranks_from_top
from .._data.logs import has_dropouts

_MOST_GENES = 120  # the weaker genes of a longer list add more noise than agreement
# Clustering picks the genes that agree by chance, which gives their halves a Fisher z of up to about 6
# however many cells there are. Genes that passed no test reach 9, or in a few hundred cells an r of 0.5.
_TESTED_Z = 7
_UNTESTED_Z = 10
_BEYOND_CHANCE_R = 0.55
_TINY = 1e-9


class Halves(NamedTuple):
    """Rows × lists: the signed sums of every other gene of each list."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, features: Features, signs: np.ndarray, strength: np.ndarray) -> "Halves":
        """Both arrays are features × lists. A list has the features whose strength is above 0."""
        ranks = ranks_from_top(strength)
        weights = np.sign(signs) * ((strength > 0) & (ranks < _MOST_GENES))
        return cls(features.project(weights * (ranks % 2 == 0)), features.project(weights * (ranks % 2 == 1)))

    @property
    def wholes(self) -> np.ndarray:
        return self.first + self.second

    def correlation(self, position: int, nuisance: np.ndarray, groups: np.ndarray, n_odd: int = 0) -> float:
        """Of one list's halves inside the ``groups``, net of the ``nuisance`` columns.

        It leaves out the ``n_odd`` cells that add most to it.
        """
        halves = centred_within(np.column_stack([self.first[:, position], self.second[:, position]]), groups)
        nuisance = centred_within(nuisance.astype(float), groups)
        left = halves - nuisance @ np.linalg.lstsq(nuisance, halves)[0]
        usual = left[np.argsort(left.prod(axis=1))[: len(left) - n_odd]]
        return float(usual.prod(axis=1).sum() / (np.linalg.norm(usual, axis=0).prod() + _TINY))


def depth_terms(features: Features) -> np.ndarray:
    """Rows × 2: a parabola in the log of the genes detected, or for scaled values in their sum."""
    values = features.values
    if not isinstance(values, np.ndarray) and has_dropouts(values):
        depth = np.log1p(np.diff(values.indptr))
    else:
        depth = features.project(np.ones((features.n_features, 1)))[:, 0]
    depth = (depth - depth.mean()) / (depth.std() + _TINY)
    return np.column_stack([depth, depth**2])


def is_beyond_chance(r: float, n_cells: int, *, were_tested: bool = True) -> bool:
    """For genes that were chosen in the very cells in which their halves correlate this well."""
    z = np.arctanh(np.clip(r, 0, _BEYOND_CHANCE_R)) * np.sqrt(n_cells)
    return bool(r >= _BEYOND_CHANCE_R or z >= (_TESTED_Z if were_tested else _UNTESTED_Z))

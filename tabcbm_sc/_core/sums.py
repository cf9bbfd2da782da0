"""Add up cells by unit: the pseudobulk, and enough besides to tell how much the cells vary."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .codes import indicator
from .features import DenseOrSparse, passes_over

_TINY = 1e-12


class Cells(NamedTuple):
    """Some rows. A value is expected to be its row's exposure times a rate."""

    rows: np.ndarray
    values: DenseOrSparse
    exposures: np.ndarray  # a cell's total for counts, and 1 for other values


@dataclass(frozen=True)
class Sums:
    """Sums over each unit's cells of a value y and an exposure n. Two axes are units × features."""

    y: np.ndarray
    yy: np.ndarray
    yn: np.ndarray
    n: np.ndarray
    nn: np.ndarray

    @classmethod
    def of(cls, chunks: Iterable[Cells], units: np.ndarray, n_features: int) -> "Sums":
        """``units`` has a code for every row that a chunk may name."""
        n_units = int(units.max()) + 1
        y, yy, yn = np.zeros((3, n_units, n_features), np.float32)
        n, nn = np.zeros((2, n_units))
        for rows, values, exposures in chunks:
            present, codes = np.unique_inverse(units[rows])
            members = indicator(codes)
            sums_by = passes_over(values).sums_by
            y[present] += sums_by(values, codes, len(present))
            yy[present] += sums_by(values, codes, len(present), power=2)
            yn[present] += sums_by(values, codes, len(present), weights=exposures)
            n[present] += members @ exposures
            nn[present] += members @ exposures**2
        return cls(y, yy, yn, n, nn)

    def merged(self, units: np.ndarray, codes: np.ndarray) -> "Sums":
        """Add up some units by their ``codes``."""
        ones = np.ones(len(units), np.float32)
        members = sparse.csr_array((ones, (codes, units)), (codes.max() + 1, len(self.n)))
        return Sums(*(members @ sums for sums in vars(self).values()))

    def dispersion(self, units: np.ndarray | slice, *, are_counts: bool) -> np.ndarray:
        """How much each feature varies between the cells of one unit, pooled over some units.

        That is Σ(y − rate · n)² for each molecule, which is 1 for Poisson counts, or else for each cell.
        """
        n = self.n[units, None].clip(_TINY).astype(np.float32)
        nn = self.nn[units, None].astype(np.float32)
        y = self.y[units]
        rates = y / n
        squares = self.yy[units] - 2 * rates * self.yn[units] + rates**2 * nn
        # Fitting a unit's rate takes this share of its squares away: one in m for m equal cells.
        left = 1 - nn / n / n
        expected = (left * (y if are_counts else n)).sum(axis=0)
        return squares.sum(axis=0).clip(0) / expected.clip(_TINY)

"""Regress a table's label on all its quantities at once.

Where many columns each add a little, none stands out alone, but together they do.
"""

from typing import NamedTuple

import numpy as np

from ..._core.codes import centred_within
from ..problem import Problem

_MOST_COLUMNS = 200  # bounds the work
_ROWS_A_COLUMN = 2  # with fewer, least squares fits mostly noise
_RANK_TOLERANCE = 1e-4  # of the largest singular value, for columns that repeat each other
_PERMUTATIONS = 1000  # noise beats them all in one test of so many
_TINY = 1e-9


class Joint(NamedTuple):
    """Inside the strata."""

    columns: np.ndarray
    basis: np.ndarray  # rows × directions, orthonormal
    to_slopes: np.ndarray  # columns × directions
    targets: np.ndarray  # rows × outputs
    strata: np.ndarray

    @classmethod
    def of(cls, problem: Problem, rows: np.ndarray) -> "Joint | None":
        """``None`` without a table of few enough quantities."""
        if problem.table is None:
            return None
        columns = np.flatnonzero(problem.table.n_knots > 1)
        if not 0 < len(columns) <= min(_MOST_COLUMNS, len(rows) / _ROWS_A_COLUMN):
            return None
        design = problem.design.take(rows)
        # The value of a blank or a special code was learnt from the label, so the mean stands in for it.
        is_quantity = np.rint(problem.table.places[np.ix_(rows, columns)]) < problem.table.n_knots[columns]
        x = problem.features.dense(columns, rows).astype(float)
        x = (x - (x * is_quantity).sum(axis=0) / is_quantity.sum(axis=0).clip(1)) * is_quantity
        basis, lengths, directions = np.linalg.svd(centred_within(x, design.stratum_codes), False)
        kept = lengths > _RANK_TOLERANCE * lengths[0]
        targets = centred_within(design.targets.astype(float), design.stratum_codes)
        return cls(columns, basis[:, kept], directions[kept].T / lengths[kept], targets, design.stratum_codes)

    @property
    def slopes(self) -> np.ndarray:
        """Columns × outputs."""
        return self.to_slopes @ (self.basis.T @ self.targets)

    @property
    def slope_errors(self) -> np.ndarray:
        """Of each column, for a single output."""
        return np.linalg.norm(self.to_slopes, axis=1) * np.sqrt(self.errors.mean()) + _TINY

    @property
    def errors(self) -> np.ndarray:
        """Each row's squared error if it were left out: its residual over one less its leverage."""
        residuals = self.targets - self.basis @ (self.basis.T @ self.targets)
        leverage = np.square(self.basis).sum(axis=1) + 1 / np.bincount(self.strata)[self.strata]
        return np.square(residuals).sum(axis=1) / np.square(1 - leverage).clip(_TINY)

    def is_beyond_chance(self, rng: np.random.Generator) -> bool:
        """Whether it explains more than under every permutation of the label inside the strata."""
        explained = np.square(self.basis.T @ self.targets).sum()
        in_order = self.basis[np.argsort(self.strata, kind="stable")].T
        for _ in range(_PERMUTATIONS):
            shuffled = self.targets[np.lexsort((rng.random(len(self.strata)), self.strata))]
            if np.square(in_order @ shuffled).sum() >= explained - _TINY:
                return False
        return True

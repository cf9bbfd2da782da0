"""Standardised values that stay sparse."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType

import numpy as np
from scipy import sparse

from . import dense_rows, sparse_rows
from .codes import Means, indicator
from .sparse_rows import ALL, Rows

# Rows × columns, in memory.
type DenseOrSparse = np.ndarray | sparse.csr_array


def passes_over(values: DenseOrSparse) -> ModuleType:
    return dense_rows if isinstance(values, np.ndarray) else sparse_rows


@dataclass(frozen=True)
class Features:
    """The matrix ``stored[rows] - centres[batches]``, which is never formed whole."""

    stored: DenseOrSparse
    centres: np.ndarray  # batches × features
    batches: np.ndarray  # a code for each row
    rows: np.ndarray | None = None  # of sparse values, which are too many to copy; otherwise all

    @classmethod
    def plain(cls, values: np.ndarray) -> "Features":
        """Values that need no centring."""
        n_rows, n_features = values.shape
        return cls(values, np.zeros((1, n_features), np.float32), np.zeros(n_rows, np.intp))

    @property
    def n_features(self) -> int:
        return self.stored.shape[1]

    @property
    def n_stored(self) -> np.ndarray:
        """The number of values that each row holds."""
        return passes_over(self.stored).row_lengths(self.stored, self._among())

    def take(self, rows: np.ndarray) -> "Features":
        if isinstance(self.stored, np.ndarray):
            return Features(self.stored[rows], self.centres, self.batches[rows])
        chosen = np.arange(self.stored.shape[0])[self._among(rows)]
        return replace(self, batches=self.batches[rows], rows=chosen)

    def uncentred(self, columns: np.ndarray, rows: Rows = ALL) -> sparse.csr_array:
        """Of sparse values."""
        return sparse_rows.select(self.stored, columns, self._among(rows))

    def dense(self, columns: np.ndarray, rows: Rows = ALL) -> np.ndarray:
        centres = self.centres[:, columns]
        values = passes_over(self.stored).densify(self.stored, columns, centres[0], self._among(rows))
        for batch in range(1, len(centres)):
            values[self.batches[rows] == batch] -= centres[batch] - centres[0]
        return values

    def project(self, loadings: np.ndarray) -> np.ndarray:
        """The product with features × columns."""
        loadings = np.ascontiguousarray(loadings, np.float32)
        uncentred = passes_over(self.stored).product(self.stored, loadings, self._among())
        return uncentred - (self.centres @ loadings)[self.batches]

    def sums(self, row_weights: np.ndarray) -> np.ndarray:
        """Weighted sums of the rows, one for each row of ``row_weights``."""
        row_weights = row_weights.astype(np.float32)
        uncentred = passes_over(self.stored).weighted_sums(self.stored, row_weights, self._among())
        return uncentred - row_weights @ self._batch_members.T @ self.centres

    def means(self, codes: np.ndarray, n_codes: int | None = None) -> Means:
        """The mean row of each code, and how many rows it has."""
        members = indicator(codes, n_codes)
        centres = (members @ self._batch_members.T) @ self.centres
        return Means.of((self._uncentred_sums(codes, members.shape[0]) - centres).astype(np.float32), members)

    @cached_property
    def squares(self) -> np.ndarray:
        """Each feature's sum of squares: Σ(v − c)² = Σv² + c(nc − 2Σv) in each batch."""
        uncentred = passes_over(self.stored).column_squares(self.stored, self._among())
        sizes = np.diff(self._batch_members.indptr)[:, None]
        sums = self._uncentred_sums(self.batches, len(self.centres))
        correction = self.centres * (sizes * self.centres - 2 * sums)
        return (uncentred + correction.sum(axis=0)).clip(0)

    @property
    def row_weights(self) -> np.ndarray:
        """A cell with more detected genes says more about each. They average 1."""
        n_detected = self.n_stored + 1.0
        return n_detected / n_detected.mean()

    def _uncentred_sums(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        return passes_over(self.stored).sums_by(self.stored, codes, n_codes, self._among())

    def _among(self, rows: Rows = ALL) -> Rows:
        """Some of these rows, as those of the stored values."""
        return rows if self.rows is None else self.rows[rows]

    @property
    def _batch_members(self) -> sparse.csr_array:
        return indicator(self.batches, len(self.centres))

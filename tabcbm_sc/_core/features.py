"""Standardised values that stay sparse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .codes import Means, indicator
from .dense import to_dense

# Rows × columns, in memory.
type DenseOrSparse = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class Features:
    """The matrix ``values - centres[batches]``, which is never formed whole."""

    values: DenseOrSparse
    centres: np.ndarray  # batches × features
    batches: np.ndarray  # a code for each row

    @classmethod
    def plain(cls, values: np.ndarray) -> "Features":
        """Values that need no centring."""
        n_rows, n_features = values.shape
        return cls(values, np.zeros((1, n_features), np.float32), np.zeros(n_rows, np.intp))

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.values[rows], self.centres, self.batches[rows])

    def dense(self, columns: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        chosen = self.values[rows]
        if isinstance(chosen, np.ndarray):
            values = chosen.take(columns, axis=1)
        else:
            values = chosen[:, columns].toarray()
        centres = self.centres[:, columns]
        values -= centres if len(centres) == 1 else centres[self.batches[rows]]
        return values

    def project(self, loadings: np.ndarray) -> np.ndarray:
        """The product with features × columns."""
        loadings = np.ascontiguousarray(loadings, np.float32)
        return self.values @ loadings - (self.centres @ loadings)[self.batches]

    def sums(self, row_weights: DenseOrSparse) -> np.ndarray:
        """Weighted sums of the rows, one for each row of ``row_weights``."""
        row_weights = row_weights.astype(np.float32)
        weight_by_batch = row_weights @ self._batch_members.T
        return to_dense(row_weights @ self.values) - to_dense(weight_by_batch) @ self.centres

    def means(self, codes: np.ndarray, n_codes: int | None = None) -> Means:
        """The mean row of each code, and how many rows it has."""
        members = indicator(codes, n_codes)
        return Means.of(self.sums(members), members)

    @cached_property
    def squares(self) -> np.ndarray:
        """Each feature's sum of squares: Σ(v − c)² = Σv² + c(nc − 2Σv) in each batch."""
        if isinstance(self.values, np.ndarray):
            uncentred = np.einsum("ij,ij->j", self.values, self.values, dtype=float)
        else:
            uncentred = np.bincount(self.values.indices, self.values.data**2, self.n_features)
        members = self._batch_members
        sizes = np.diff(members.indptr)[:, None]
        sums = to_dense(members @ self.values)
        correction = self.centres * (sizes * self.centres - 2 * sums)
        return (uncentred + correction.sum(axis=0)).clip(0)

    @property
    def row_weights(self) -> np.ndarray:
        """A cell with more detected genes says more about each. They average 1."""
        if isinstance(self.values, np.ndarray):
            return np.ones(len(self.values))
        n_detected = np.diff(self.values.indptr) + 1.0
        return n_detected / n_detected.mean()

    @property
    def _batch_members(self) -> sparse.csr_array:
        return indicator(self.batches, len(self.centres))

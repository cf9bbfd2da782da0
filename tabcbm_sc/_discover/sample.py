"""The rows that a fit learns from."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from fast_array_utils.conv import to_dense
from scipy import sparse


def indicator(codes: np.ndarray, n_codes: int | None = None) -> sparse.csr_array:
    """Codes × rows, so that a product with it sums rows by code."""
    shape = (int(codes.max()) + 1 if n_codes is None else n_codes, len(codes))
    return sparse.csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))), shape=shape)


def compact(*codes: np.ndarray) -> np.ndarray:
    """Number the combinations of codes that occur."""
    joined = np.ravel_multi_index(codes, [int(one.max()) + 1 for one in codes])
    return np.unique(joined, return_inverse=True)[1]


@dataclass(frozen=True)
class Features:
    """Standardised values, held as ``values - centres[batches]`` so that sparse data stay sparse."""

    values: Any
    centres: np.ndarray
    batches: np.ndarray

    @classmethod
    def plain(cls, values: np.ndarray) -> "Features":
        return cls(values, np.zeros((1, values.shape[1]), np.float32), np.zeros(len(values), np.intp))

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.values[rows], self.centres, self.batches[rows])

    def dense(self, columns: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        values, centres = self.values[rows], self.centres[:, columns]
        values = values[:, columns].toarray() if sparse.issparse(values) else values.take(columns, axis=1)
        values -= centres if len(centres) == 1 else centres[self.batches[rows]]
        return values

    def project(self, loadings: np.ndarray) -> np.ndarray:
        loadings = np.ascontiguousarray(loadings, np.float32)
        return self.values @ loadings - (self.centres @ loadings)[self.batches]

    def sums(self, row_weights: Any) -> np.ndarray:
        """Weighted sums of the rows, one for each row of ``row_weights``."""
        row_weights = row_weights.astype(np.float32)
        by_batch = row_weights @ indicator(self.batches, len(self.centres)).T
        return to_dense(row_weights @ self.values) - to_dense(by_batch) @ self.centres

    def means(self, codes: np.ndarray, n_codes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mean row of each code, and how many rows it has."""
        members = indicator(codes, n_codes)
        sizes = np.diff(members.indptr)
        return self.sums(members) / sizes.clip(1).astype(np.float32)[:, None], sizes

    @cached_property
    def squares(self) -> np.ndarray:
        """Each feature's sum of squares."""
        members = indicator(self.batches, len(self.centres))
        if sparse.issparse(self.values):
            raw = np.bincount(self.values.indices, self.values.data**2, self.values.shape[1])
        else:
            raw = np.einsum("ij,ij->j", self.values, self.values, dtype=float)
        sizes, sums = np.diff(members.indptr)[:, None], to_dense(members @ self.values)
        return (raw + (self.centres * (sizes * self.centres - 2 * sums)).sum(axis=0)).clip(0)


@dataclass(frozen=True)
class Design:
    """What is known about each row. In a regression, ``codes`` are quantile bins of ``values``."""

    codes: np.ndarray
    n_codes: int
    values: np.ndarray | None = None
    groups: np.ndarray | None = None
    strata: np.ndarray | None = None
    n_strata: int = 1
    known: np.ndarray | None = None  # rows × supervised concepts, NaN where not annotated

    def take(self, rows: np.ndarray) -> "Design":
        by_row = {one.name: getattr(self, one.name) for one in fields(self)}
        return replace(
            self, **{name: one[rows] for name, one in by_row.items() if isinstance(one, np.ndarray)}
        )

    @property
    def stratum_codes(self) -> np.ndarray:
        return np.zeros(len(self.codes), np.intp) if self.strata is None else self.strata

    @property
    def cells(self) -> np.ndarray:
        """The combination of stratum and class."""
        return self.stratum_codes * self.n_codes + self.codes

    @property
    def targets(self) -> np.ndarray:
        """Rows × outputs: one-hot classes, or the value."""
        if self.values is not None:
            return self.values[:, None]
        return np.eye(self.n_codes, dtype=np.float32)[self.codes]

    @property
    def label_is_by_group(self) -> bool:
        return (
            self.groups is not None and compact(self.groups, self.codes).max() == compact(self.groups).max()
        )


def centred_within(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return values - Features.plain(values).means(codes)[0][codes]

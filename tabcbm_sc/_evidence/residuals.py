"""How the cells of one stratum differ from the other cells of their sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._core.codes import centred_within, indicator
from .._core.dense import to_dense
from .._core.features import DenseOrSparse
from .._core.rows import blocks
from .measured import Measured
from .sparse import usage_weights

# In standard deviations. Beyond it, one cell's haemoglobin or antibody would be a program by itself.
_LARGEST_RESIDUAL = 6
_LEAST_DETECTED = 10  # cells with a count, for a gene's residuals to be more than a few spikes
_REFERENCE_GENES = 300  # the best measured, whose median change is taken for none
_BLOCK_ROWS = 500  # bounds a dense copy of all genes
_TINY = 1e-6


@dataclass(frozen=True)
class Stratum:
    """Its cells, in the order of the matrix."""

    rows: np.ndarray
    values: DenseOrSparse
    samples: np.ndarray  # codes
    sizes: np.ndarray  # each cell's total over the mean total, or 1 without counts
    depth: np.ndarray
    are_counts: bool

    @classmethod
    def of(cls, measured: Measured, rows: np.ndarray, samples: np.ndarray) -> "Stratum":
        """``samples`` has a code for each row of the matrix. Cells without a count are left out."""
        chunks = list(measured.chunks(rows))
        totals = np.concatenate([chunk.exposures for chunk in chunks])
        pieces = [chunk.values for chunk in chunks]
        values = sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.vstack(pieces)
        if not totals.all():
            values, rows, totals = (one[totals > 0] for one in (values, rows, totals))
        depth = sum((one.values[rows] for one in measured.depth if one.values is not None), np.log(totals))
        sizes = (totals / totals.mean()).astype(np.float32)
        codes = np.unique_inverse(samples[rows]).inverse_indices
        return cls(rows, values, codes, sizes, depth, measured.are_counts)

    def ranked_columns(self) -> np.ndarray:
        """Those that enough cells have, the best measured first."""
        if self.are_counts:
            counts = sparse.csr_array(self.values)
            n_detected = np.bincount(counts.indices, counts.data > 0, counts.shape[1])
            # Squares are high for the markers of a few cells too.
            merits = np.bincount(counts.indices, np.square(counts.data, dtype=float), counts.shape[1])
        else:
            # Scaling turns a gene's zeros into its least value.
            least = to_dense(self.values.min(axis=0)).ravel()
            pieces = (to_dense(self.values[block]) for block in blocks(len(self.rows), _BLOCK_ROWS))
            n_detected = merits = np.sum([(piece > least).sum(axis=0) for piece in pieces], axis=0)
        ranked = np.argsort(-merits, kind="stable")
        return ranked[n_detected[ranked] >= _LEAST_DETECTED]


@dataclass(frozen=True)
class Residuals:
    """Pearson residuals of variance 1, around each sample's own level of each gene, and net of depth."""

    stratum: Stratum
    values: np.ndarray  # cells × genes
    levels: np.ndarray  # samples × genes: the residual that centring took from a cell of size 1
    doubling: np.ndarray  # what twice a gene's level adds to that cell's residual; 1 without counts

    @classmethod
    def of(cls, stratum: Stratum, columns: np.ndarray) -> "Residuals":
        values = to_dense(stratum.values[:, columns]).astype(np.float32)
        members = indicator(stratum.samples)
        sizes = stratum.sizes[:, None]
        overall = values.mean(axis=0)
        rates = (members @ values) / (members @ sizes)
        values -= sizes * rates[stratum.samples]
        values /= np.sqrt(sizes)

        depth = np.sqrt(sizes) * centred_within(stratum.depth[:, None], stratum.samples).astype(np.float32)
        values -= depth * (depth.T @ values / ((depth**2).sum() + _TINY))
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values)) + _TINY
        values /= spread
        values.clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL, out=values)
        doubling = overall / spread if stratum.are_counts else np.ones_like(spread)
        return cls(stratum, values, (rates - overall) / spread, doubling)

    def of_first(self, n_genes: int) -> "Residuals":
        values = np.ascontiguousarray(self.values[:, :n_genes])
        return replace(self, values=values, levels=self.levels[:, :n_genes], doubling=self.doubling[:n_genes])

    def net_of_total(self, loadings: np.ndarray) -> np.ndarray:
        """Genes that rise in a cell raise its total, which makes all others seem to fall. Undo that."""
        reference = np.argsort(-self.doubling, kind="stable")[:_REFERENCE_GENES]
        changes = loadings[reference] / self.doubling[reference, None]
        return loadings - self.doubling[:, None] * np.median(changes, axis=0)

    def weights(self, loadings: np.ndarray, genes: np.ndarray | bool = True) -> np.ndarray:
        """Genes × programs: each one's score from the marked ``genes``, net of the others and the total."""
        columns = np.column_stack([loadings, self.doubling]) * np.reshape(genes, (-1, 1))
        return usage_weights(columns)[:, :-1].astype(np.float32)

    def activity(self, weights: np.ndarray) -> np.ndarray:
        """One program's score in each cell, on a scale that all samples and depths share."""
        stratum = self.stratum
        return self.values @ weights / np.sqrt(stratum.sizes) + (self.levels @ weights)[stratum.samples]

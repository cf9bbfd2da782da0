"""The values that features are tested on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._core.features import DenseOrSparse
from .._core.rows import blocks
from .._core.sparse_rows import with_data
from .._core.sums import Cells
from .._data.molecules import Molecules
from .._data.training import Source, TrainingData
from .._study.variables import Variable
from .table_terms import TableTerms

_BLOCK_ROWS = 10_000  # bounds the copies that squaring makes


@dataclass(frozen=True, kw_only=True)
class Measured:
    """Counts, or else standardised values. Rows are those of the whole matrix."""

    n_features: int  # that a model may use
    owners: np.ndarray  # for each tested column, its position among those
    rows: np.ndarray  # those that are in memory
    genes: np.ndarray  # for counts, the tested columns of the matrix
    loaded: Molecules | None = None  # the counts of ``rows``
    molecules: Molecules | None = None  # all counts
    values: DenseOrSparse | None = None  # without counts: ``rows`` × features
    table: TableTerms | None = None  # turns ``values`` into the tested columns
    depth: tuple[Variable, ...] = ()  # for expression without counts, a covariate that follows depth

    @classmethod
    def of(cls, source: Source, rows: np.ndarray, data: TrainingData) -> "Measured":
        """``data`` was read from the sorted ``rows``."""
        varying = np.flatnonzero(data.spread)
        genes = np.flatnonzero(source.usable)[varying]
        measured = cls(
            n_features=len(data.spread),
            owners=varying,
            rows=rows,
            genes=genes,
        )
        molecules = Molecules.of(source.matrix, source.kind)
        if molecules is not None and data.cells is not None:
            return replace(measured, molecules=molecules, loaded=replace(molecules, matrix=data.cells))
        values = data.features.stored
        if data.table is not None:
            table = TableTerms.of(np.asarray(values), data.table)
            return replace(measured, values=values, table=table, owners=table.owners)
        depth = np.full(len(source.matrix.obs_names), np.nan)
        depth[rows] = [
            share
            for block in blocks(len(rows), _BLOCK_ROWS // 10)
            for share in (data.features.dense(varying, block) > 0).mean(axis=1)
        ]
        codes = np.where(np.isnan(depth), -1, 0)
        return replace(measured, values=values[:, varying], depth=(Variable("depth", codes, [], depth),))

    @property
    def is_table(self) -> bool:
        return self.table is not None

    @property
    def are_counts(self) -> bool:
        return self.loaded is not None

    def chunks(self, rows: np.ndarray) -> Iterator[Cells]:
        """Of sorted rows. Only counts can be read beyond those in memory."""
        if self.molecules is not None and not np.isin(rows, self.rows).all():
            yield from self.molecules.chunks(rows, self.genes)
            return
        positions = np.searchsorted(self.rows, rows)
        if self.loaded is not None:
            for cells in self.loaded.chunks(positions, self.genes):
                yield cells._replace(rows=self.rows[cells.rows])
        elif self.values is not None:
            for block in blocks(len(rows), _BLOCK_ROWS):
                values = self.values[positions[block]]
                if self.table is not None:
                    values = self.table.terms(np.asarray(values), positions[block])
                yield Cells(rows[block], values, np.ones(len(rows[block])))

    def evened_chunks(self, rows: np.ndarray) -> Iterator[Cells]:
        """With deep cells scaled down. As units, they vary far more than their many reads suggest."""
        for cells in self.chunks(rows):
            if self.loaded is None:
                yield cells
                continue
            deep = self.loaded.deep_total
            factors = (deep / cells.exposures.clip(deep)).astype(np.float32)
            counts: sparse.csr_array = cells.values
            data = np.repeat(factors, np.diff(counts.indptr))
            data *= counts.data
            yield Cells(cells.rows, with_data(counts, data), factors * cells.exposures)

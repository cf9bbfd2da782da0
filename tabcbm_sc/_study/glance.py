"""What a few thousand cells show of a column: whether it tells kinds of cells apart, or samples."""

from functools import cached_property

import numpy as np

from .._core.codes import compact
from .._core.rows import scattered
from .._core.sums import Cells, Sums
from .._data.logs import n_detected
from .._data.matrix import as_csr
from .._data.molecules import Molecules
from .._data.training import Source
from .variables import main_codes

# Enough for a marker of a type in 1% of the cells, and for a hundred samples to differ.
_CELLS = 3000
# An atlas on disk gives a few neighbouring cells as fast as one.
_ROWS_FOR_A_LONGER_RUN = 50_000
_LONGEST_RUN = 6
_GENES = 3000  # those seen most often
_STEADY_GENES = 300  # of those, the ones in which samples' own levels are well measured
# A kind of cell has several genes that are severalfold higher than elsewhere. Donors have few, such as XIST.
_MARKER_FOLD = 4
_MARKER_Z = 4
_LEAST_MARKERS = 5
# Close subtypes have no such markers, so it is enough that this share of the classes does.
_MARKED_SHARE = 1 / 3
# Levels differ if they spread the typical gene this much more than chance, or than their own parts, would.
_DIFFERENT = 1.3
_TINY = 1e-9


class Glance:
    """The cells are read only when a question needs them. All codes have an entry for each row of ``obs``."""

    def __init__(self, source: Source, rows: np.ndarray) -> None:
        self._matrix = source.matrix
        self._molecules = Molecules.of(source.matrix, source.kind)
        self._are_counts = self._molecules is not None
        run = int(np.clip(len(rows) // _ROWS_FOR_A_LONGER_RUN, 1, _LONGEST_RUN))
        firsts = scattered(np.arange(len(rows) - run + 1), _CELLS // run)
        self._rows = rows[np.unique(firsts[:, None] + np.arange(run))]

    @cached_property
    def _cells(self) -> list[Cells]:
        seen = n_detected(self._matrix.glimpse)
        genes = np.sort(np.argsort(-seen)[:_GENES])
        if self._molecules is not None:
            return list(self._molecules.chunks(self._rows, genes))
        chunks = self._matrix.chunks(self._rows)
        return [Cells(rows, as_csr(chunk[:, genes]), np.ones(len(rows))) for rows, chunk in chunks]

    def has_markers(self, classes: np.ndarray, levels: np.ndarray) -> bool:
        """Whether classes have genes that most of their ``levels`` express severalfold above the others'."""
        if not self._are_counts:
            return False
        sums, units = self._sums(classes, levels)
        class_of_unit = main_codes(units, classes[self._rows])
        sizes = sums.n[:, None] + _TINY
        rates = sums.y / sizes
        dispersion = sums.dispersion(slice(None), are_counts=True) + _TINY
        marked = []
        totals = sums.y.sum(axis=0)
        for code in np.unique(class_of_unit):
            own = class_of_unit == code
            if own.all():
                return False
            # A small level often has no count of a gene, so half the others' mean bounds their median.
            total = sums.y[own].sum(axis=0)
            least = (totals - total).clip(0) / sizes[~own].sum() / 2
            margin = _MARKER_Z * np.sqrt(dispersion * total)
            size = sizes[own].sum()
            # Few genes pass even against that bound, and only those need the quantiles.
            genes = np.flatnonzero(total - least * size > margin)
            elsewhere = np.maximum(np.median(rates[np.ix_(~own, genes)], axis=0), least[genes])
            is_high = np.quantile(rates[np.ix_(own, genes)], 0.25, axis=0) > _MARKER_FOLD * elsewhere
            is_sure = total[genes] - elsewhere * size > margin[genes]
            marked.append((is_high & is_sure).sum() >= _LEAST_MARKERS)
        return bool(sum(marked) >= max(2, _MARKED_SHARE * len(marked)))

    def differ(self, classes: np.ndarray, levels: np.ndarray, parts: np.ndarray | None = None) -> bool:
        """Whether the ``levels`` of one class differ by more than their cells do, or their ``parts``."""
        sums, _ = self._sums(classes, levels)
        between = self._mean_squares(classes, levels)
        if parts is None:
            inside = sums.dispersion(slice(None), are_counts=self._are_counts)
        else:
            inside = self._mean_squares(compact(classes, levels), parts)
        # Sums over the genes, each against its own dispersion, so that no few genes decide.
        scale = self._sums(classes)[0].dispersion(slice(None), are_counts=self._are_counts) + _TINY
        steady = np.argsort(-sums.y.sum(axis=0) / scale)[:_STEADY_GENES]
        if not self._are_counts:  # nothing shows which genes are well measured
            steady = np.arange(len(scale))
        return bool((between / scale)[steady].sum() > _DIFFERENT * (inside / scale)[steady].sum() > 0)

    def _mean_squares(self, classes: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Pearson's χ² of the levels inside the classes, for each degree of freedom."""
        sums, units = self._sums(classes, levels)
        class_of_unit = compact(main_codes(units, classes[self._rows]))
        by_class = sums.merged(np.arange(len(sums.n)), class_of_unit)
        expected = sums.n[:, None] * (by_class.y / (by_class.n[:, None] + _TINY))[class_of_unit]
        freedom = max(len(sums.n) - len(by_class.n), 1)
        variances = expected if self._are_counts else sums.n[:, None]
        return ((sums.y - expected) ** 2 / (variances + _TINY)).sum(axis=0) / freedom

    def _sums(self, *codes: np.ndarray) -> tuple[Sums, np.ndarray]:
        """By the combinations of some codes; also each glanced row's combination."""
        units = compact(*(one[self._rows] for one in codes))
        by_row = np.zeros(len(codes[0]), np.intp)
        by_row[self._rows] = units
        return Sums.of(self._cells, by_row, self._cells[0].values.shape[1]), units

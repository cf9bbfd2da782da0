"""Take out of a comparison what unequal depth alone does to the scores of its two sides."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.codes import means_by
from ..._core.dense import to_dense
from ..._core.rows import scattered
from ..._data.matrix import select_matrix
from ..._data.molecules import Molecules
from ..._data.splits import bounded_sample
from ..._model.bound import BoundModel
from ..._store.scored import ScoredMatrix
from .units import Units

_LEAST_RATIO = 1.1  # of the sides' depths; a smaller one moves a score by less than samples differ
_TOTALLED_CELLS = 1000  # of a side, which give its depth to 2%
_THINNED_CELLS = 5000
_DETECTED_GENES = 4000  # bounds a dense copy


class Evened(NamedTuple):
    """For a second test of the units, as if the sides were equally deep."""

    scores: np.ndarray
    covariates: np.ndarray  # further ones


@dataclass(frozen=True)
class Depth:
    """The matrix is read only if it is still there."""

    matrix: ScoredMatrix

    def evened(self, units: Units) -> Evened | None:
        """``None`` if the sides are about equally deep, or their depth cannot be told."""
        term = units.groups - units.groups.mean()
        is_upper = term > 0
        if is_upper.all() or not is_upper.any() or self.matrix.result.model.is_table:
            return None
        molecules = self._molecules
        if molecules is None:
            return self._net_of_detected(units, is_upper)
        sides = [units.rows[is_upper[units.codes] == side] for side in (False, True)]
        log_depths = np.array([_log_depth(molecules, rows) for rows in sides])
        gap = np.ptp(log_depths)
        if not gap >= np.log(_LEAST_RATIO):
            return None
        deeper = log_depths.argmax()
        change = _change_by_thinning(self.matrix.bound, molecules, sides[deeper], np.exp(-gap))
        # A quantity's units lie anywhere along the way from one side's mean to the other's.
        means = [term[is_upper == side].mean() for side in (False, True)]
        way = (term - means[1 - deeper]) / (means[deeper] - means[1 - deeper])
        return Evened(units.scores + way[:, None] * change, covariates=units.scores[:, :0])

    def _net_of_detected(self, units: Units, is_upper: np.ndarray) -> Evened | None:
        """Scaled values cannot be thinned, but a gene that a cell lacks still has its lowest value there."""
        result = self.matrix.result
        try:
            matrix = select_matrix(result.adata, layer=result.options.layer, use_raw=result.options.use_raw)
        except ValueError:
            return None
        rng = np.random.default_rng(0)  # so that a test has one answer
        some = bounded_sample(np.arange(len(units.rows)), units.codes, _TOTALLED_CELLS * 2, rng)
        genes = scattered(np.arange(len(matrix.var)), _DETECTED_GENES)
        values = np.vstack([to_dense(chunk[:, genes]) for _, chunk in matrix.chunks(units.rows[some])])
        log_detected = np.log1p((values > values.min(axis=0)).sum(axis=1, keepdims=True))
        by_unit = means_by(log_detected, units.codes[some]).means
        gap = abs(by_unit[is_upper].mean() - by_unit[~is_upper].mean())
        # Detected genes grow more slowly than molecules do.
        return Evened(units.scores, by_unit) if gap >= np.log(_LEAST_RATIO) / 2 else None

    @cached_property
    def _molecules(self) -> Molecules | None:
        source = self.matrix.source_if_any()
        molecules = None if source is None else Molecules.of(source.matrix, source.kind)
        return molecules if molecules is not None and molecules.are_whole else None


def _log_depth(molecules: Molecules, rows: np.ndarray) -> float:
    chunks = molecules.chunks(scattered(rows, _TOTALLED_CELLS), np.arange(1))
    return float(np.log1p(np.concatenate([cells.exposures for cells in chunks])).mean())


def _change_by_thinning(bound: BoundModel, molecules: Molecules, rows: np.ndarray, kept: float) -> np.ndarray:
    rng = np.random.default_rng(0)  # so that a test has one answer
    changes = [
        bound.score_chunk(some, molecules.thinned(chunk, kept, rng)).scores
        - bound.score_chunk(some, chunk).scores
        for some, chunk in bound.matrix.chunks(scattered(rows, _THINNED_CELLS))
    ]
    return np.concatenate(changes).mean(axis=0, dtype=float)

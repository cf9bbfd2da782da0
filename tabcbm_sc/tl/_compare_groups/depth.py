"""Measure what unequal depth alone does to the scores of two sides, by thinning the deeper one's counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.rows import scattered
from ..._data.molecules import Molecules
from ..._model.bound import BoundModel
from ..._store.read import Result
from .selection import source_of
from .units import Units

_LEAST_RATIO = 1.1  # of the sides' depths; a smaller one moves a score by less than samples differ
_TOTALLED_CELLS = 1000  # of a side, which give its depth to 2%
_THINNED_CELLS = 5000


@dataclass(frozen=True)
class Depth:
    """The matrix is read only if it is still there, and holds molecules."""

    result: Result

    def evened(self, units: Units) -> np.ndarray | None:
        """The units' scores if the sides were equally deep, or ``None`` if that would change nothing."""
        if self._counted is None:
            return None
        term = units.groups - units.groups.mean()
        is_upper = term > 0
        if is_upper.all() or not is_upper.any():
            return None
        sides = [units.rows[is_upper[units.codes] == side] for side in (False, True)]
        log_depths = np.array([self._log_depth(rows) for rows in sides])
        gap = np.ptp(log_depths)
        if not gap >= np.log(_LEAST_RATIO):
            return None
        deeper = log_depths.argmax()
        change = self._change_by_thinning(sides[deeper], np.exp(-gap))
        # A quantity's units lie anywhere along the way from one side's mean to the other's.
        means = [term[is_upper == side].mean() for side in (False, True)]
        way = (term - means[1 - deeper]) / (means[deeper] - means[1 - deeper])
        return units.scores + way[:, None] * change

    @cached_property
    def _counted(self) -> tuple[BoundModel, Molecules] | None:
        try:
            bound = self.result.bound()
            molecules = Molecules.of(bound.matrix, source_of(bound).kind)
        except ValueError:
            return None
        return (bound, molecules) if molecules is not None and molecules.are_whole else None

    def _log_depth(self, rows: np.ndarray) -> float:
        assert self._counted is not None
        chunks = self._counted[1].chunks(scattered(rows, _TOTALLED_CELLS), np.arange(1))
        return float(np.log1p(np.concatenate([cells.exposures for cells in chunks])).mean())

    def _change_by_thinning(self, rows: np.ndarray, kept: float) -> np.ndarray:
        assert self._counted is not None
        bound, molecules = self._counted
        rows = scattered(rows, _THINNED_CELLS)
        rng = np.random.default_rng(0)  # so that a test has one answer
        changes = [
            bound.score_chunk(some, molecules.thinned(chunk, kept, rng)).scores
            - bound.score_chunk(some, chunk).scores
            for some, chunk in bound.matrix.chunks(rows)
        ]
        return np.concatenate(changes).mean(axis=0, dtype=float)

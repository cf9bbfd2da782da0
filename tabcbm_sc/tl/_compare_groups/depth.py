"""Measure what unequal depth alone does to the scores of two sides, by thinning the deeper one's counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.rows import scattered
from ..._data.molecules import Molecules
from ..._model.bound import BoundModel
from .scored import ScoredMatrix
from .units import Units

_LEAST_RATIO = 1.1  # of the sides' depths; a smaller one moves a score by less than samples differ
_TOTALLED_CELLS = 1000  # of a side, which give its depth to 2%
_THINNED_CELLS = 5000


@dataclass(frozen=True)
class Depth:
    """The matrix is read only if it is still there, and holds molecules."""

    matrix: ScoredMatrix

    def evened(self, units: Units) -> np.ndarray | None:
        """The units' scores if the sides were equally deep, or ``None`` if that would change nothing."""
        molecules = self._molecules
        if molecules is None:
            return None
        term = units.groups - units.groups.mean()
        is_upper = term > 0
        if is_upper.all() or not is_upper.any():
            return None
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
        return units.scores + way[:, None] * change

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

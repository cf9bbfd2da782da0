"""Whether a cell shows the markers of its predicted class.

A classifier picks the nearest class, however far. So the class is set against each of a few distant ones, on
the genes that are most specifically higher in it, and the cell must lie some way from every one of them (0)
towards its own (1). Close classes are no yardstick, since two studies differ by more than they do.

That is measured on two roots of expression, and averaged. In the fourth root being detected counts for most,
which suits shallow cells. The square root tells a deep cell's own RNA from what has leaked into it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.codes import indicator
from .._data.expression import Scaling
from .parts import LEAST_ROWS_IN_A_MEAN

POWERS = (0.25, 0.5)
_LEAST_SHOWN = 0.25
_MARKERS = 12  # the best ones hold in other studies, and the next fifty often do not
_CANDIDATES = 30  # are kept, for queries that lack some
_DISTANT = 0.6  # of the distance to the farthest class
_MOST_RIVALS = 8  # the nearest distant classes, which are the hardest to be told from
# A class's threshold is lowered until no larger share of the training cells that it is given would fail.
_MOST_FAILING = 0.05
_MOST_CLASS_ROWS = 500  # enough for its means and that quantile
_ROUNDING = 1e-4  # standardising leaves this much of a 0, which a root would magnify
_LARGEST_LOG = 60  # its exponential fits single precision


class _Contrasts(NamedTuple):
    """Of one class: ``levels[:, genes] @ weights − offsets`` has a column for each rival."""

    genes: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Markers:
    """They need not be listed: of two classes, a model may know one only as the other's absence."""

    genes: np.ndarray  # positions among the model's features
    scaling: Scaling
    means: np.ndarray  # powers × classes × genes: mean levels, or NaN
    thresholds: np.ndarray  # for each class the least that a cell must show; NaN if it cannot be checked

    @classmethod
    def fit(
        cls,
        scaled: sparse.csr_array,
        genes: np.ndarray,
        scaling: Scaling,
        classes: np.ndarray,
        logits: np.ndarray,
    ) -> "Markers":
        """From training rows × ``genes``, divided by their scale, with their classes and logits."""
        n_classes = logits.shape[1]
        linear = _linear(scaled.data * _finite(scaling.scale)[scaled.indices])
        sizes = np.bincount(classes, minlength=n_classes)[:, None]
        members = indicator(classes, n_classes)
        levels = (
            sparse.csr_array((linear**power, scaled.indices, scaled.indptr), scaled.shape) for power in POWERS
        )
        means = np.stack([(members @ one).toarray() / sizes.clip(1) for one in levels]).astype(np.float32)
        means[:, sizes[:, 0] < LEAST_ROWS_IN_A_MEAN] = np.nan

        every = np.arange(len(genes))
        found = [_of_classes(one, every, np.ones(n_classes, bool), _CANDIDATES) for one in means]
        kept = np.unique(
            np.concatenate([every[:1], *(one.genes for by_class in found for one in by_class.values())])
        )
        scaling = Scaling(scaling.mean[kept], scaling.scale[kept])
        markers = cls(genes[kept], scaling, means[..., kept], np.zeros(n_classes))
        guesses = logits.argmax(axis=1)
        x = scaled[:, kept].toarray() - scaling.centre
        shown = markers.check(np.ones(len(kept), bool)).shown(x, np.arange(len(kept)), guesses)
        return replace(markers, thresholds=_thresholds(shown, guesses, n_classes))

    def check(self, present: np.ndarray) -> "MarkerCheck":
        """For data with the ``present`` ones of the genes."""
        checked = ~np.isnan(self.thresholds)
        contrasts = [_of_classes(means, np.flatnonzero(present), checked, _MARKERS) for means in self.means]
        return MarkerCheck(self, contrasts)


@dataclass(frozen=True)
class MarkerCheck:
    markers: Markers
    contrasts: list[dict[int, _Contrasts]]  # for each power, by class

    def shown(self, x: np.ndarray, places: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """How far each standardised row lies towards its predicted class, or NaN if that is not checked.

        ``places`` has each marker's column in ``x``.
        """
        scale = _finite(self.markers.scaling.scale)
        shown = np.full((len(POWERS), len(x)), np.nan)
        for code in np.unique(predicted).tolist():
            rows = np.flatnonzero(predicted == code)
            for power, by_class, by_row in zip(POWERS, self.contrasts, shown, strict=True):
                if code in by_class:
                    genes, weights, offsets = by_class[code]
                    logs = x[np.ix_(rows, places[genes])] * scale[genes] + self.markers.scaling.mean[genes]
                    by_row[rows] = (_linear(logs) ** power @ weights - offsets).min(axis=1)
        return shown.mean(axis=0)

    def fails(self, x: np.ndarray, places: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.asarray(self.shown(x, places, predicted) < self.markers.thresholds[predicted])


def some_of_each(classes: np.ndarray) -> np.ndarray:
    """The rows that are enough to find markers in."""
    shuffled = pd.Series(classes).sample(frac=1, random_state=0)
    return np.sort(shuffled.groupby(shuffled).head(_MOST_CLASS_ROWS).index)


def _finite(scale: np.ndarray) -> np.ndarray:
    """A constant gene has an infinite scale."""
    return np.nan_to_num(scale, posinf=0)


def _linear(logs: np.ndarray) -> np.ndarray:
    return np.expm1(np.where(logs > _ROUNDING, logs.clip(max=_LARGEST_LOG), 0))


def _thresholds(shown: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    thresholds = np.full(n_classes, np.nan, np.float32)
    for code in np.unique(predicted[np.isfinite(shown)]):
        low = np.quantile(shown[predicted == code], _MOST_FAILING)
        # Classes that only lean apart, as cases and controls do, have no markers to show.
        thresholds[code] = min(low, _LEAST_SHOWN) if low > 0 else np.nan
    return thresholds


def _of_classes(
    means: np.ndarray, usable: np.ndarray, checked: np.ndarray, n_markers: int
) -> dict[int, _Contrasts]:
    """Set each ``checked`` class against its rivals, on the ``usable`` genes."""
    known = np.flatnonzero(~np.isnan(means[:, 0]))
    means = means[np.ix_(known, usable)].astype(float)
    squares = np.square(means).sum(axis=1)
    distances = np.sqrt((squares[:, None] + squares - 2 * means @ means.T).clip(0))
    contrasts = {}
    for position in np.flatnonzero(checked[known]):
        own = distances[position]
        distant = np.flatnonzero(own >= _DISTANT * own.max())
        rivals = distant[np.argsort(own[distant])[:_MOST_RIVALS]]
        if found := _contrasts(means[position], means[rivals], n_markers):
            contrasts[int(known[position])] = found._replace(genes=usable[found.genes])
    return contrasts


def _contrasts(own: np.ndarray, rivals: np.ndarray, n_markers: int) -> _Contrasts | None:
    """A marker has a large rise, which is also a large share of its level. That share is its weight."""
    rises = (own - rivals).clip(0)
    specificity = rises / (own + rivals + _ROUNDING)
    best = np.argsort(-rises * specificity, axis=1)[:, :n_markers]
    weights = np.zeros_like(rises)
    np.put_along_axis(weights, best, np.take_along_axis(specificity, best, axis=1), axis=1)
    lengths = (weights * rises).sum(axis=1)
    if not lengths.any():
        return None
    weights = weights[lengths > 0] / lengths[lengths > 0, None]
    genes = np.flatnonzero(weights.any(axis=0))
    return _Contrasts(genes, weights[:, genes].T, (weights * rivals[lengths > 0]).sum(axis=1))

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

from .._core.features import Features
from .._core.parallel import in_threads
from .._core.rows import blocks
from .._core.sparse_rows import scale_columns, sums_by, with_data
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
_BLOCK_ROWS = 1024  # bounds the copies of the training cells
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
        features: Features,
        genes: np.ndarray,
        scaling: Scaling,
        classes: np.ndarray,
        logits: np.ndarray,
    ) -> "Markers":
        """From some ``genes`` of training rows, with those rows' classes and logits."""
        n_classes = logits.shape[1]
        sizes = np.bincount(classes, minlength=n_classes)[:, None]
        means = _level_sums(features, genes, scaling, classes, n_classes) / sizes.clip(1).astype(np.float32)
        means[:, sizes[:, 0] < LEAST_ROWS_IN_A_MEAN] = np.nan

        every = np.arange(len(genes))
        found = [_of_classes(one, every, np.ones(n_classes, bool), _CANDIDATES) for one in means]
        kept = np.unique(
            np.concatenate([every[:1], *(one.genes for by_class in found for one in by_class.values())])
        )
        scaling = Scaling(scaling.mean[kept], scaling.scale[kept])
        markers = cls(genes[kept], scaling, means[..., kept], np.zeros(n_classes))
        guesses = logits.argmax(axis=1)
        check = markers.check(np.ones(len(kept), bool))
        shown = np.empty(len(guesses))
        by_class = np.argsort(guesses, kind="stable")  # a block then has few classes to loop over
        for block in blocks(len(guesses), _BLOCK_ROWS):
            rows = by_class[block]
            x = features.uncentred(genes[kept], rows).toarray()
            x -= scaling.centre
            shown[rows] = check.shown(x, np.arange(len(kept)), guesses[rows])
        return replace(markers, thresholds=_thresholds(shown, guesses, n_classes))

    def among(self, usable: np.ndarray) -> "Markers":
        """For a model whose ``usable`` features these were found in."""
        return replace(self, genes=usable[self.genes])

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


def _level_sums(
    features: Features, genes: np.ndarray, scaling: Scaling, classes: np.ndarray, n_classes: int
) -> np.ndarray:
    """Powers × classes × genes."""
    by_class = np.argsort(classes, kind="stable")

    def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
        logs = features.uncentred(genes, by_class[block])
        scale_columns(logs, _finite(scaling.scale))
        linear = _linear(logs.data)
        present, codes = np.unique_inverse(classes[by_class[block]])
        sums = [sums_by(with_data(logs, linear**power), codes, len(present)) for power in POWERS]
        return present, np.array(sums, np.float32)

    totals = np.zeros((len(POWERS), n_classes, len(genes)), np.float32)
    for present, sums in in_threads(of_block, blocks(len(classes), _BLOCK_ROWS)):
        totals[:, present] += sums
    return totals


def _finite(scale: np.ndarray) -> np.ndarray:
    """A constant gene has an infinite scale."""
    return np.nan_to_num(scale, posinf=0)


def _linear(logs: np.ndarray) -> np.ndarray:
    return np.expm1(logs.clip(0, _LARGEST_LOG) * (logs > _ROUNDING))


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
    rises = np.maximum(own - rivals, 0)
    specificity = rises / (own + rivals + _ROUNDING)
    best = np.argpartition(-rises * specificity, min(n_markers, len(own)) - 1, axis=1)[:, :n_markers]
    weights = np.zeros_like(rises)
    np.put_along_axis(weights, best, np.take_along_axis(specificity, best, axis=1), axis=1)
    lengths = (weights * rises).sum(axis=1)
    if not lengths.any():
        return None
    weights = weights[lengths > 0] / lengths[lengths > 0, None]
    genes = np.flatnonzero(weights.any(axis=0))
    return _Contrasts(genes, weights[:, genes].T, (weights * rivals[lengths > 0]).sum(axis=1))

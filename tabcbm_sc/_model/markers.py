"""Whether a cell shows the markers of its predicted class.

A classifier picks the nearest class, however far. So the class is set against each of a few distant ones, on
the genes that are most specifically higher in it, and the cell must lie some way from every one of them (0)
towards its own (1). Close classes are no yardstick, since two studies differ by more than they do.

That is measured on two roots of expression, and averaged. In the fourth root being detected counts for most,
which suits shallow cells. The square root tells a deep cell's own RNA from what has leaked into it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.codes import means_by
from .._data.expression import Scaling
from .._data.families import MITOCHONDRIAL, RIBOSOMAL, in_families
from .parts import LEAST_ROWS_IN_A_MEAN

POWERS = (0.25, 0.5)
_LEAST_SHOWN = 0.25
_MARKERS = 12  # the best ones hold in other studies, and the next fifty often do not
_DISTANT = 0.6  # of the distance to the farthest class
_MOST_RIVALS = 8  # the nearest distant classes, which are the hardest to be told from
# A class's threshold is lowered until no larger share of the training cells that it is given would fail.
_MOST_FAILING = 0.05
_MOST_CLASS_ROWS = 500  # enough for its means and that quantile
_ROUNDING = 1e-4  # standardising leaves this much of a 0, which a root would magnify
_LARGEST_LOG = 60  # its exponential fits single precision


class _Contrasts(NamedTuple):
    """Of one class: ``levels[:, inputs] @ weights − offsets`` has a column for each rival."""

    inputs: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Markers:
    """What a model keeps."""

    means: np.ndarray  # powers × classes × inputs: mean levels, or NaN
    thresholds: np.ndarray  # for each class the least that a cell must show; NaN if it cannot be checked

    @classmethod
    def fit(
        cls, x: np.ndarray, classes: np.ndarray, predicted: np.ndarray, n_classes: int, genes: "Genes"
    ) -> "Markers":
        """From standardised training rows, with their true and predicted classes."""
        shuffled = pd.Series(classes).sample(frac=1, random_state=0)
        rows = np.sort(shuffled.groupby(shuffled).head(_MOST_CLASS_ROWS).index)
        x, classes, predicted = x[rows], classes[rows], predicted[rows]
        linear = genes.linear(x, slice(None))
        means = np.stack([means_by(linear**power, classes, n_classes).means for power in POWERS])
        means[:, np.bincount(classes, minlength=n_classes) < LEAST_ROWS_IN_A_MEAN] = np.nan
        shown = cls(means, np.zeros(n_classes)).check(genes, np.ones(x.shape[1], bool)).shown(x, predicted)
        thresholds = np.full(n_classes, np.nan, np.float32)
        for code in np.unique(predicted[np.isfinite(shown)]):
            low = np.quantile(shown[predicted == code], _MOST_FAILING)
            # Classes that only lean apart, as cases and controls do, have no markers to show.
            thresholds[code] = min(low, _LEAST_SHOWN) if low > 0 else np.nan
        return cls(means, thresholds)

    def check(self, genes: "Genes", present: np.ndarray) -> "MarkerCheck":
        """For data with the ``present`` inputs."""
        # The share of these families changes severalfold between protocols.
        usable = np.flatnonzero(present & ~in_families(genes.symbols, RIBOSOMAL, MITOCHONDRIAL))
        checked = ~np.isnan(self.thresholds)
        contrasts = [_of_classes(means, usable, checked) for means in self.means]
        return MarkerCheck(genes, contrasts, self.thresholds)


class Genes(NamedTuple):
    """A model's inputs."""

    symbols: np.ndarray
    scaling: Scaling

    def linear(self, x: np.ndarray, inputs: np.ndarray | slice) -> np.ndarray:
        """Undo standardising and the log. A constant gene has an infinite scale, and stays constant."""
        logs = x * np.nan_to_num(self.scaling.scale[inputs], posinf=0) + self.scaling.mean[inputs]
        logs = np.where(logs > _ROUNDING, logs.clip(max=_LARGEST_LOG), 0)
        return np.expm1(logs)


@dataclass(frozen=True)
class MarkerCheck:
    genes: Genes
    contrasts: list[dict[int, _Contrasts]]  # for each power, by class
    thresholds: np.ndarray

    def shown(self, x: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """How far each row lies towards its predicted class, or NaN if that cannot be checked."""
        shown = np.full((len(POWERS), len(x)), np.nan)
        for code in np.unique(predicted).tolist():
            rows = np.flatnonzero(predicted == code)
            for power, by_class, by_row in zip(POWERS, self.contrasts, shown, strict=True):
                if code in by_class:
                    inputs, weights, offsets = by_class[code]
                    levels = self.genes.linear(x[np.ix_(rows, inputs)], inputs) ** power
                    by_row[rows] = (levels @ weights - offsets).min(axis=1)
        return shown.mean(axis=0)

    def fails(self, x: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.asarray(self.shown(x, predicted) < self.thresholds[predicted])


def _of_classes(means: np.ndarray, usable: np.ndarray, checked: np.ndarray) -> dict[int, _Contrasts]:
    """Set each ``checked`` class against its rivals, on the ``usable`` inputs."""
    known = np.flatnonzero(~np.isnan(means[:, 0]))
    means = means[np.ix_(known, usable)].astype(float)
    squares = np.square(means).sum(axis=1)
    distances = np.sqrt((squares[:, None] + squares - 2 * means @ means.T).clip(0))
    contrasts = {}
    for position in np.flatnonzero(checked[known]):
        own = distances[position]
        distant = np.flatnonzero(own >= _DISTANT * own.max())
        rivals = distant[np.argsort(own[distant])[:_MOST_RIVALS]]
        if found := _contrasts(means[position], means[rivals]):
            contrasts[int(known[position])] = found._replace(inputs=usable[found.inputs])
    return contrasts


def _contrasts(own: np.ndarray, rivals: np.ndarray) -> _Contrasts | None:
    """A marker has a large rise, which is also a large share of its level. That share is its weight."""
    rises = (own - rivals).clip(0)
    specificity = rises / (own + rivals + _ROUNDING)
    best = np.argsort(-rises * specificity, axis=1)[:, :_MARKERS]
    weights = np.zeros_like(rises)
    np.put_along_axis(weights, best, np.take_along_axis(specificity, best, axis=1), axis=1)
    lengths = (weights * rises).sum(axis=1)
    if not lengths.any():
        return None
    weights = weights[lengths > 0] / lengths[lengths > 0, None]
    inputs = np.flatnonzero(weights.any(axis=0))
    return _Contrasts(inputs, weights[:, inputs].T, (weights * rivals[lengths > 0]).sum(axis=1))

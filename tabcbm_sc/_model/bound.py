"""A model set up for one matrix, which it scores one chunk of rows at a time."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core import linear
from .._core.codes import means_by
from .._core.features import DenseOrSparse
from .._core.rows import evenly_spaced
from .._data.expression import Scaling
from .._data.groups import Factor
from .._data.matrix import Matrix
from .._data.reader import Reader, warn_of_empty_cells
from .._data.readers import ExpressionReader, training_reader
from .._network import inference
from .imputation import Imputation
from .markers import MarkerCheck
from .model import Model
from .parts import LEAST_ROWS_IN_A_MEAN, Batches

# A new batch's shift is a mean, for which these rows are enough.
_MOST_BATCH_ROWS = 2000
# It is shrunk as if this many more rows had none, or a batch of a few cells would lose its own biology.
_BATCH_PRIOR_ROWS = 10
# Classes and shift are estimated in turn. Few cells change their class after the first round.
_BATCH_ROUNDS = 3
_SAME_BATCH = 2  # times one estimate's squared error, since the fitted offset is an estimate too


class Scored(NamedTuple):
    """Each array has a row for each cell."""

    scores: np.ndarray
    activity: np.ndarray  # the scores' logits
    predictions: np.ndarray  # probabilities, or one column of values, or none without a label
    novelty: np.ndarray
    empty: np.ndarray  # the cells without counts
    rejected: np.ndarray  # those that do not show their predicted class, if that was checked


class _Rejection(NamedTuple):
    reader: Reader  # of the model's inputs and then the other markers, so that a chunk is read once
    places: np.ndarray  # of the markers among those
    check: MarkerCheck


@dataclass(frozen=True)
class BoundModel:
    model: Model
    reader: Reader
    columns: np.ndarray  # for each of the model's features its column in the matrix, or -1
    strata: np.ndarray | None  # a code for each row of the matrix, as are the batches
    batches: np.ndarray | None = None
    offsets: np.ndarray | None = None  # batches × inputs
    unmeasured: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # features that are padding
    rejection: _Rejection | None = None

    @classmethod
    def to_training_matrix(
        cls, model: Model, matrix: Matrix, strata: Factor | None, batches: Factor | None
    ) -> "BoundModel":
        """The matrix that a model was fitted on needs no matching."""
        reader = training_reader(model.preprocessing, matrix, model.inputs)
        bound = cls(model, reader, np.arange(len(matrix.var)), None if strata is None else strata.codes)
        if batches is None or model.batches is None:
            return bound
        return bound.with_batches(model.batches, batches)

    @property
    def matrix(self) -> Matrix:
        return self.reader.matrix

    @property
    def coverage(self) -> np.ndarray:
        """The share of each concept's features that the matrix has."""
        members = self.model.members
        n_listed = members.sum(axis=0)
        n_found = members[self.columns >= 0].sum(axis=0)
        return np.where(n_listed > 0, n_found / n_listed.clip(1), 1.0)

    def strata_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.strata is None else self.strata[rows]

    def rejecting(self) -> "BoundModel":
        """With a check of each cell's predicted class, where the model has markers."""
        markers = self.model.markers
        if markers is None or not isinstance(self.reader, ExpressionReader):
            return self
        is_extra = ~np.isin(markers.genes, self.model.inputs)
        genes = np.concatenate([self.model.inputs, markers.genes[is_extra]])
        scaling = Scaling(
            mean=np.concatenate([self.reader.scaling.mean, markers.scaling.mean[is_extra]]),
            scale=np.concatenate([self.reader.scaling.scale, markers.scaling.scale[is_extra]]),
        )
        reader = replace(self.reader, columns=self.columns[genes], scaling=scaling)
        places = pd.Index(genes).get_indexer(markers.genes)
        return replace(self, rejection=_Rejection(reader, places, markers.check(reader.present[places])))

    def inputs(self, rows: np.ndarray, chunk: DenseOrSparse) -> tuple[np.ndarray, np.ndarray]:
        """Return rows × inputs as the gates see them, and which cells have no counts."""
        x, empty = self.reader.read(rows, chunk)
        return self._prepared(rows, x), empty

    def score_chunk(self, rows: np.ndarray, chunk: DenseOrSparse) -> Scored:
        read, empty = (self.rejection or self).reader.read(rows, chunk)
        x = self._prepared(rows, read[:, : len(self.model.inputs)])
        strata = self.strata_of(rows)
        activity, scores = inference.activity_and_scores(self.model.weights, x, strata)
        predictions = self.model.predictions(scores, strata)
        rejected = np.zeros(len(rows), bool)
        if self.rejection is not None:
            rejected = self.rejection.check.fails(read, self.rejection.places, predictions.argmax(axis=1))
        novelty = self.model.novelty(x, self.reader.present)
        return Scored(scores, activity, predictions, novelty, empty, rejected)

    def _prepared(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        x = inference.transform(self.model.weights, x)
        if self.offsets is not None and self.batches is not None:
            x = x - self.offsets[self.batches[rows]] * self.reader.present
        return x if self._imputation is None else self._imputation.filled(x)

    @cached_property
    def _imputation(self) -> Imputation | None:
        if self.model.is_table or self.reader.present.all():
            return None
        return Imputation.of(self.model.novelty.profiles, self.model.novelty.noise, self.reader.present)

    def score_all(self) -> Scored:
        by_chunk = self.matrix.map(self.score_chunk)
        scored = Scored(*(np.concatenate(arrays) for arrays in zip(*by_chunk, strict=True)))
        warn_of_empty_cells(self.matrix, scored.empty, in_panel=self.model.totalled is not None)
        return scored

    def with_batches(self, fitted: Batches, batches: Factor) -> "BoundModel":
        """Give each batch its fitted offsets. A new one's are estimated from its own cells."""
        # Rows without a level are one more new batch.
        positions = np.append(
            pd.Index([] if fitted.names is None else fitted.names).get_indexer(batches.levels), -1
        )
        is_new = positions < 0
        offsets = np.zeros((len(positions), len(self.model.inputs)), np.float32)
        offsets[~is_new] = fitted.offsets[positions[~is_new]]
        for batch in np.intersect1d(np.flatnonzero(is_new), batches.codes):
            rows = evenly_spaced(np.flatnonzero(batches.codes == batch), _MOST_BATCH_ROWS)
            offsets[batch] = self._estimated_offset(rows)
            if fitted.names is None and len(rows) >= LEAST_ROWS_IN_A_MEAN:
                offsets[batch] = self._recognised(offsets[batch], len(rows), fitted.offsets)
        return replace(self, batches=batches.codes, offsets=offsets)

    def _recognised(self, estimate: np.ndarray, n_rows: int, fitted: np.ndarray) -> np.ndarray:
        """A model file names no batch, so a fitted offset is taken if the estimate cannot be told from it."""
        present = self.reader.present
        shrunk = fitted * present * n_rows / (n_rows + _BATCH_PRIOR_ROWS)
        distances = np.square(shrunk - estimate).sum(axis=1)
        by_chance = self.model.novelty.noise @ present / n_rows
        is_known = len(fitted) and distances.min() < _SAME_BATCH * by_chance
        return fitted[distances.argmin()] if is_known else estimate

    def _estimated_offset(self, rows: np.ndarray) -> np.ndarray:
        """The mean difference of these rows from the profiles of their predicted classes."""
        x = np.concatenate([self.inputs(*chunk)[0] for chunk in self.matrix.chunks(rows)])
        profiles = self.model.profiles
        has_profile = ~np.isnan(profiles[:, 0])
        offset = np.zeros(x.shape[1], np.float32)
        for _ in range(_BATCH_ROUNDS):
            predicted = self._predicted_profiles(x - offset, self.strata_of(rows))
            means, sizes = means_by(x, predicted, len(profiles))
            sizes = sizes * has_profile
            shift = sizes @ (means - np.nan_to_num(profiles)) / (sizes.sum() + _BATCH_PRIOR_ROWS)
            offset = (shift * self.reader.present).astype(np.float32)
        return offset

    def _predicted_profiles(self, x: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        """For each row, the position of its stratum and predicted class among the model's profiles."""
        if not self.model.has_label:
            return self._nearest_profiles(x, strata)
        closeness = self.model.outputs(self.model.scores(x, strata), strata)
        if self.model.bin_values is not None:
            closeness = -np.abs(closeness - self.model.bin_values)
        classes = closeness.argmax(axis=1)
        return classes if strata is None else strata * closeness.shape[1] + classes

    def _nearest_profiles(self, x: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        profiles = self.model.profiles
        near = np.nan_to_num(linear.closeness(x, profiles), nan=-np.inf)
        if strata is not None:
            n_states = len(profiles) // len(self.model.input_means)
            near[np.arange(len(profiles)) // n_states != strata[:, None]] = -np.inf
        return near.argmax(axis=1)

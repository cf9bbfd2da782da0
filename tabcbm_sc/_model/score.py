"""Apply a stored model to a matrix, one chunk of rows at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from .._core.args import listing
from .._core.features import Features
from .._core.log import warn
from .._core.rows import evenly_spaced
from .._data.matrix import Matrix
from .._data.reader import Reader, query_reader
from .._network.inference import Predictor
from .._store.slots import MEMBER
from .._store.write import Scored
from .novelty import novelty

_BATCH_ROWS, _BATCH_PRIOR_ROWS = 2000, 10


class Inputs(NamedTuple):
    x: np.ndarray  # rows × inputs, as the gates see them
    empty: np.ndarray  # the cells without counts


@dataclass(frozen=True)
class Scorer:
    """A model, set up for one matrix."""

    model: Mapping[str, Any]
    reader: Reader
    columns: np.ndarray  # for each of the model's features its column in the matrix, or -1
    strata: np.ndarray | None
    batches: np.ndarray | None = None
    offsets: np.ndarray | None = None

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model["weights"])

    def __getstate__(self) -> dict[str, Any]:
        """A worker puts the weights on its own device."""
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    def inputs(self, rows: np.ndarray, chunk: Any) -> Inputs:
        x, empty = self.reader.read(rows, chunk)
        x = self.predictor.transform(x)
        if self.offsets is not None and self.batches is not None:
            x = x - self.offsets[self.batches[rows]] * (self.reader.columns >= 0)
        return Inputs(x, empty)

    def strata_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.strata is None else self.strata[rows]

    def chunk(self, rows: np.ndarray, chunk: Any) -> Scored:
        x, empty = self.inputs(rows, chunk)
        scores = self.predictor.scores(x, self.strata_of(rows))
        predicted = predictions(self.model, self.predictor.outputs(scores, self.strata_of(rows)))
        return Scored(scores, predicted, novelty(self.model, x, self.reader.columns >= 0), empty)

    def all_rows(self) -> Scored:
        parts = self.reader.matrix.map(self.chunk)
        scored = Scored(*(np.concatenate(one) for one in zip(*parts, strict=True)))
        if scored.empty.any():
            names = listing(self.reader.matrix.obs_names[scored.empty][:4], most=3)
            warn(f"{scored.empty.sum()} cells have no counts, so their scores mean nothing: {names}.")
        return scored

    @property
    def coverage(self) -> np.ndarray:
        """The share of each concept's features that the matrix has."""
        members = np.asarray(self.model["masks"]) >= MEMBER
        return np.where(
            members.any(axis=0), members[self.columns >= 0].sum(axis=0) / members.sum(axis=0).clip(1), 1.0
        )


def predictions(model: Mapping[str, Any], outputs: np.ndarray) -> np.ndarray:
    """Calibrated probabilities, or one column with a regression's values."""
    values = outputs * model["output"]["scale"] + model["output"]["shift"]
    return values if values.shape[1] == 1 else softmax(values, axis=1).astype(np.float32)


def with_batches(scorer: Scorer, codes: np.ndarray, levels: list[str]) -> Scorer:
    """Give each batch its stored offsets. A new one's are estimated from its predicted classes."""
    stored = scorer.model["batches"]
    known = np.append(pd.Index(stored["names"]).get_indexer(levels), -1)
    offsets = np.vstack([stored["offsets"], np.zeros((1, len(scorer.reader.columns)), np.float32)])[known]
    for batch in np.intersect1d(np.flatnonzero(known < 0), codes):
        rows = np.flatnonzero(codes == batch)
        offsets[batch] = _estimated_offset(scorer, evenly_spaced(rows, _BATCH_ROWS))
    return replace(scorer, batches=codes, offsets=offsets)


def _estimated_offset(scorer: Scorer, rows: np.ndarray) -> np.ndarray:
    model, matrix, strata = scorer.model, scorer.reader.matrix, scorer.strata_of(rows)
    x = np.concatenate([scorer.inputs(*part).x for part in matrix.chunks(rows)])
    offset, present = np.zeros(x.shape[1], np.float32), scorer.reader.columns >= 0
    for _ in range(3):
        outputs = scorer.predictor.outputs(scorer.predictor.scores(x - offset, strata), strata)
        if "bin_values" in model:
            outputs = -np.abs(outputs - model["bin_values"])
        cells = outputs.argmax(axis=1) + (0 if strata is None else strata * outputs.shape[1])
        means, sizes = Features.plain(x).means(cells, len(model["profiles"]))
        usable = sizes * ~np.isnan(model["profiles"][:, 0])
        shift = usable @ (means - np.nan_to_num(model["profiles"])) / (usable.sum() + _BATCH_PRIOR_ROWS)
        offset = (shift * present).astype(np.float32)
    return offset


def training_scorer(matrix: Matrix, model: Mapping[str, Any], strata: Any, batches: Any) -> Scorer:
    """The scorer of the matrix that a model was fitted on, whose features need no matching."""
    columns = np.arange(len(matrix.var))
    reader = query_reader(model, matrix, columns, None)
    scorer = Scorer(model, reader, columns, None if strata is None else strata.codes)
    return scorer if batches is None else with_batches(scorer, batches.codes, batches.levels)

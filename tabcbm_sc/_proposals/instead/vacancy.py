"""Read a fit with one concept left open: its cells, its other concepts, and the genes that may step in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..._core.codes import compact
from ..._core.design import Design
from ..._core.rows import scattered
from ..._data.groups import read_factor
from ..._data.labels import Labels
from ..._data.preprocessing import TablePreprocessing
from ..._data.rescale import query_kind
from ..._data.source import Chosen, read_source
from ..._data.splits import SPLITS, TRAIN, VALIDATION, bounded_sample
from ..._data.training import Source, TrainingData, read_training
from ..._model.bound import BoundModel
from ..._model.model import ON, Model
from ..._store.read import Result
from ..._study.read import StudyOptions, _named_donors, columns_of

# Each list gets a label predictor of its own on these rows, so they trade time against precision.
_MOST_TRAINING_ROWS = 10_000
_MOST_HELD_ROWS = 5000
_LEAST_ROWS = 10  # of either kind; a correlation in fewer says nothing


@dataclass(frozen=True, kw_only=True)
class Vacancy:
    result: Result
    concept: int
    source: Source  # its usable features are those that a list may have
    features: np.ndarray  # for each of those, its position in the model
    data: TrainingData
    rows: np.ndarray  # of the matrix
    training: np.ndarray  # positions in ``rows``, as are the validation rows
    validation: np.ndarray
    row_weights: np.ndarray  # of the training rows: how many each stands for
    labels: Labels | None  # None if no prediction reads the concept
    # A code for each row of the matrix, which is 0 throughout if the fit has no such column.
    strata: np.ndarray
    batches: np.ndarray
    samples: np.ndarray  # inside which a gene must follow the concept

    @cached_property
    def scores(self) -> np.ndarray:
        """Rows × the fit's concepts."""
        return self.result.scores[self.rows].astype(float)

    @property
    def target(self) -> np.ndarray:
        return self.scores[:, self.concept]

    @property
    def others(self) -> np.ndarray:
        return np.delete(self.scores, self.concept, axis=1)


def read_vacancy(result: Result, concept: object, mask_var: object, rng: np.random.Generator) -> Vacancy:
    model = result.model
    position = _position(result, concept)
    labels = _labels(result) if model.has_label and not model.extras[position] else None
    training, validation, row_weights = _draw(result, position, labels, rng)
    rows = np.union1d(training, validation)

    bound = result.bound()
    passing = _passing(model, position)
    source, features = _candidates(result, bound, passing, mask_var)
    one_level = np.zeros(result.adata.n_obs, np.intp)
    trained = np.searchsorted(rows, training)
    design = Design(one_level[rows], 1) if labels is None else _design(labels, rows)
    data = read_training(source, rows, trained, design)
    samples = _samples(result, source, rows) if passing is None else None
    return Vacancy(
        result=result,
        concept=position,
        source=source,
        features=features,
        data=data,
        rows=rows,
        training=trained,
        validation=np.searchsorted(rows, validation),
        row_weights=row_weights,
        labels=labels,
        strata=one_level if bound.strata is None else bound.strata,
        batches=one_level if bound.batches is None else bound.batches,
        samples=one_level if samples is None else samples,
    )


def _position(result: Result, concept: object) -> int:
    if pd.api.types.is_list_like(concept):
        raise ValueError("`instead_of` takes one concept: its name, its title or its position.")
    (position,) = result.positions(concept)
    if not result.model.members[:, position].any():
        raise ValueError(
            f"`instead_of`: {result.titles[position]!r} lists no {result.feature_noun}s, so it has no job "
            "that others could do."
        )
    return position


def _labels(result: Result) -> Labels:
    labels = result.true_labels()
    if labels is None:
        raise ValueError(
            f"Lists are judged by the fit's label, but obs no longer has {result.model.params.label_key}."
        )
    return labels


def _design(labels: Labels, rows: np.ndarray) -> Design:
    values = None if labels.values is None else labels.values[rows]
    return Design(labels.codes[rows], int(labels.codes.max()) + 1, values)


def _draw(
    result: Result, concept: int, labels: Labels | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of the fit's training rows and of its validation rows, and the weights that undo the thinning."""
    obs = result.adata.obs
    split = obs.get(result.slots("split"), pd.Series("", obs.index)).to_numpy(object)
    codes = np.zeros(len(obs), np.intp) if labels is None else labels.codes
    trained, held = (np.flatnonzero((split == SPLITS[part]) & (codes >= 0)) for part in (TRAIN, VALIDATION))
    if min(len(trained), len(held)) < _LEAST_ROWS:
        raise ValueError(
            f"`instead_of` needs the {result.row_noun}s that the fit was made from, at least {_LEAST_ROWS} "
            f"of each part of its split. These data have {len(trained)} that it trained on and {len(held)} "
            "that it held out."
        )
    # Rare classes stay whole, and so do the few cells that have a rare concept on.
    kinds = compact(codes + 1, (result.scores[:, concept] > ON).astype(np.intp))
    drawn = bounded_sample(trained, kinds, _MOST_TRAINING_ROWS, rng)
    thinning = np.bincount(kinds[trained])[kinds[drawn]] / np.bincount(kinds[drawn])[kinds[drawn]]
    return drawn, scattered(held, _MOST_HELD_ROWS), thinning / thinning.mean()


def _passing(model: Model, concept: int) -> np.ndarray | None:
    """Mark the features with evidence for the concept's part of the label. None if it had no test."""
    if model.qvals is None or model.params.fdr is None:
        return None
    q = model.qvals[:, concept]
    return None if np.isnan(q[model.usable]).any() else q <= model.params.fdr


def _candidates(
    result: Result, bound: BoundModel, passing: np.ndarray | None, mask_var: object
) -> tuple[Source, np.ndarray]:
    """The matrix with the features that a list may have, and their positions in the model."""
    model = result.model
    matrix = bound.matrix
    kind = "table"
    if not isinstance(model.preprocessing, TablePreprocessing):
        kind = query_kind(model.preprocessing, matrix, result.options.preprocess)
    allowed = model.usable & (bound.columns >= 0)
    if passing is not None:
        allowed &= passing
    if mask_var is not None:
        one_class = np.zeros(len(matrix.obs_names), np.intp)
        masked, _ = read_source(
            result.adata, matrix, Chosen(mask_var, None, kind), one_class, may_use_raw=False
        )
        allowed &= masked.usable[bound.columns]
    if not allowed.any():
        among = "" if mask_var is None else " in `mask_var`"
        raise ValueError(f"No {result.feature_noun}{among} is usable by the fit and passed its tests.")
    features = np.flatnonzero(allowed)
    features = features[np.argsort(bound.columns[features])]
    usable = np.isin(np.arange(len(matrix.var)), bound.columns[features])
    return Source(matrix, kind, usable), features


def _samples(result: Result, source: Source, rows: np.ndarray) -> np.ndarray | None:
    """No test vouches for the genes, and between a few donors many follow any score by chance."""
    obs = result.adata.obs
    params = result.model.params
    if params.group_key:
        return read_factor(obs, "group_key", params.group_key).codes
    columns = columns_of(obs, lambda: source, rows, params.label_key, None)
    donors = _named_donors(columns, StudyOptions())
    return None if donors is None else donors.codes

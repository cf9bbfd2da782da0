"""Choose and read the rows of a fit, and train on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.design import Design
from .._core.features import Features
from .._core.rows import evenly_spaced
from .._data.splits import TRAIN, VALIDATION, bounded_sample, split_rows
from .._data.training import TrainingData, most_rows, read_training
from . import recipes as fitting
from .describe import LEAST_PROFILE_ROWS, describe
from .discover.contrasts import batch_offsets
from .problem import Problem, TableInputs
from .request import Request

_MOST_VALIDATION_ROWS = 20_000


@dataclass(frozen=True)
class Fitted:
    uns: dict[str, Any]  # all but the alignment, which needs every cell's scores
    split: np.ndarray
    rows: np.ndarray  # those that were trained on


def fit(request: Request, rng: np.random.Generator) -> Fitted:
    labels, config = request.labels, request.config
    groups = None if request.groups is None else request.groups.codes
    fraction = config.validation_fraction
    if fraction is None and (labels.codes >= 0).sum() > 10 * _MOST_VALIDATION_ROWS and groups is None:
        fraction = _MOST_VALIDATION_ROWS / (labels.codes >= 0).sum()
    split = split_rows(labels.codes, fraction, rng, groups)
    most = config.max_rows or most_rows(request.matrix, request.kind)
    trained = bounded_sample(np.flatnonzero(split == TRAIN), _kinds_of_row(request), most, rng)
    held = np.flatnonzero(split == VALIDATION)
    held = evenly_spaced(held, min(_MOST_VALIDATION_ROWS, max(most // 4, 1000)))
    rows = np.sort(np.concatenate([trained, held]))
    training, validation = np.searchsorted(rows, trained), np.searchsorted(rows, held)

    design, target_scale = _design(request, rows, training)
    data = read_training(
        request.matrix,
        request.kind,
        request.usable,
        rows,
        training,
        lambda some: design.take(some).targets,
        as_published=config.recipe == "paper",
    )
    features, offsets = _net_of_batches(data.features, request, design, rows, training)
    priors = None if request.priors is None else request.priors.to_numpy()[request.usable]
    problem = Problem(
        features,
        design,
        training,
        validation,
        np.bincount(labels.codes[split == TRAIN], minlength=design.n_codes),
        config,
        request.n_concepts,
        request.sparsity,
        priors,
        _table(data, offsets),
    )
    result = fitting.fit(problem, request.n_runs, rng)
    uns = describe(request, problem, data, result, offsets, target_scale)
    return Fitted(uns, split, trained)


def _kinds_of_row(request: Request) -> np.ndarray:
    """What a bounded sample keeps some of: each class in each stratum."""
    codes = request.labels.codes
    return codes if request.strata is None else codes + request.strata.codes * (codes.max() + 1)


def _design(request: Request, rows: np.ndarray, training: np.ndarray) -> tuple[Design, np.ndarray]:
    labels, strata, scale = request.labels, request.strata, np.array([0.0, 1.0])
    values = None if labels.values is None else labels.values[rows]
    if values is not None:
        scale = np.array([values[training].mean(), values[training].std() or 1.0])
        values = ((values - scale[0]) / scale[1]).astype(np.float32)
    design = Design(
        codes=labels.codes[rows],
        n_codes=int(labels.codes.max()) + 1,
        values=values,
        groups=None if request.groups is None else request.groups.codes[rows],
        strata=None if strata is None else strata.codes[rows],
        n_strata=1 if strata is None else len(strata.levels) + 1,
        known=None if request.known is None else request.known.to_numpy(np.float32)[rows],
    )
    return design, scale


def _net_of_batches(
    features: Features, request: Request, design: Design, rows: np.ndarray, training: np.ndarray
) -> tuple[Features, np.ndarray | None]:
    if request.batches is None:
        return features, None
    batches, n_batches = request.batches.codes[rows], len(request.batches.levels) + 1
    # The offset of a tiny batch would give its rows away.
    training = training[np.bincount(batches[training])[batches[training]] >= LEAST_PROFILE_ROWS]
    if not len(training):
        raise ValueError(f"`batch_key`: no batch has {LEAST_PROFILE_ROWS} training cells. Is it an ID?")
    offsets = batch_offsets(
        features.take(training), design.stratum_classes[training], batches[training], n_batches
    )
    return Features(features.values, features.centres + offsets, batches), offsets


def _table(data: TrainingData, offsets: np.ndarray | None) -> TableInputs | None:
    if data.slots is None or data.columns is None:
        return None
    n_knots = np.array([len(column.knots) for column in data.columns])
    # Batch offsets hold for the plain values only, so those must then stay as they are.
    return TableInputs(
        data.places if offsets is None else None, data.slots.plain, n_knots, data.slots.discrete
    )

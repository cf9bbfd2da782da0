"""Turn a request into the arrays that a recipe learns from."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.codes import compact
from .._core.design import Design
from .._core.features import Features
from .._data.matrix import Matrix
from .._data.splits import HELD_WITHOUT_A_LABEL, TRAIN, USUAL_FRACTION, DrawnRows, draw_rows
from .._data.storage import in_memory
from .._data.training import Source, TrainingData, read_training
from .._evidence.evidence import Evidence, Rows, gather
from .._evidence.measured import Measured
from .._model.parts import LEAST_ROWS_IN_A_MEAN
from .._network.backend import while_loading
from .discover.contrasts import batch_offsets
from .free.states import states_across
from .free.variable import variable_features
from .panel.whole import Tested
from .problem import Problem
from .request import Request

# With so many validation rows, an accuracy is known to a third of a point.
_MOST_VALIDATION_ROWS = 20_000
_LEAST_VALIDATION_ROWS = 1000  # however few rows `max_rows` lets train
_TRAINED_FOR_A_VALIDATED = 4  # both kinds of rows are held in memory, which `max_rows` is to bound


def draw(request: Request, rng: np.random.Generator) -> DrawnRows:
    """Choose the rows to train and to validate on. A panel keeps the split that it was chosen on."""
    if request.whole is not None and request.whole.tested is not None:
        return request.whole.tested.drawn
    codes = request.labels.codes
    groups = None if request.groups is None else request.groups.codes
    fraction = request.config.validation_fraction
    usual = USUAL_FRACTION
    if fraction is None and not request.labels.keys:
        fraction = usual = HELD_WITHOUT_A_LABEL
    most_held = _MOST_VALIDATION_ROWS / (codes >= 0).sum()
    if request.config.validation_fraction is None and groups is None and usual > most_held:
        fraction = most_held
    most = request.config.max_rows or request.source.most_rows
    # Thinning keeps some rows of each class in each stratum.
    thin_by = codes if request.strata is None else codes + request.strata.codes * (codes.max() + 1)
    return draw_rows(
        request.split_codes,
        rng,
        fraction=fraction,
        groups=groups,
        most_training=most,
        most_validation=int(
            np.clip(most // _TRAINED_FOR_A_VALIDATED, _LEAST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS)
        ),
        thin_by=thin_by,
    )


class Posed(NamedTuple):
    problem: Problem
    evidence_without: Callable[[np.ndarray], Evidence]  # tests again, without some of the problem's rows


def pose(request: Request, drawn: DrawnRows, rng: np.random.Generator) -> Posed:
    """Read the drawn rows, standardise them on the training rows, and test the features."""
    problem, tested = pose_with_tests(request, drawn, rng)
    return Posed(problem, tested.evidence_without)


def pose_with_tests(request: Request, drawn: DrawnRows, rng: np.random.Generator) -> tuple[Problem, Tested]:
    design, mean, deviation = _design(request, drawn.rows).standardised(drawn.training)

    def read(source: Source, loaded: Matrix | None = None) -> TrainingData:
        scale_only = request.params.is_published
        if loaded is None and source.kind != "table" and not in_memory(source.matrix.values):
            loaded = while_loading(partial(source.matrix.load, drawn.rows))
        return read_training(source, drawn.rows, drawn.training, design, scale_only=scale_only, loaded=loaded)

    if request.whole is None:
        data = read(request.source)
        tested = _test(request, request.source, drawn, data, rng)
    else:
        source = request.whole.source
        of_all = request.whole.tested or _test(request, source, drawn, read(source), rng)
        tested = of_all.only(request.source.usable[source.usable])
        data = read(request.source, tested.cells)

    features = data.features
    offsets = None
    if request.batches is not None:
        batches = request.batches.codes[drawn.rows]
        classes = design.stratum_classes
        if not request.labels.keys and design.strata is None:
            columns = variable_features(features, data.preprocessing, data.spread)
            classes = states_across(features.dense(columns), batches, rng)
        offsets = _offsets(features, classes, drawn.training, batches, len(request.batches.levels) + 1)
        features = Features(features.stored, features.centres + offsets, batches)
    problem = Problem(
        features=features,
        design=design,
        evidence=tested.evidence,
        rows=drawn.rows,
        training=drawn.training,
        validation=drawn.validation,
        samples=_samples(request, design, drawn.rows),
        table=data.table,
        priors=None if request.priors is None else request.priors.to_numpy()[request.source.usable],
        fixed_signs=None if request.fixed_signs is None else request.fixed_signs[request.source.usable],
        class_sizes=np.bincount(request.labels.codes[drawn.split == TRAIN], minlength=design.n_codes),
        config=request.config,
        n_concepts=request.n_concepts,
        sparsity=request.params.sparsity,
        preprocessing=data.preprocessing,
        spread=data.spread,
        batch_offsets=offsets,
        label_mean=mean,
        label_deviation=deviation,
    )
    return problem, tested


def _test(
    request: Request, source: Source, drawn: DrawnRows, data: TrainingData, rng: np.random.Generator
) -> Tested:
    measured = Measured.of(source, drawn.rows, data)
    tested = Rows(np.flatnonzero(request.labels.labelled), drawn.rows[drawn.training])

    def evidence_without(positions: np.ndarray) -> Evidence:
        rows = Rows(*(np.setdiff1d(some, drawn.rows[positions], assume_unique=True) for some in tested))
        return gather(request.study, measured, rows, request.fdr, rng)

    evidence = gather(request.study, measured, tested, request.fdr, rng)
    return Tested(drawn, data.cells, evidence, evidence_without)


def _design(request: Request, rows: np.ndarray) -> Design:
    labels = request.labels
    strata = request.strata
    return Design(
        codes=labels.codes[rows],
        n_codes=int(labels.codes.max()) + 1,
        values=None if labels.values is None else labels.values[rows],
        groups=None if request.groups is None else request.groups.codes[rows],
        strata=None if strata is None else strata.codes[rows],
        n_strata=1 if strata is None else len(strata.levels) + 1,  # the last is for rows without a stratum
        known=None if request.known is None else request.known.to_numpy(np.float32)[rows],
    )


def _samples(request: Request, design: Design, rows: np.ndarray) -> np.ndarray:
    donors = request.study.samples
    return design.stratum_codes if donors is None else compact(design.stratum_codes, donors.codes[rows])


def _offsets(
    features: Features, classes: np.ndarray, training: np.ndarray, batches: np.ndarray, n_batches: int
) -> np.ndarray:
    sizes = np.bincount(batches[training])
    rows = training[sizes[batches[training]] >= LEAST_ROWS_IN_A_MEAN]
    if not len(rows):
        raise ValueError(f"`batch_key`: no batch has {LEAST_ROWS_IN_A_MEAN} training cells. Is it an ID?")
    return batch_offsets(features.take(rows), classes[rows], batches[rows], n_batches)

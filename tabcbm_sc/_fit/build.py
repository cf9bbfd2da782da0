"""Make a model of a trained network: calibrate it, and add the summaries that its tools need."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._core.codes import means_by, some_of_each
from .._core.design import Design
from .._core.memory import release_freed_memory
from .._data.expression import Scaling
from .._data.families import MITOCHONDRIAL, RIBOSOMAL, in_families
from .._data.preprocessing import ExpressionPreprocessing
from .._model.markers import Markers
from .._model.model import ID_PREFIX, MEMBER, ON, Model
from .._model.novelty import Novelty
from .._model.parts import LEAST_ROWS_IN_A_MEAN, Batches
from .._network import inference
from .._network.weights import Weights, each_weight, gate_logits, with_arrays
from .._stats.score_levels import score_levels
from .arrows import with_true_arrows
from .calibration import calibrate
from .draft import Draft
from .loadings import loadings_of
from .problem import Problem
from .request import Request

_MOST_SUMMARISED_ROWS = 50_000  # bounds the dense inputs in memory; means gain nothing from more
# A gene outside a list stays this far below the mask value of a member, whatever the case for it.
_OUTSIDER_CEILING = 0.98 * MEMBER
_MOST_MARKER_ROWS = 500  # of each class: enough for its means and its threshold
_ID_DIGITS = 16


class FittedScores(NamedTuple):
    rows: np.ndarray  # some training rows
    training: np.ndarray  # their scores
    validation: np.ndarray  # those of all validation rows


def build_model(request: Request, problem: Problem, draft: Draft, device: str) -> tuple[Model, FittedScores]:
    release_freed_memory()
    rows = problem.some_training(_MOST_SUMMARISED_ROWS)
    design = problem.design.take(rows)
    held = problem.design.take(problem.validation)
    x = draft.inputs_of(problem, rows)
    held_x = draft.inputs_of(problem, problem.validation)
    scores = inference.scores(draft.weights, x, design.strata)
    held_scores = inference.scores(draft.weights, held_x, held.strata)
    is_table = problem.table is not None
    profiles = _profiles(x, design)
    input_means = _stratum_means(x, design)
    novelty = Novelty.fit(profiles, x, design.stratum_classes, held_x, is_table=is_table)
    del x, held_x  # the largest arrays of a fit

    weights = draft.weights
    if problem.table is not None and "columns" not in weights:
        weights = with_arrays(weights, "columns", values=problem.table.plain[draft.inputs])
    calibration = markers = None
    if problem.has_label:
        outputs = inference.outputs(weights, scores, design.strata)
        held_outputs = inference.outputs(weights, held_scores, held.strata)
        calibration = calibrate(held_outputs, outputs, design.codes, problem)
        markers = _markers(request, problem, rows, calibration.apply(outputs))
    usable = request.source.usable
    inputs = np.flatnonzero(usable)[draft.inputs]

    def for_all_features(values: np.ndarray, unusable: float = 0) -> np.ndarray:
        whole = np.full((len(usable), draft.k), unusable, np.float32)
        whole[usable] = values
        return whole

    loadings = loadings_of(problem, rows, scores, draft.n_extra)
    if not (is_table or request.params.is_published):
        loadings = with_true_arrows(loadings, draft)
    frequency = None
    if draft.agreement is not None:
        frequency = for_all_features(draft.agreement.frequency * draft.is_found)
    bins = means_by(design.targets, design.codes, design.n_codes) if design.is_regression else None
    preprocessing = problem.preprocessing.take(draft.inputs)
    model = Model(
        id=_identifier(weights, inputs, request.labels.classes),
        params=replace(request.params, extra_concepts=draft.n_extra),
        device=device,
        classes=np.array(request.labels.classes, object),
        strata=None if request.strata is None else np.array(request.strata.levels, object),
        batches=_batches(request, problem, rows, draft.inputs),
        features=request.features,
        counted=request.source.matrix.counted,
        usable=usable,
        masks=for_all_features(_masks(draft)),
        loadings=for_all_features(loadings * draft.is_found),
        frequency=frequency,
        qvals=for_all_features(problem.evidence.q(draft.origins), 1),
        inputs=inputs,
        preprocessing=preprocessing,
        weights=weights,
        calibration=calibration,
        profiles=profiles,
        input_means=input_means,
        score_means=_stratum_means(scores, design),
        score_levels=score_levels(scores, scores > ON, is_published=request.params.is_published),
        bin_values=None if bins is None else bins.means[:, 0],
        novelty=novelty,
        markers=markers,
    )
    return model, FittedScores(rows, scores, held_scores)


def _masks(draft: Draft) -> np.ndarray:
    """Members lie from 0.5 up and the others below, each ranked by the case for it."""
    if draft.is_hard:
        of_members = MEMBER + (1 - MEMBER) * draft.strength
        return np.where(draft.members, of_members, _OUTSIDER_CEILING * draft.strength)
    masks = np.zeros(draft.strength.shape)
    masks[draft.inputs] = expit(gate_logits(draft.weights))
    return masks


def strength_in(masks: np.ndarray) -> np.ndarray:
    """The case for each feature, back from hard masks."""
    return np.where(masks >= MEMBER, (masks - MEMBER) / (1 - MEMBER), masks / _OUTSIDER_CEILING)


def _profiles(x: np.ndarray, design: Design) -> np.ndarray:
    means, sizes = means_by(x, design.stratum_classes, design.n_stratum_classes)
    return np.where(sizes[:, None] >= LEAST_ROWS_IN_A_MEAN, means, np.nan).astype(np.float32)


def _stratum_means(values: np.ndarray, design: Design) -> np.ndarray:
    """A stratum with too few rows gets the mean of the others."""
    means, sizes = means_by(values, design.stratum_codes, design.n_strata)
    is_large = sizes >= LEAST_ROWS_IN_A_MEAN
    pooled = np.average(means, axis=0, weights=sizes * is_large if is_large.any() else sizes)
    return np.where(is_large[:, None], means, pooled.astype(means.dtype))


def _markers(request: Request, problem: Problem, rows: np.ndarray, logits: np.ndarray) -> Markers | None:
    """``logits`` are those of the training ``rows``."""
    fitted = problem.preprocessing
    if not isinstance(fitted, ExpressionPreprocessing) or problem.design.is_regression:
        return None
    usable = np.flatnonzero(request.source.usable)
    # The share of these families changes severalfold between protocols.
    genes = np.flatnonzero(~in_families(request.features.symbols[usable], RIBOSOMAL, MITOCHONDRIAL))
    if not len(genes):
        return None
    some = some_of_each(problem.design.codes[rows], _MOST_MARKER_ROWS)
    features = problem.features.take(rows[some])
    scaling = Scaling(fitted.scaling.mean[genes], fitted.scaling.scale[genes])
    return Markers.fit(features, genes, scaling, problem.design.codes[rows[some]], logits[some]).among(usable)


def _batches(request: Request, problem: Problem, rows: np.ndarray, inputs: np.ndarray) -> Batches | None:
    if request.batches is None or problem.batch_offsets is None:
        return None
    names = np.array(request.batches.levels, object)
    sizes = np.bincount(problem.features.batches[rows])[: len(names)]
    kept = np.flatnonzero(sizes >= LEAST_ROWS_IN_A_MEAN)
    return Batches(names[kept], problem.batch_offsets[np.ix_(kept, inputs)])


def _identifier(weights: Weights, inputs: np.ndarray, classes: list[str]) -> str:
    """The same for the same model, so that one seed gives one result."""
    digest = hashlib.sha256(repr(classes).encode())
    for weight in each_weight(weights):
        digest.update(weight.array.tobytes())
    digest.update(inputs.tobytes())
    return ID_PREFIX + digest.hexdigest()[:_ID_DIGITS]

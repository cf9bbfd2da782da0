"""Describe a fit and each of its concepts to the user."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import centred_within, compact, means_by
from .._core.design import Design
from .._data.labels import SEPARATOR
from .._model.model import Model
from .._network.journal import history_table
from .._store.titles import with_titles
from .build import FittedScores
from .draft import Draft
from .flags import are_capped, flags_of
from .names import name_concepts
from .problem import Problem
from .request import Request
from .shares import share_columns
from .validation import of_predictions, of_variance


@dataclass(frozen=True, kw_only=True)
class Report:
    """What users read in ``uns[key]``, under these names."""

    concepts: pd.DataFrame
    metrics: dict[str, float | str]
    history: pd.DataFrame
    warnings: np.ndarray
    study: str | None  # a fit of format 1 has neither, even when it is edited
    evidence: pd.DataFrame | None
    class_metrics: pd.DataFrame | None
    confusion: np.ndarray | None
    relevance_by_stratum: pd.DataFrame | None

    def to_uns(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}


def report(request: Request, problem: Problem, draft: Draft, model: Model, scores: FittedScores) -> Report:
    design = problem.design.take(scores.rows)
    held = problem.design.take(problem.validation)
    if problem.has_label:
        validation = of_predictions(request, problem, model, scores)
    else:
        validation = of_variance(draft.inputs_of(problem, problem.validation), scores.validation, held)
    naming = name_concepts(request, problem, model)
    concepts = pd.DataFrame(
        {
            **naming.columns,
            "origin": _origins(problem, draft),
            "label": draft.origins,
            "n_features": model.members.sum(axis=0),
            "relevance": validation.relevance,
        }
    )
    if not (model.is_table and model.has_label):
        concepts["coherence"] = _coherence(problem, draft, model)
    if not model.is_table:
        concepts["flag"] = flags_of(problem, draft, model)
    if not model.is_table and draft.is_hard:
        concepts["capped"] = are_capped(problem, draft)
    concepts = concepts.assign(**share_columns(problem.evidence, draft))
    if draft.agreement is not None:
        concepts["stability"] = draft.agreement.stability * draft.is_found
    if request.batches is not None:
        concepts["batch_r2"] = _batch_r2(scores.training, design, problem.features.batches[scores.rows])
    unit = None if request.groups is None else SEPARATOR.join(request.groups.keys)
    warnings = [*_of_label(problem, draft), *_of_empty(problem, draft, concepts), *naming.warnings]
    return Report(
        concepts=with_titles(model, concepts),
        metrics={
            **validation.metrics,
            "n_train": len(problem.training),
            "n_validation": len(problem.validation),
            "unit": "cell" if unit is None else unit,
            "predictable": draft.predictable,
        },
        history=history_table(draft.records),
        warnings=np.array(warnings, object),
        study=request.study.described(is_table=model.is_table),
        evidence=problem.evidence.table,
        class_metrics=validation.by_class,
        confusion=validation.confusion,
        relevance_by_stratum=None
        if model.strata is None
        else _by_stratum(validation.lost, held, model.strata),
    )


def _origins(problem: Problem, draft: Draft) -> np.ndarray:
    origins = np.where(draft.origins == "", "free", "label").astype(object)
    origins[: problem.n_asked] = "gene_set"
    origins[: problem.n_supervised] = "known"
    return origins


def _of_label(problem: Problem, draft: Draft) -> list[str]:
    """Say which parts of the label the fit does not explain, and why."""
    evidence = problem.evidence
    if problem.has_label and not draft.predictable:
        reasons = "; ".join(one.why_not for one in evidence.parts)
        guess = "are its mean" if problem.design.is_regression else "follow the sizes of the classes"
        return [
            f"The label is not predictable beyond chance from these features ({reasons}), so no features "
            f"are listed for it and predictions {guess}."
        ]
    lacking = [one for one in evidence.parts if evidence.found and not one.findings]
    return [
        f"The label's part {one.part.key!r} gets no concept ({one.why_not}), and its predictions follow "
        "the sizes of its classes."
        for one in lacking
    ]


def _of_empty(problem: Problem, draft: Draft, concepts: pd.DataFrame) -> list[str]:
    """Say which concepts failed the test of coherence that a free one must pass."""
    tested = concepts.tail(draft.n_extra) if problem.has_label else concepts
    empty = tested["name"][tested["n_features"] == 0]
    noun = "cells" if problem.table is None else "rows"
    if not (draft.predictable or problem.has_label):
        return [
            f"No program is coherent in the {len(problem.validation)} held-out {noun}, so no features are "
            f"listed. Weak programs take hundreds of {noun} to show."
        ]
    if len(empty):
        return [f"These concepts add no coherent program, and list no features: {listing(empty)}."]
    return []


def _coherence(problem: Problem, draft: Draft, model: Model) -> np.ndarray:
    """The correlation of each list's halves in the validation cells, net of depth and the other lists."""
    members = draft.members
    weights = np.sign(model.loadings[model.usable])
    is_free = model.extras | (not problem.has_label)
    if is_free.any():  # as in the test that they passed
        weights[:, is_free] = draft.kernel[:, is_free]
    strength = draft.strength * members
    coherence = problem.held_across_samples.coherence(weights, strength)
    if is_free.any() and problem.has_samples:  # a free one may have passed inside the samples instead
        coherence[is_free] = np.maximum(coherence, problem.held_out.coherence(weights, strength))[is_free]
    return np.where(members.sum(axis=0) > 1, coherence, np.nan)


def _by_stratum(lost: np.ndarray, held: Design, names: np.ndarray) -> pd.DataFrame:
    """A row for each concept in each named stratum that has validation rows."""
    means, sizes = means_by(lost, held.stratum_codes, held.n_strata)
    validated = np.flatnonzero(sizes[: len(names)])
    k = lost.shape[1]
    return pd.DataFrame(
        {
            "concept": np.tile(np.arange(k), len(validated)),
            "stratum": np.repeat(names[validated], k),
            "relevance": means[validated].ravel(),
            "n_cells": np.repeat(sizes[validated], k),
        }
    )


def _batch_r2(scores: np.ndarray, design: Design, batches: np.ndarray) -> np.ndarray:
    """The share of each score's variance that batches explain beyond the label, less what chance would.

    This is Kelley's (1935) ε²: (explained − added degrees of freedom · residual mean square) / total.
    """
    classes = compact(design.stratum_classes)
    class_batches = compact(design.stratum_classes, batches)
    left_by_classes = (centred_within(scores, classes) ** 2).sum(axis=0)
    left_by_both = (centred_within(scores, class_batches) ** 2).sum(axis=0)
    added_freedom = class_batches.max() - classes.max()
    residual_freedom = max(len(scores) - class_batches.max() - 1, 1)
    by_chance = left_by_both * added_freedom / residual_freedom
    total = len(scores) * scores.var(axis=0)
    return (left_by_classes - left_by_both - by_chance).clip(0) / (total + 1e-9)

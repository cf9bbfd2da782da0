"""Describe a trained model as it is stored in ``uns[key]``."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .._core.codes import means_by
from .._core.design import Design
from .._data.labels import SEPARATOR
from .._data.training import TrainingData
from .._model.novelty import fit_novelty
from .._network.journal import history_table
from .._network.weights import with_arrays
from .._stats.score_levels import score_levels
from .._store.read import FORMAT_VERSION
from .._store.slots import MEMBER
from . import assess
from . import recipes as fitting
from .problem import Draft, Problem
from .request import Request

_MOST_DESCRIBED_ROWS = 50_000
# A mean of fewer rows would give a row of the data away.
LEAST_PROFILE_ROWS = 3
_UNPREDICTABLE = (
    "The label is not predictable beyond chance from these features{}, so no features are listed and "
    "predictions follow the sizes of the classes."
)


def describe(
    request: Request,
    problem: Problem,
    data: TrainingData,
    result: fitting.Fit,
    offsets: np.ndarray | None,
    target_scale: np.ndarray,
) -> dict[str, Any]:
    draft, usable = result.draft, np.flatnonzero(request.usable)
    rows = problem.some_training(_MOST_DESCRIBED_ROWS)
    features, design = problem.features.take(rows), problem.design.take(rows)
    x = draft.inputs_of(problem, rows)
    scores, held_scores = draft.scores_of(problem, rows), draft.scores_of(problem, problem.validation)
    weights = draft.weights
    if problem.table and "columns" not in weights:
        weights = with_arrays(weights, "columns", values=problem.table.plain[draft.inputs])
    trained_sizes = np.bincount(problem.design.codes[problem.training], minlength=design.n_codes)
    judged = assess.judge(
        weights, scores, design, held_scores, problem.design.take(problem.validation),
        target_scale, np.log(problem.class_sizes.clip(1) / trained_sizes.clip(1)),
    )  # fmt: skip

    def for_all_features(values: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(request.usable), draft.k), np.float32)
        whole[usable] = values
        return whole

    profiles, sizes = means_by(x, design.stratum_classes, design.n_stratum_classes)
    masks = for_all_features(_masks(draft))
    loadings = assess.loadings(features, design, scores, data.spread, one_sided=problem.table is None)
    model = {
        "features": pd.DataFrame(
            {"name": request.matrix.names, "symbol": request.symbols, "usable": request.usable},
            index=np.arange(len(request.usable)).astype(str),
        ),
        "masks": masks,
        "loadings": for_all_features(loadings * result.predictable),
        "inputs": usable[draft.inputs],
        "preprocessing": data.stored(draft.inputs),
        "weights": weights,
        "output": judged.output,
        "profiles": np.where(sizes[:, None] >= LEAST_PROFILE_ROWS, profiles, np.nan).astype(np.float32),
        "score_levels": score_levels(scores, scores > 0.5, published=problem.config.recipe == "paper"),
        "input_means": _stratum_means(x, design),
        "score_means": _stratum_means(scores, design),
    }
    if design.values is not None:
        model["bin_values"] = means_by(design.targets, design.codes, design.n_codes).means[:, 0]
    if request.strata is not None:
        model["strata"] = np.array(request.strata.levels, object)
    if request.batches is not None and offsets is not None:
        batch_sizes = np.bincount(features.batches)[: len(request.batches.levels)]
        seen = np.flatnonzero(batch_sizes >= LEAST_PROFILE_ROWS)
        names = np.array(request.batches.levels, object)[seen]
        model["batches"] = {"names": names, "offsets": offsets[np.ix_(seen, draft.inputs)]}
    if result.agreement is not None:
        model["frequency"] = for_all_features(result.agreement.frequency * result.predictable)
    model["novelty"] = fit_novelty(
        model, x, design.stratum_classes, draft.inputs_of(problem, problem.validation)
    )
    model["id"] = _identifier(model, request.labels.classes)

    names = _names(request.asked, draft.k)
    concepts = pd.DataFrame(
        {"name": names, "n_features": (masks >= MEMBER).sum(axis=0), "relevance": judged.relevance}
    )
    if result.agreement is not None:
        concepts["stability"] = result.agreement.stability * result.predictable
    if request.batches is not None:
        concepts["batch_r2"] = assess.batch_r2(scores, design, features.batches)
    unit = "cell" if request.groups is None else SEPARATOR.join(request.groups.keys)
    by_group = "" if request.groups is None else f" when {unit!r} is the unit"
    uns = {
        "format_version": FORMAT_VERSION,
        "params": request.params | {"n_concepts": draft.k, "device": result.device},
        "classes": np.array(request.labels.classes, object),
        "concepts": concepts,
        "metrics": judged.metrics | {"unit": unit, "predictable": bool(result.predictable)},
        "history": history_table(draft.records),
        "warnings": np.array([] if result.predictable else [_UNPREDICTABLE.format(by_group)], object),
        "model": model,
    }
    if judged.by_class is not None:
        uns["class_metrics"] = judged.by_class.assign(label=request.labels.classes)[
            ["label", *judged.by_class]
        ]
        uns["confusion"] = judged.confusion
    if request.strata is not None:
        table = judged.by_stratum[judged.by_stratum["stratum"] < len(request.strata.levels)]
        uns["relevance_by_stratum"] = table.assign(stratum=model["strata"][table["stratum"]]).reset_index(
            drop=True
        )
    return uns


def _stratum_means(values: np.ndarray, design: Design) -> np.ndarray:
    means, sizes = means_by(values, design.stratum_codes, design.n_strata)
    large = sizes >= LEAST_PROFILE_ROWS
    pooled = np.average(means, axis=0, weights=sizes * large if large.any() else sizes)
    return np.where(large[:, None], means, pooled.astype(means.dtype))


def _masks(draft: Draft) -> np.ndarray:
    """Members lie from 0.5 up and the others below, each ranked by the case for it."""
    if draft.is_hard:
        return np.where(draft.members, MEMBER + (1 - MEMBER) * draft.strength, 0.98 * MEMBER * draft.strength)
    masks = np.zeros(draft.strength.shape)
    masks[draft.inputs] = expit(draft.weights["gates"]["logits"])
    return masks


def _names(asked: list[str], k: int) -> np.ndarray:
    free = (f"concept_{position}" for position in range(len(asked), k + len(asked)))
    return np.array([*asked, *(name for name in free if name not in asked)][:k], object)


def _identifier(model: dict[str, Any], classes: list[str]) -> str:
    """The same for the same model, so that one seed gives one result."""
    digest = hashlib.sha256(repr(classes).encode())
    for arrays in (*model["weights"].values(), {"inputs": model["inputs"]}):
        for array in arrays.values():
            digest.update(array.tobytes())
    return f"fit-{digest.hexdigest()[:16]}"

"""Bring back the problem and the network of a stored fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._core.rows import scattered
from ..._data.preprocessing import TablePreprocessing
from ..._data.splits import DrawnRows, bounded_sample, labelled_rows
from ..._evidence.evidence import PartEvidence
from ..._model.model import Model
from ..._network.weights import without
from ..._store.read import Result
from ..build import strength_in
from ..draft import Agreement, Draft
from ..posing import pose
from ..problem import Problem
from ..request import Request

# A large study is thinned anew, which moves a score by less than this on average. Other values move it more.
_MOST_DRIFT = 0.02
_COMPARED_ROWS = 2000


def stored_problem(result: Result, request: Request, rng: np.random.Generator) -> Problem:
    """On the fit's own split. The features are not tested again, since an edit cannot change their tests."""
    untested = replace(request, study=replace(request.study, parts=[]))
    problem = pose(untested, _stored_rows(result, request, rng), rng).problem
    parts = [PartEvidence(part, [], problem.evidence.table) for part in request.study.parts]
    problem = replace(problem, evidence=replace(problem.evidence, parts=parts))
    problem = _with_stored_reading(_with_stored_batches(problem, request, result.model), result.model)
    return problem if problem.has_label else problem.with_known_levels()


def explained_parts(result: Result, problem: Problem) -> list[PartEvidence]:
    """Those that had evidence. A fit of format 1 tested none, and explains all."""
    evidence = result.uns.get("evidence")
    keys = set() if evidence is None else set(evidence["label"][evidence["significant"].astype(bool)])
    return [one for one in problem.evidence.parts if one.part.key in keys]


def stored_draft(result: Result, request: Request, problem: Problem) -> Draft:
    model = result.model
    concepts = result.uns["concepts"]
    usable = request.source.usable
    agreement = None
    if model.frequency is not None:
        agreement = Agreement(concepts["stability"].to_numpy(float), model.frequency[usable])
    # Batch offsets hold for a table's plain values, which the problem's features are.
    has_transforms = problem.batch_offsets is None
    draft = Draft(
        weights=model.weights if has_transforms else without(model.weights, "columns"),
        inputs=np.searchsorted(np.flatnonzero(usable), model.inputs),
        strength=strength_in(model.masks)[usable],
        origins=np.asarray(concepts.get("label", [problem.origin] * len(concepts)), object),
        agreement=agreement,
        predictable=bool(result.uns["metrics"]["predictable"]),
    )
    _check_scores(draft, problem, result)
    return draft


def _stored_rows(result: Result, request: Request, rng: np.random.Generator) -> DrawnRows:
    split = result.split
    codes = request.labels.codes
    in_training, in_validation = labelled_rows(split, codes)
    metrics = result.uns["metrics"]
    if len(in_training) < metrics["n_train"] or len(in_validation) < metrics["n_validation"]:
        raise ValueError(
            f"Some {result.row_noun}s of the fit are gone, or have lost their label, so it cannot be "
            "refitted on the same split. Edit the object that was fitted, before taking a part of it."
        )
    most = request.config.max_rows or request.source.most_rows
    trained = bounded_sample(in_training, codes, most, rng)
    held = scattered(in_validation, int(metrics["n_validation"]))
    rows = np.union1d(trained, held)
    return DrawnRows(split, rows, np.searchsorted(rows, trained), np.searchsorted(rows, held))


def _with_stored_reading(problem: Problem, model: Model) -> Problem:
    """A model of counts stays one, though its cells may have been logged since."""
    stored = model.preprocessing
    fitted = problem.preprocessing
    if isinstance(stored, TablePreprocessing) or isinstance(fitted, TablePreprocessing):
        return problem
    return replace(problem, preprocessing=replace(stored, scaling=fitted.scaling, floors=fitted.floors))


def _with_stored_batches(problem: Problem, request: Request, model: Model) -> Problem:
    """Without a label, the shifts rest on clusters that would not come out the same again."""
    stored = model.batches
    if problem.batch_offsets is None or request.batches is None or stored is None or stored.names is None:
        return problem
    batches = pd.Index(request.batches.levels).get_indexer(stored.names)
    inputs = np.searchsorted(np.flatnonzero(request.source.usable), model.inputs)
    offsets = problem.batch_offsets.copy()
    offsets[np.ix_(batches[batches >= 0], inputs)] = stored.offsets[batches >= 0]
    features = problem.features
    centres = features.centres + offsets - problem.batch_offsets
    return replace(problem, features=replace(features, centres=centres), batch_offsets=offsets)


def _check_scores(draft: Draft, problem: Problem, result: Result) -> None:
    rows = problem.some_training(_COMPARED_ROWS)
    slots = draft.weights.get("columns", {}).get("values")
    fits = problem.table is None or slots is None or slots.shape[1] == problem.table.plain.shape[1]
    if fits:
        drift = np.abs(draft.scores_of(problem, rows) - result.scores[problem.rows[rows]]).mean(axis=0)
        fits = bool(drift.max() <= _MOST_DRIFT)
    if not fits:
        raise ValueError(
            "The values, strata or batches are not those that the model was fitted on, or an earlier release "
            "prepared them otherwise. Edit the object as it was fitted, or fit again."
        )

"""Train what an edit has changed, and describe the result. Importing this loads Keras."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._model.model import Model
from ..._network.backend import device
from ..._network.journal import Journal, joined_histories
from ..._network.weights import movable
from ..._store.read import Result
from ..._store.titles import with_titles
from .. import expression_recipe, table_recipe
from ..build import build_model
from ..classes import with_all_classes, with_trained_classes
from ..draft import Draft
from ..free.states import with_states
from ..problem import Problem
from ..report import Report, report
from ..request import Request
from ..stages import Trainer
from .lists import with_lists
from .plan import Wanted
from .stored import explained_parts, stored_draft, stored_problem

# Columns that tell how the fit found a concept, and what they hold for one that was edited since.
_OF_EDITED = {
    "origin": "edited",
    "capped": False,
    "stability": np.nan,
    "share": np.nan,
    "share_of": "",
    "gene_set": "",
    "overlap": 0,
    "shared_genes": "",
}


def refit(
    result: Result, request: Request, wanted: list[Wanted], rng: np.random.Generator
) -> tuple[Model, Report]:
    """Concepts that are not changed keep their weights, so that none takes on another meaning."""
    problem = stored_problem(result, request, rng)
    stored = result.model
    is_extra = np.array([bool(one.sources) and stored.extras[list(one.sources)].all() for one in wanted])
    is_known = np.array([bool(one.sources) and one.sources[0] < stored.params.n_supervised for one in wanted])
    draft, positions = with_lists(
        stored_draft(result, request, problem), problem, wanted, request.source.usable
    )
    if problem.has_label and draft.predictable:
        is_read = np.isin(np.arange(draft.k), positions[~is_extra])
        # The label would bend an annotated concept, whose annotations are not stored.
        is_learning = np.isin(np.arange(draft.k), positions[[one.is_changed for one in wanted] & ~is_known])
        trained = problem.of_parts(explained_parts(result, problem))
        draft = _trained(
            with_trained_classes(draft, trained, problem), trained, is_read, is_learning & is_read, rng
        )
        draft = with_all_classes(draft, trained, problem)

    draft = draft.only(positions)
    draft = replace(draft.with_members(draft.members), n_extra=int(is_extra.sum()))
    if not problem.has_label:
        draft = replace(draft, predictable=bool(draft.members.any()))
        problem = with_states(problem, draft, rng)
    params = replace(stored.params, n_supervised=int(is_known.sum()), preprocess=request.params.preprocess)
    request = replace(request, params=params)
    model, scores = build_model(request, problem, draft, device())
    model = replace(model, usable=stored.usable, qvals=_qvals(stored, wanted))
    return model, _carried_over(report(request, problem, draft, model, scores), result, wanted, model)


def _trained(
    draft: Draft, problem: Problem, is_read: np.ndarray, is_learning: np.ndarray, rng: np.random.Generator
) -> Draft:
    recipe = expression_recipe if problem.table is None else table_recipe
    stage = recipe.retraining(problem, draft)
    stage = replace(stage, name="edit", movable=movable(draft.weights, is_read, is_learning))
    with Journal() as journal:
        return Trainer(problem, rng, journal).run(draft, stage)


def _qvals(stored: Model, wanted: list[Wanted]) -> np.ndarray | None:
    """Those of the parts of the label that a concept's sources explained."""
    if stored.qvals is None:
        return None
    return np.column_stack(
        [np.fmin.reduce(stored.qvals[:, one.sources], 1, initial=np.nan) for one in wanted]
    )


def _carried_over(measured: Report, result: Result, wanted: list[Wanted], model: Model) -> Report:
    """What an edit cannot change stays as the fit wrote it."""
    earlier = result.uns["concepts"].reset_index(drop=True)
    concepts = measured.concepts.assign(name=np.array([one.name for one in wanted], object))
    for column, of_edited in _OF_EDITED.items():
        if column in earlier or column in concepts:
            kept = (earlier if column in earlier else concepts)[column].tolist()
            values = [
                of_edited if one.is_changed else kept[one.sources[0] if column in earlier else at]
                for at, one in enumerate(wanted)
            ]
            concepts[column] = pd.Series(
                values, dtype=object if isinstance(of_edited, str) else type(of_edited)
            )
    return replace(
        measured,
        concepts=with_titles(model, concepts),
        metrics=measured.metrics | {"unit": result.uns["metrics"]["unit"]},
        history=joined_histories(result.uns["history"], measured.history),
        warnings=result.uns["warnings"],
        study=result.uns.get("study"),
        evidence=result.uns.get("evidence"),
    )

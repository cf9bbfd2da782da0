"""Train what an edit has changed, and describe the result. Importing this loads Keras."""

from dataclasses import replace

import numpy as np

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
from ..names import set_columns, shared_with_sets
from ..panel.restriction import widened
from ..problem import Problem
from ..report import Report, report
from ..request import Request
from ..stages import Trainer
from .lists import with_lists
from .plan import Wanted
from .stored import explained_parts, stored_draft, stored_problem

# Linear scores of expression start an edit near their end, and settle in fewer steps than in a fit.
_FITTED_STEPS_FOR_ONE = 3
# Columns that tell how the fit found a concept, and what they hold for one that was edited since.
_OF_EDITED = {
    "origin": "edited",
    "stability": np.nan,
    "share": np.nan,
    "share_of": "",
}


def refit(
    result: Result, request: Request, wanted: list[Wanted], rng: np.random.Generator
) -> tuple[Model, Report]:
    """Concepts that are not changed keep their weights, so that none takes on another meaning."""
    problem = stored_problem(result, request, rng)
    stored = result.model
    draft = stored_draft(result, request, problem)
    draft, positions = with_lists(draft, problem, wanted, request.source.usable)
    is_extra = np.array([one.is_extra(stored.extras) for one in wanted])
    is_known = np.array([one.is_known(stored.params.n_supervised) for one in wanted])
    if problem.has_label and draft.predictable:
        has_new_list = np.array([one.is_changed and len(one.sources) <= 1 for one in wanted])
        # The label would bend an annotated concept, and pull a merged one towards one of its parts.
        learning = positions[has_new_list & ~is_known & ~is_extra]
        trained = problem.of_parts(explained_parts(result, problem))
        draft = with_trained_classes(draft, trained, problem)
        draft = _trained(draft, trained, positions[~is_extra], learning, rng)
        draft = with_all_classes(draft, trained, problem)

    draft = draft.only(positions)
    draft = replace(draft.with_members(draft.members), n_extra=int(is_extra.sum()))
    if not problem.has_label:
        draft = replace(draft, predictable=bool(draft.members.any()))
        problem = with_states(problem, draft, rng)
    request = replace(request, params=replace(stored.params, n_supervised=int(is_known.sum())))
    model, scores = build_model(request, problem, draft, device())
    model = replace(model, qvals=_qvals(stored, wanted))
    measured = report(request, problem, draft, model, scores)
    return widened(model, request), _carried_over(measured, result, wanted, model)


def _trained(
    draft: Draft, problem: Problem, read: np.ndarray, learning: np.ndarray, rng: np.random.Generator
) -> Draft:
    """The label predictor reads some concepts, and only the ``learning`` ones may change."""
    recipe = expression_recipe if problem.table is None else table_recipe
    is_read, is_learning = (np.isin(np.arange(draft.k), some) for some in (read, learning))
    stage = recipe.retraining(problem, draft)
    if problem.table is None and problem.config.steps is None:
        stage = replace(stage, learning_rates=stage.learning_rates[::_FITTED_STEPS_FOR_ONE])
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


def _of_earlier_lists(result: Result, wanted: list[Wanted]) -> dict[str, np.ndarray]:
    """The columns that hold as far as a list still has its earlier genes."""
    earlier = result.uns["concepts"]
    model = result.model
    columns = {}
    if "capped" in earlier:
        capped = model.members.T & earlier["capped"].to_numpy(bool)[:, None]
        columns["capped"] = np.array(
            [any(map(one.keeps_most_of, capped[list(one.sources)])) for one in wanted]
        )
    if "gene_set" in earlier:
        in_set = shared_with_sets(model, earlier)
        shared = np.column_stack([in_set[:, one.sources[:1]].any(axis=1) & one.members for one in wanted])
        set_names = [earlier["gene_set"].iloc[one.sources[0]] if one.sources else "" for one in wanted]
        columns |= set_columns(model, np.array(set_names, object), shared)
    return columns


def _carried_over(measured: Report, result: Result, wanted: list[Wanted], model: Model) -> Report:
    """What an edit cannot change stays as the fit wrote it."""
    earlier = result.uns["concepts"]
    concepts = measured.concepts.assign(name=np.array([one.name for one in wanted], object))
    is_changed = np.array([one.is_changed for one in wanted])
    sources = [one.sources[0] if one.sources else 0 for one in wanted]
    if "origin" not in earlier:  # format 1
        concepts.loc[: model.params.n_supervised - 1, "origin"] = "known"
    for column, of_edited in _OF_EDITED.items():
        if column in earlier:
            concepts[column] = earlier[column].to_numpy()[sources]
        if column in concepts:
            concepts.loc[is_changed, column] = of_edited
    concepts = concepts.assign(**_of_earlier_lists(result, wanted))
    return replace(
        measured,
        concepts=with_titles(model, concepts),
        metrics=measured.metrics | {"unit": result.uns["metrics"]["unit"]},
        history=joined_histories(result.uns["history"], measured.history),
        warnings=result.uns["warnings"],
        study=result.uns.get("study"),
        evidence=result.uns.get("evidence"),
    )

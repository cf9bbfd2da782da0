"""Train what an edit has changed, and describe the result."""

from dataclasses import replace

import numpy as np

from ..._model.model import Model
from ..._network.backend import device
from ..._network.journal import Journal
from ..._network.weights import movable
from ..._store.read import Result
from .. import expression_recipe
from ..build import build_model
from ..classes import with_all_classes, with_trained_classes
from ..draft import Draft
from ..free.states import with_states
from ..panel.restriction import widened
from ..problem import Problem
from ..report import Report, report
from ..request import Request
from ..stages import Trainer
from ..tables import recipe as table_recipe
from .carried import carried_qvals, carried_report
from .lists import with_lists
from .plan import Wanted
from .stored import explained_parts, stored_draft, stored_problem

# Linear scores of expression start an edit near their end, and settle in fewer steps than in a fit.
_FITTED_STEPS_FOR_ONE = 3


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
    model = replace(model, qvals=carried_qvals(stored, wanted))
    measured = report(request, problem, draft, model, scores)
    return widened(model, request), carried_report(measured, result, wanted, model)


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

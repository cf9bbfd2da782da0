"""One fit, from its request to its model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._model.model import Model
from .._network.backend import device, warn_if_card_unused
from .._network.journal import Journal, Record
from . import expression_recipe, paper_recipe
from .build import build_model
from .classes import with_all_classes
from .consensus import Resample, join, resampled
from .draft import Draft
from .free import recipe as free_recipe
from .free.extras import beyond_label, with_extras
from .free.states import with_states
from .posing import draw, pose
from .predictable import is_predictable
from .problem import Problem
from .pruning import emptied
from .report import Report, report
from .request import Request
from .stages import Trainer, side_by_side, validation_losses
from .tables import recipe as table_recipe


class Fit(NamedTuple):
    model: Model
    report: Report
    split: np.ndarray  # one of SPLITS for every row
    trained: np.ndarray  # the rows that were trained on, after thinning


class _Recipe(NamedTuple):
    train: Callable[[Trainer], Draft]
    retrain: Callable[[Trainer, Draft], Draft]  # after the masks have been changed
    finish: Callable[[Trainer, Draft], Draft] | None = None


def fit(request: Request, rng: np.random.Generator, train: Callable[[Trainer], Draft] | None = None) -> Fit:
    """``train`` replaces the recipe."""
    drawn = draw(request, rng)
    problem, evidence_without = pose(request, drawn, rng)
    warn_if_card_unused()
    if problem.fixed_signs is not None:
        problem = replace(problem, n_concepts=problem.n_concepts or problem.n_asked)
    if not problem.has_label:
        problem = problem.with_known_levels()
    trained = problem.of_parts(problem.evidence.found)
    resamples = resampled(trained, request.params.n_runs, evidence_without, rng)
    del evidence_without  # it holds the counts, which training does not need
    with Journal() as journal:
        trainer = Trainer(trained, rng, journal)
        draft = _train(trainer, resamples) if train is None else train(trainer)
        has_covariates = bool(request.params.covariates)
        if problem.has_label and not is_predictable(draft, trained, rng, has_covariates=has_covariates):
            draft = emptied(draft, trained)
        draft = with_all_classes(_with_last_record(draft, trained), trained, problem)
        if request.extra_concepts != 0:
            draft = _with_extras(draft, request, Trainer(problem, rng, journal))
    if not problem.has_label:
        problem = with_states(problem, draft, rng)
    model, scores = build_model(request, problem, draft, device())
    return Fit(model, report(request, problem, draft, model, scores), drawn.split, drawn.rows[drawn.training])


def _recipe(problem: Problem) -> _Recipe:
    if not problem.has_label:
        return _Recipe(free_recipe.train, free_recipe.retrain, free_recipe.finish)
    if problem.config.recipe == "paper":
        return _Recipe(paper_recipe.train, paper_recipe.retrain)
    if problem.table is not None:
        return _Recipe(table_recipe.train, table_recipe.retrain)
    return _Recipe(expression_recipe.train, expression_recipe.retrain, expression_recipe.add_relu)


def _train(trainer: Trainer, resamples: list[Resample]) -> Draft:
    recipe = _recipe(trainer.problem)
    if resamples:
        rows = [resample.rows for resample in resamples]
        runs = side_by_side(partial(_train_on_rows, trainer), rows, trainer.rng.spawn(len(rows)))
        draft = recipe.retrain(trainer, join(runs, resamples, trainer.problem))
    else:
        draft = recipe.train(trainer)
    return draft if recipe.finish is None else recipe.finish(trainer, draft)


def _train_on_rows(trainer: Trainer, rows: np.ndarray, rng: np.random.Generator) -> Draft:
    problem = replace(trainer.problem, training=rows)
    return _recipe(problem).train(Trainer(problem, rng, trainer.journal))


def _with_extras(draft: Draft, request: Request, trainer: Trainer) -> Draft:
    free = beyond_label(trainer.problem, draft, request.extra_concepts).with_known_levels()
    resamples = resampled(free, request.params.n_runs, lambda _: free.evidence, trainer.rng)
    extras = _train(replace(trainer, problem=free), resamples)
    has_any = extras.predictable or request.extra_concepts is not None
    return with_extras(draft, extras, trainer.problem) if has_any else draft


def _with_last_record(draft: Draft, problem: Problem) -> Draft:
    """Dropping concepts or lists changes the network after its last step, and the history must say so."""
    loss = float(validation_losses(draft, problem).mean())
    if draft.records and np.isclose(loss, draft.records[-1].validation_loss):
        return draft
    return replace(draft, records=[*draft.records, Record("pruned", 0, {}, loss)])

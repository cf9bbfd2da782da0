"""One fit, from its request to its model. Importing this loads Keras."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._core.parallel import on_workers
from .._model.model import Model
from .._network import inference
from .._network.backend import device, warn_if_card_unused
from .._network.journal import Journal
from . import expression_recipe, paper_recipe, table_recipe
from .build import build_model
from .consensus import join, resampled_rows
from .discover.evidence import REPRODUCED, groups_differ, reproduction, validation_z
from .draft import Draft
from .problem import Problem, draw, pose
from .pruning import emptied
from .report import Report, report
from .request import Request
from .stages import Trainer

# The z-score from which the label counts as predictable. Noise passes one such test in 4,000.
_PREDICTABLE = 3.5


class Fit(NamedTuple):
    model: Model
    report: Report
    split: np.ndarray  # one of SPLITS for every row
    trained: np.ndarray  # the rows that were trained on, after thinning


class _Recipe(NamedTuple):
    train: Callable[[Trainer, int], Draft]  # given the number of the label's directions that reproduce
    retrain: Callable[[Trainer, Draft], Draft]  # after the masks have been changed
    finish: Callable[[Trainer, Draft], Draft] | None = None


def fit(request: Request, rng: np.random.Generator) -> Fit:
    drawn = draw(request, rng)
    problem = pose(request, drawn)
    warn_if_card_unused()
    with Journal() as journal:
        z = reproduction(*problem.sample, rng)
        n_directions = int((z > REPRODUCED).sum())
        draft = _train(Trainer(problem, rng, journal), n_directions, request.params.n_runs)
    if not _is_predictable(draft, problem, z, rng):
        draft = emptied(draft, problem)
    model, scores = build_model(request, problem, draft, device())
    return Fit(model, report(request, problem, draft, model, scores), drawn.split, drawn.rows[drawn.training])


def _recipe(problem: Problem) -> _Recipe:
    if problem.config.recipe == "paper":
        return _Recipe(paper_recipe.train, paper_recipe.retrain)
    if problem.table is not None:
        return _Recipe(table_recipe.train, table_recipe.retrain)
    return _Recipe(expression_recipe.train, expression_recipe.retrain, expression_recipe.finish)


def _train(trainer: Trainer, n_directions: int, n_runs: int) -> Draft:
    recipe = _recipe(trainer.problem)
    if n_runs == 1:
        draft = recipe.train(trainer, n_directions)
    else:
        rows = resampled_rows(trainer.problem, n_runs, trainer.rng)
        runs = on_workers(partial(_train_on_rows, trainer, n_directions), rows, trainer.rng.spawn(n_runs))
        draft = recipe.retrain(trainer, join(runs, trainer.problem))
    return draft if recipe.finish is None else recipe.finish(trainer, draft)


def _train_on_rows(trainer: Trainer, n_directions: int, rows: np.ndarray, rng: np.random.Generator) -> Draft:
    problem = replace(trainer.problem, training=rows)
    return _recipe(problem).train(Trainer(problem, rng, trainer.journal), n_directions)


def _is_predictable(draft: Draft, problem: Problem, z: np.ndarray, rng: np.random.Generator) -> bool:
    """Either the classes differ reproducibly, with ``z`` for each direction, or the network validates."""
    if problem.design.label_is_by_group:
        # This test fits nothing, so it may use the validation groups too.
        classes_differ = groups_differ(problem.features, problem.design, rng)
    else:
        classes_differ = z.max() > _PREDICTABLE
    if classes_differ:
        return True
    held = problem.design.take(problem.validation)
    outputs = inference.outputs(draft.weights, draft.scores_of(problem, problem.validation), held.strata)
    predictions = outputs if held.is_regression else softmax(outputs, axis=1)
    return validation_z(predictions, held) > _PREDICTABLE

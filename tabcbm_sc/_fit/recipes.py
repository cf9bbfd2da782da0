"""Choose the recipe, run it, and test whether it found anything."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from .._core.parallel import on_workers
from .._network.backend import device, warn_if_card_unused
from .._network.inference import Predictor
from .._network.journal import Journal
from .._network.weights import mapped, with_arrays
from . import expression_recipe, paper_recipe, table_recipe
from .consensus import Agreement, join, resampled_rows
from .discover.evidence import REPRODUCED, groups_differ, reproduction, validation_z
from .problem import Draft, Problem

# The z-score from which the label counts as predictable.
_PREDICTABLE = 3.5


@dataclass(frozen=True)
class Fit:
    draft: Draft
    predictable: bool
    agreement: Agreement | None
    device: str


def fit(problem: Problem, n_runs: int, rng: np.random.Generator) -> Fit:
    warn_if_card_unused()
    recipe = _recipe(problem)
    with Journal() as journal:
        z = reproduction(*problem.sample, rng)
        n_directions, agreement = int((z > REPRODUCED).sum()), None
        if n_runs == 1:
            draft = recipe.fit(problem, n_directions, rng, journal)
        else:
            run = partial(_run_on_rows, problem, n_directions, journal)
            runs = on_workers(run, resampled_rows(problem, n_runs, rng), rng.spawn(n_runs))
            draft, agreement = join(runs, problem)
            draft = recipe.polish(draft, problem, rng, journal)
        draft = recipe.finish(draft, problem, rng, journal)
    if problem.design.label_is_by_group:
        # This test fits nothing, so it may use the validation groups too.
        predictable = groups_differ(problem.features, problem.design, rng)
    else:
        predictable = z.max(initial=0) > _PREDICTABLE
    if not (predictable := predictable or _validates(draft, problem)):
        draft = _emptied(draft, problem)
    return Fit(draft, predictable, agreement, device())


def _recipe(problem: Problem) -> Any:
    if problem.config.recipe == "paper":
        return paper_recipe
    return expression_recipe if problem.table is None else table_recipe


def _run_on_rows(
    problem: Problem, n_directions: int, journal: Journal, rows: np.ndarray, rng: np.random.Generator
) -> Draft:
    return _recipe(problem).fit(replace(problem, training=rows), n_directions, rng, journal)


def _validates(draft: Draft, problem: Problem) -> bool:
    design = problem.design.take(problem.validation)
    outputs = Predictor(draft.weights).outputs(draft.scores_of(problem, problem.validation), design.strata)
    return (
        validation_z(outputs if design.values is not None else softmax(outputs, axis=1), design)
        > _PREDICTABLE
    )


def _emptied(draft: Draft, problem: Problem) -> Draft:
    """Close the masks of all but annotated concepts, and predict from the classes' sizes alone."""
    design, members = problem.design.take(problem.training), draft.members
    members[:, 0 if design.known is None else design.known.shape[1] :] = False
    draft = draft.hardened(members)
    silent = {"head", "shortcut", "strata"}
    weights = mapped(lambda part, _, array: array * 0 if part in silent else array, draft.weights)
    sums = np.zeros((design.n_strata, design.targets.shape[1]))
    np.add.at(sums, design.stratum_codes, design.targets)
    expected = (sums + design.targets.mean(axis=0)) / (
        np.bincount(design.stratum_codes, minlength=len(sums))[:, None] + 1
    )
    bias = (expected if design.values is not None else np.log(expected)).astype(np.float32)
    if design.strata is None:
        weights = with_arrays(weights, "head", **{f"bias_{len(weights['head']) // 2 - 1}": bias[0]})
    else:
        weights = with_arrays(weights, "strata", bias=bias)
    return replace(draft, weights=weights)

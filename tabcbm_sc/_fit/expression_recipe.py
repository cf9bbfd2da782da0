"""The default recipe for expression: a warm start, linear scores, then a trial of ReLU coordinates."""

from dataclasses import replace

import numpy as np

from .._network.journal import Journal
from .._network.loop import Stage
from .discover.close import close_class_programs
from .discover.contrasts import class_contrasts
from .discover.programs import SIGNIFICANT, Programs, count_solid, factorise, split_sides, used_alike
from .off_levels import relevelled
from .problem import Draft, Problem
from .pruning import without_duplicates
from .stages import (
    LINEAR_HEAD,
    batch_size,
    clearly_lower,
    objective,
    run,
    schedule,
    soft_and_hard,
    strengths,
    validation_errors,
)
from .start import complete, hardened, warm_start, with_relu_coordinates

_MOST_GENES, _LEAST_GENES = 80, 3
_PER_GENE = 5e-6  # the specificity loss of one open gate


def find_programs(problem: Problem, n_directions: int, rng: np.random.Generator) -> Programs:
    features, design = problem.sample
    by_strata = design.strata is not None
    contrasts = class_contrasts(features, design, from_median=not by_strata)
    if not len(contrasts.z):
        return complete(Programs.of(np.zeros((len(features.squares), 1)), one_sided=False), problem, rng)
    # Classes that are identities differ in one direction fewer than they have programs.
    wanted = max(n_directions, 1) + (not by_strata and n_directions > 1)
    if problem.n_concepts is not None:
        wanted = max(problem.n_concepts, wanted if problem.n_asked else 1)
    z = factorise(contrasts, wanted)
    if problem.n_concepts is None and (n_solid := count_solid(z)) < z.shape[1]:
        z = factorise(contrasts, n_solid)
    while problem.n_concepts is None and by_strata and z.shape[1] > 2 and used_alike(contrasts, z):
        z = factorise(contrasts, z.shape[1] - 1)
    # A program that rises lowers the share of every other gene.
    found = Programs.of(z, one_sided=z.shape[1] > 1 or by_strata)
    two_sided = min((z > SIGNIFICANT + 1).sum(), (z < -SIGNIFICANT - 1).sum()) >= _LEAST_GENES
    if z.shape[1] == 1 and two_sided and not by_strata and problem.n_concepts != 1 and not problem.n_asked:
        found = split_sides(z)
    elif problem.n_concepts is None and not by_strata and design.values is None:
        found += close_class_programs(found, features, design, contrasts)
    return complete(found, problem, rng)


def fit(problem: Problem, n_directions: int, rng: np.random.Generator, journal: Journal) -> Draft:
    programs = find_programs(problem, n_directions, rng)
    most = max(round(_MOST_GENES / problem.sparsity), _LEAST_GENES)
    draft = warm_start(
        programs, problem, rng, most=most, least=_LEAST_GENES, spread=_by_size(problem, 0.8, 1.3)
    )
    soft, hard = _stages(problem, draft)
    draft = run(draft, problem, soft, rng, journal)
    if len(hard.learning_rates):
        draft = relevelled(hardened(draft, _LEAST_GENES, most), problem)
    if problem.n_concepts is None:
        draft = without_duplicates(draft, problem)
    return run(draft, problem, hard, rng, journal)


def polish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Train again after the masks have been changed."""
    rates = schedule(problem.config.learning_rate, _steps(problem))
    stage = replace(_stages(problem, draft)[1], name="consensus", learning_rates=rates)
    return run(relevelled(draft, problem), problem, stage, rng, journal)


def finish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Add ReLU coordinates and free the label predictor's ReLU path, if validation or the user asks."""
    config = problem.config
    if config.embedding_size == 0:
        return draft
    stage = _stages(problem, draft)[1]
    wider = with_relu_coordinates(draft, config, rng, width=4, size=4, gain=0.05)
    stage = replace(
        stage,
        name="ReLU coordinates",
        strengths=strengths(problem, wider, specificity=0.0),
        learning_rates=schedule(config.learning_rate / 2, max(_steps(problem) // 10, 1)),
        rates={**stage.rates, "head": 1, "rho/kernel_0": 0.5, "phi/kernel_0": 0.5},
        decays={"rho": 1e-3, "phi": 1e-4},
    )
    wider = run(wider, problem, stage, rng, journal)
    errors = (validation_errors(one, problem) for one in (wider, draft))
    # They cost time and make a score harder to read, so a small gain does not pay for them.
    if config.embedding_size or clearly_lower(*errors, z=2, share=0.2):
        return wider
    return replace(draft, records=wider.records)


def _steps(problem: Problem) -> int:
    return problem.config.steps or 50 * int(np.clip(len(problem.training) // 650, 6, 16))


def _by_size(problem: Problem, small: float, large: float) -> float:
    """Sharp scores would learn a few hundred cells by heart, so such fits stay closer to linear."""
    return float(np.interp(len(problem.training), [300, 2500], [small, large]))


def _stages(problem: Problem, draft: Draft) -> tuple[Stage, Stage]:
    config, size = problem.config, batch_size(problem, 256)
    soft_rates, hard_rates = soft_and_hard(config, _steps(problem))
    head = 16 if problem.design.values is None else 1
    rates = {"gates": 1.5, "head": 0, "strata/offset": 0} | dict.fromkeys(LINEAR_HEAD, head)
    soft = Stage(
        name="soft masks",
        objective=objective(problem, size),
        strengths=strengths(problem, draft, specificity=_PER_GENE * len(draft.inputs) * draft.k),
        learning_rates=soft_rates,
        batch_size=size,
        rates=rates | {"gain": _by_size(problem, 0, 1)},
        anchors={"linear/kernel": _by_size(problem, 0.003, 0.01)},
        jitter=_by_size(problem, 0.1, 0.4),
        check_every=50,
        dropout=_by_size(problem, 0.5, 0.4),
    )
    return soft, replace(
        soft, name="hard masks", learning_rates=hard_rates, jitter=0.1, rates=rates | {"gain": 0}
    )

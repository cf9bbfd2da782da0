"""The default recipe for expression: a warm start, linear scores, then a trial of ReLU coordinates."""

import json
import os
from dataclasses import replace

import numpy as np

from .._discover.close import close_class_programs
from .._discover.contrasts import class_contrasts
from .._discover.programs import SIGNIFICANT, Programs, count_solid, factorise, split_sides
from .._stats.alignment import correlations
from .journal import Journal
from .objective import Objective
from .problem import Draft, Problem
from .stages import batch_size, clearly_better, run, schedule, strengths
from .start import complete, hardened, warm_start, with_relu_coordinates, with_stratum_offsets
from .training import Stage

T = lambda n, d: json.loads(os.environ.get("T", "{}")).get(n, d)
_MOST_GENES, _LEAST_GENES = 80, 3
_DUPLICATE = 0.95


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
    # A program that rises lowers the share of every other gene.
    found = Programs.of(z, one_sided=z.shape[1] > 1 or by_strata)
    two_sided = min((z > SIGNIFICANT + 1).sum(), (z < -SIGNIFICANT - 1).sum()) >= _LEAST_GENES
    if z.shape[1] == 1 and two_sided and not by_strata and problem.n_concepts != 1 and not problem.n_asked:
        found = split_sides(z)
    elif problem.n_concepts is None and not by_strata and design.values is None and T('close',1):
        found += close_class_programs(found, features, design, contrasts)
    return complete(found, problem, rng)


def fit(problem: Problem, n_directions: int, rng: np.random.Generator, journal: Journal) -> Draft:
    programs = find_programs(problem, n_directions, rng)
    most = max(round(T("most", _MOST_GENES) / problem.sparsity), _LEAST_GENES)
    draft = warm_start(programs, problem, rng, most=most, least=_LEAST_GENES, spread=T("spread", 1.5))
    soft, hard = _stages(problem, draft)
    draft = run(draft, problem, soft, rng, journal)
    if len(hard.learning_rates):
        draft = with_stratum_offsets(hardened(draft, _LEAST_GENES, most if T("cap", 1) else None), problem)
    if problem.n_concepts is None:
        draft = _without_duplicates(draft, problem)
    return run(draft, problem, hard, rng, journal)


def polish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Train again after the masks have been changed."""
    return run(draft, problem, replace(_stages(problem, draft)[1], name="consensus"), rng, journal)


def finish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Add ReLU coordinates, and keep them if validation rows or the user call for them."""
    config = problem.config
    if config.embedding_size == 0:
        return draft
    stage = _stages(problem, draft)[1]
    wider = with_relu_coordinates(draft, config, rng, width=4, size=4, gain=0.05)
    stage = replace(
        stage,
        name="ReLU coordinates",
        strengths=strengths(problem, wider, specificity=0.0),
        learning_rates=schedule(config.learning_rate / 2, max(_steps(problem) // 6, 1)),
        rates={**stage.rates, "rho/kernel_0": 0.5, "phi/kernel_0": 0.5},
        decays={"rho": 1e-3, "phi": 1e-4},
    )
    wider = run(wider, problem, stage, rng, journal)
    if config.embedding_size or clearly_better(wider, draft, problem):
        return wider
    return replace(draft, records=wider.records)


def _steps(problem: Problem) -> int:
    return problem.config.steps or int(np.clip(len(problem.training) // 500, 6, 16)) * T("unit", 50)


def _stages(problem: Problem, draft: Draft) -> tuple[Stage, Stage]:
    config, size = problem.config, batch_size(problem, 256)
    rates = schedule(config.learning_rate, _steps(problem))
    n_soft = round(len(rates) * (1 - config.hard_fraction))
    by_gene = T("spec", 2e-5) * draft.weights["gates"]["logits"].size
    head = T("head", 6) if problem.design.values is None else 1
    soft = Stage(
        name="soft masks",
        objective=Objective(top=max(size // (2 * problem.design.n_codes), 1)),
        strengths=strengths(problem, draft, specificity=by_gene),
        learning_rates=rates[:n_soft],
        batch_size=size,
        rates={
            "gates": T("gates", 1.5),
            "linear/kernel": T("kr", 1),
            "gain": T("gain", 1),
            "shortcut": head,
            "head": T("hr", 1),
            "strata/offset": 0,
            "strata/kernel": head,
            "strata/bias": head,
        },
        anchors={"linear/kernel": T("anchor", 0.02)},
        jitter=T("jitter", 0.5),
        dropout=T("dropout", 0.3),
    )
    return soft, replace(soft, name="hard masks", learning_rates=rates[n_soft:], jitter=T("j2", 0.1), rates={**soft.rates, "gain": 0, "shortcut": head * T("h2", 1)})


def _without_duplicates(draft: Draft, problem: Problem) -> Draft:
    """Drop each free concept whose score repeats an earlier one's."""
    scores = draft.scores_of(problem, problem.training[:: -(-len(problem.training) // 3000)])
    alike, kept = np.abs(correlations(scores, scores)) > _DUPLICATE - 0.02, list(range(problem.n_asked))
    for concept in range(problem.n_asked, draft.k):
        if not alike[concept, kept].any():
            kept.append(concept)
    return draft.only(np.array(kept))

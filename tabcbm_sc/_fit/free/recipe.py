"""Train free concepts: each learns to tell its program's usage from a short list of its own."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..._core.codes import centred_within
from ..._network.stage import Stage
from ..arrows import KEPT_SHARES
from ..discover.asked import asked_and_free
from ..discover.programs import LEAST_FEATURES, Programs
from ..draft import Draft
from ..expression_recipe import CHECK_EVERY, GATE_RATE, LOSS_OF_AN_OPEN_GATE, most_genes
from ..problem import Problem
from ..stages import Trainer, batch_size, cosine_decay, soft_and_hard
from ..start import gated_programs
from ..target_levels import at_levels
from .search import Found, search
from .usage import levelled, logits_of

# The start is near the end, and there is no label predictor to wait for.
_STEPS = 200
_BATCH_ROWS = 256
# Both keep a weight near its gene's loading, so that a score does not lean on a few genes.
_ANCHOR = 0.01
_DROPOUT = 0.2
# Beside a label, a program counts as new if the label's scores leave this share of its variance. They leave
# up to a third of a type's own program, and about half of a cell cycle that goes with one type.
_LEAST_NEW_SHARE = 0.4
_OFF = -3.0  # the logit of a concept without features


def train(trainer: Trainer) -> Draft:
    problem = trainer.problem
    found = _wanted(search(problem, trainer.rng), problem)
    most = most_genes(problem)
    draft = _started(found, problem, most)
    soft, hard = _stages(problem, draft)
    draft = trainer.run(draft, soft)
    if hard.n_steps:
        draft = _at_target_levels(draft.hardened(LEAST_FEATURES, most), problem)
    return trainer.run(draft, hard)


def retrain(trainer: Trainer, draft: Draft) -> Draft:
    problem = trainer.problem
    _, hard = _stages(problem, draft)
    rates = cosine_decay(problem.config.learning_rate, problem.config.steps or _STEPS)
    stage = replace(hard, name="consensus", learning_rates=rates)
    return trainer.run(_at_target_levels(draft, problem), stage)


def finish(trainer: Trainer, draft: Draft) -> Draft:
    """Test the lists as they now are. One that fails goes, or is emptied if the user fixed their number."""
    problem = trainer.problem
    members = draft.members
    tested = slice(problem.n_supervised, None)
    members[:, tested] &= _passing(draft.kernel[:, tested], (draft.strength * members)[:, tested], problem)
    members = problem.with_fixed_lists(members)
    kept = members.any(axis=0) | (np.arange(draft.k) < problem.n_asked)
    if problem.n_concepts is None:
        concepts = np.flatnonzero(kept) if kept.any() else np.arange(1)
        draft = draft.only(concepts)
        members = members[:, concepts]
    draft = draft.with_members(members)
    is_empty = ~members.any(axis=0)
    bias = np.where(is_empty, _OFF, draft.weights["linear"]["bias"])
    if "strata" in draft.weights:
        draft = draft.with_arrays("strata", offset=draft.weights["strata"]["offset"] * ~is_empty)
    return replace(draft.with_arrays("linear", bias=bias), predictable=not is_empty.all())


def _wanted(found: Found, problem: Problem) -> Found:
    """What the user asked for comes first, then the strongest programs, and then blanks."""
    if problem.explained_by is not None:
        found = _beyond(found, problem.explained_by, problem)
    features, design = problem.sample
    # With no label to hold it, a set that took in outsiders would drift to any strong program.
    asked, left = asked_and_free(
        found.programs,
        features,
        design.known,
        problem.priors,
        sets_may_grow=False,
        fixed_signs=problem.fixed_signs,
    )
    n_found = len(asked) + len(left)
    k = max(n_found, 1) if problem.n_concepts is None else problem.n_concepts
    programs = asked + found.programs.take(left) + Programs.blank(features.n_features, max(k - n_found, 0))
    usage = np.zeros((len(found.usage), len(programs)), np.float32)
    usage[:, : len(asked)] = levelled(asked.project(problem.features), problem.design.stratum_codes)
    usage[:, len(asked) : n_found] = found.usage[:, left]
    return Found(programs, usage).take(np.arange(k))


def _beyond(found: Found, logits: np.ndarray, problem: Problem) -> Found:
    """The programs that are not mostly a sum of these concepts' scores, and cohere beyond their logits."""
    strata = problem.design.stratum_codes
    used = centred_within(expit(logits_of(found.usage)), strata)
    concepts = centred_within(expit(logits), strata)
    left = used - concepts @ np.linalg.lstsq(concepts, used)[0]
    new = found.take(np.flatnonzero(left.var(axis=0) > _LEAST_NEW_SHARE * used.var(axis=0)))
    return new.take(np.flatnonzero(_passing(new.programs.z, new.programs.evidence, problem)))


def _passing(weights: np.ndarray, strength: np.ndarray, problem: Problem) -> np.ndarray:
    """Mark the lists that cohere inside the samples or across them, and net of any label's concepts."""
    passing = np.zeros(weights.shape[1], bool)
    judges = [problem.held_out, problem.held_across_samples] if problem.has_samples else [problem.held_out]
    for held in judges:
        if problem.explained_by is not None:
            of_label = problem.explained_by[problem.validation]
            held = held._replace(nuisance=np.hstack([held.nuisance, of_label]))
        passing |= held.coherent(weights, strength)
    return passing


def _started(found: Found, problem: Problem, most: int) -> Draft:
    draft = gated_programs(found.programs, problem, most=most, least=LEAST_FEATURES)
    return _at_target_levels(replace(draft, targets=logits_of(found.usage)), problem)


def _at_target_levels(draft: Draft, problem: Problem) -> Draft:
    assert draft.targets is not None
    return at_levels(draft, problem, draft.targets)


def _stages(problem: Problem, draft: Draft) -> tuple[Stage, Stage]:
    """With soft masks, and with hard ones."""
    config = problem.config
    batch_rows = batch_size(problem, _BATCH_ROWS)
    soft_rates, hard_rates = soft_and_hard(config, config.steps or _STEPS)
    # The supervision is a mean over the concepts, and the specificity one over all gates.
    specificity = config.specificity
    if specificity is None:
        specificity = LOSS_OF_AN_OPEN_GATE * len(draft.inputs)
    soft = Stage(
        name="soft masks",
        loss_weights={"supervision": 1.0, "specificity": specificity * problem.sparsity},
        learning_rates=soft_rates,
        batch_size=batch_rows,
        rate_factors={"gates": GATE_RATE},
        anchors={"linear/kernel": _ANCHOR / draft.k},
        kept_shares=KEPT_SHARES if problem.table is None else {},
        dropout=_DROPOUT,
        check_every=CHECK_EVERY,
    )
    return soft, replace(soft, name="hard masks", learning_rates=hard_rates)

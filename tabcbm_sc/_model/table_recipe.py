"""The default recipe for tables: ever more flexible networks, of which validation rows pick one."""

import json
import os
from dataclasses import replace

import numpy as np

from .._discover.tables import table_programs
from .journal import Journal
from .objective import Objective
from .problem import Draft, Problem
from .stages import batch_size, clearly_better, run, schedule, strengths, validation_losses
from .start import complete, hardened, warm_start, with_relu_coordinates
from .training import Stage
from .weights import HARD, take_inputs
from .weights import replace as with_arrays

T = lambda n, d: json.loads(os.environ.get("T", "{}")).get(n, d)
# Below this validation loss, in nats or unexplained variance, flexibility has nothing left to gain.
_NEARLY_PERFECT = 0.01
_SPARE_INPUTS = 32


def fit(problem: Problem, _: int, rng: np.random.Generator, journal: Journal) -> Draft:
    found = table_programs(*problem.sample, None if problem.n_asked else problem.n_concepts, rng)
    programs = complete(found, problem, rng)
    start = warm_start(programs, problem, rng, most=problem.config.n_candidates, least=1, spread=T("spread", 1.0))
    if T("only", 0):
        d = _reopened(hardened(start, 1), start, problem)
        d = _with_interactions(_with_transforms(d, problem, rng), problem, rng)
        return _train(d, problem, "interactions" if T("only", 0) == 1 else "combinations", T("s3", 1600), rng, journal)
    best = latest = _train(start, problem, "sums", T("s1", 600), rng, journal)
    if T("v", 0): print("sums", validation_losses(latest, problem).mean(), latest.members.sum(0))
    for name, widen in (("transforms", _with_transforms), ("interactions", _with_interactions), ("combinations", _with_interactions)):
        forced = name == "interactions" and bool(problem.config.embedding_size)
        if validation_losses(best, problem).mean() < _NEARLY_PERFECT and not forced:
            continue
        wider = widen(_reopened(latest if T("chain",0) else best, start, problem), problem, rng)
        if wider is None:
            continue
        latest = _train(replace(wider, records=latest.records), problem, name, T("s2", 800) if name == "transforms" else T("s3", 1600), rng, journal)
        if T("v", 0): print(name, validation_losses(latest, problem).mean(), latest.members.sum(0))
        if forced or clearly_better(latest, best, problem, z=T("z", 0.5)):
            best = latest
    return replace(best, records=latest.records)


def polish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Train again after the masks have been changed."""
    rates = schedule(problem.config.learning_rate / 2, problem.config.steps or 400)
    return run(draft, problem, _stage(problem, draft, "consensus", rates), rng, journal)


def finish(draft: Draft, *_: object) -> Draft:
    return draft


def _train(
    draft: Draft, problem: Problem, name: str, steps: int, rng: np.random.Generator, journal: Journal
) -> Draft:
    config = problem.config
    # Small tables would be learnt by heart, and large ones keep gaining.
    steps = config.steps or round(steps * np.clip(len(problem.training) / 10_000, 0.05, 100) ** 0.5)
    rates = schedule(T("lr", config.learning_rate), steps)
    n_soft = round(steps * (1 - config.hard_fraction))
    draft = run(draft, problem, _stage(problem, draft, f"{name}, soft masks", rates[:n_soft]), rng, journal)
    if n_soft < steps:
        draft = hardened(draft, 1)
    return run(draft, problem, _stage(problem, draft, f"{name}, hard masks", rates[n_soft:]), rng, journal)


def _stage(problem: Problem, draft: Draft, name: str, learning_rates: np.ndarray) -> Stage:
    n_rows = len(problem.training)
    size = batch_size(problem, int(np.clip(n_rows // 100, 256, 1024)))
    # Priors weigh as much as a few rows do.
    terms = strengths(problem, draft, specificity=T("spec", 5) / n_rows * draft.weights["gates"]["logits"].size)
    constants, anchors = {}, {}
    if problem.table is not None and "columns" in draft.weights:
        plain, n_knots = problem.table.plain[draft.inputs], problem.table.n_knots[draft.inputs, None]
        links = np.arange(1, plain.shape[1]) < n_knots
        constants = {"plain_values": plain, "links": links.astype(np.float32)}
        terms["roughness"] = T("rough", 5) / n_rows
        anchors["columns"] = (np.arange(plain.shape[1]) >= n_knots) * T("cat", 2) / n_rows
    head = 6 if problem.design.values is None else 1
    return Stage(
        name=name,
        objective=Objective(top=max(size // (2 * problem.design.n_codes), 1)),
        strengths=terms,
        learning_rates=learning_rates,
        batch_size=size,
        rates={
            "gates": T("gates", 5),
            "gain": T("gain", 2),
            "columns": T("cr", 2),
            "linear/kernel": T("kr", 1),
            "head": float(name.startswith(("combinations", "consensus"))),
            "shortcut": head,
            "strata/kernel": head,
            "strata/bias": head,
        },
        anchors=anchors,
        decays={"rho": T("rd", 3) / n_rows, "phi": T("rd", 3) / n_rows, "head": T("hd", 1) / n_rows},
        constants=constants,
        jitter=T("jitter", 0.1),
        dropout=T("dropout", 0.0),
        check_every=max(len(learning_rates) // 8, 25),
    )


def _reopened(draft: Draft, start: Draft, problem: Problem) -> Draft:
    """Let masks change again. Columns that a simpler network had no use for get another chance."""
    logits = start.weights["gates"]["logits"]
    spare = np.argsort(-start.strength[start.inputs].max(axis=1), kind="stable")[:_SPARE_INPUTS]
    kept = np.union1d(np.searchsorted(start.inputs, draft.inputs), spare)
    reopened = draft.widened(start.inputs[kept], problem)
    members = reopened.weights["gates"]["logits"] >= 0
    logits = np.where(members, T("on", 3), logits[kept].clip(T("off", -3), 1))
    weights = with_arrays(reopened.weights, "gates", logits=logits.astype(np.float32))
    weights = with_arrays(weights, "linear", kernel=np.where(members, weights["linear"]["kernel"], start.weights["linear"]["kernel"][kept] * T("k0", 0.1)))
    return replace(reopened, weights=weights)


def _with_transforms(draft: Draft, problem: Problem, _: np.random.Generator) -> Draft | None:
    if problem.table is None or problem.table.places is None:
        return None
    return replace(draft, weights=with_arrays(draft.weights, "columns", values=problem.table.plain[draft.inputs]))


def _with_interactions(draft: Draft, problem: Problem, rng: np.random.Generator) -> Draft | None:
    if problem.config.embedding_size == 0 or "rho" in draft.weights:
        return draft
    return with_relu_coordinates(draft, problem.config, rng, width=T("width", 16), size=T("size", 8), gain=T("g0", 0.1))

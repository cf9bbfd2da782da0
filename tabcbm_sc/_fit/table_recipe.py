"""The default recipe for tables: ever more flexible networks, of which validation rows pick one.

Until the last trial the label predictor is linear. Otherwise it would learn the concepts' work, and a
score could mean "on" in a middle band.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._network.journal import Journal
from .._network.loop import Stage
from .._network.weights import with_arrays
from .discover.tables import table_programs
from .problem import Draft, Problem
from .pruning import without_idle
from .stages import (
    LINEAR_HEAD,
    batch_size,
    clearly_lower,
    objective,
    run,
    schedule,
    soft_and_hard,
    strengths,
    validation_losses,
)
from .start import complete, hardened, warm_start, with_relu_coordinates

_SPARE_INPUTS = 32
# Penalties, in nats of the whole training set: they matter less as rows are added.
_PER_FEATURE, _ROUGHNESS, _CATEGORIES, _RELU_DECAY, _HEAD_DECAY = 3, 12, 2, 10, 2


@dataclass(frozen=True)
class _Trial:
    """The rates are factors on the learning rate."""

    name: str
    steps: int  # for 10,000 rows
    gain_rate: float = 0.0
    column_rate: float = 0.0
    relu: bool = False
    head_rate: float = 0.0
    afresh: bool = False


_SUMS = _Trial("sums", 800, gain_rate=3)
_TRIALS = (
    _Trial("transforms", 800, gain_rate=2, column_rate=2),
    # A network that has stood in for an interaction with sums does not find its way to the product.
    _Trial("interactions", 1400, column_rate=0.3, relu=True, afresh=True),
    _Trial("combinations", 1000, column_rate=0.3, relu=True, head_rate=1),
)


def fit(problem: Problem, _: int, rng: np.random.Generator, journal: Journal) -> Draft:
    config = problem.config
    found = table_programs(*problem.sample, None if problem.n_asked else problem.n_concepts, rng)
    start = warm_start(
        complete(found, problem, rng), problem, rng, most=config.n_candidates, least=1, spread=1
    )
    best = latest = _train(start, problem, _SUMS, rng, journal)
    for trial in _TRIALS:
        required = trial.relu and bool(config.embedding_size) and "rho" not in best.weights
        if _nearly_perfect(best, problem) and not required:
            continue
        base = hardened(start, 1) if trial.afresh else best
        draft = _extended(_reopened(base, start, problem), problem, trial, rng)
        if trial.afresh:
            draft = _with_discrete_transforms(draft, best, problem)
        latest = _train(replace(draft, records=latest.records), problem, trial, rng, journal)
        if required or clearly_lower(*(validation_losses(one, problem) for one in (latest, best)), z=0.5):
            best = latest
    best = replace(best, records=latest.records)
    return without_idle(best, problem) if problem.n_concepts is None else best


def polish(draft: Draft, problem: Problem, rng: np.random.Generator, journal: Journal) -> Draft:
    """Train again after the masks have been changed."""
    rates = schedule(problem.config.learning_rate / 2, problem.config.steps or 400)
    return run(draft, problem, _stage(problem, draft, _Trial("consensus", 0), rates), rng, journal)


def finish(draft: Draft, *_: object) -> Draft:
    return draft


def _nearly_perfect(draft: Draft, problem: Problem) -> bool:
    """Whether the loss, in nats or as unexplained variance, leaves flexibility nothing to gain."""
    scale = 0.5 if problem.design.values is not None else np.log(problem.design.n_codes)
    return bool(validation_losses(draft, problem).mean() < 0.025 * scale)


def _reopened(draft: Draft, start: Draft, problem: Problem) -> Draft:
    """Let masks change again. Columns that a simpler network had no use for get another chance."""
    spare = np.argsort(-start.strength[start.inputs].max(axis=1), kind="stable")[:_SPARE_INPUTS]
    draft = draft.widened(np.union1d(draft.inputs, start.inputs[spare]), problem)
    members = draft.members[draft.inputs]
    first = start.weights["gates"]["logits"][np.searchsorted(start.inputs, draft.inputs)]
    # Only in a narrow table are there rows enough to try every column in every concept.
    lowest = 0 if len(problem.sample[0].squares) <= _SPARE_INPUTS else -3
    logits = np.where(members, 3, first.clip(lowest, 1)).astype(np.float32)
    weights = with_arrays(draft.weights, "linear", kernel=draft.weights["linear"]["kernel"] * members)
    return replace(draft, weights=with_arrays(weights, "gates", logits=logits))


def _extended(draft: Draft, problem: Problem, trial: _Trial, rng: np.random.Generator) -> Draft:
    table, config = problem.table, problem.config
    if "columns" not in draft.weights and table is not None and table.places is not None:
        draft = replace(
            draft, weights=with_arrays(draft.weights, "columns", values=table.plain[draft.inputs])
        )
    if trial.relu and "rho" not in draft.weights and config.embedding_size != 0:
        width = 16 if len(problem.training) < 200_000 else 48
        draft = with_relu_coordinates(draft, config, rng, width=width, size=8, gain=0.1)
    return draft


def _with_discrete_transforms(draft: Draft, learnt: Draft, problem: Problem) -> Draft:
    """Carry over what is slow to learn again: the values of rare levels."""
    if problem.table is None or "columns" not in learnt.weights:
        return draft
    values = problem.table.plain.copy()
    discrete = problem.table.discrete[learnt.inputs]
    values[learnt.inputs[discrete]] = learnt.weights["columns"]["values"][discrete]
    return replace(draft, weights=with_arrays(draft.weights, "columns", values=values[draft.inputs]))


def _train(
    draft: Draft, problem: Problem, trial: _Trial, rng: np.random.Generator, journal: Journal
) -> Draft:
    config = problem.config
    # A small table would be learnt by heart, and a large one keeps gaining.
    growth = np.clip(len(problem.training) / 10_000, 0.05, 100 if trial.relu else 4) ** 0.5
    soft, hard = soft_and_hard(config, config.steps or round(trial.steps * growth))
    draft = run(draft, problem, _stage(problem, draft, trial, soft), rng, journal)
    draft = hardened(draft, 1) if len(hard) else draft
    return run(draft, problem, _stage(problem, draft, trial, hard), rng, journal)


def _stage(problem: Problem, draft: Draft, trial: _Trial, learning_rates: np.ndarray) -> Stage:
    n_rows = len(problem.training)
    size = batch_size(problem, int(np.clip(n_rows // 100, 256, 1024)))
    terms = strengths(problem, draft, specificity=_PER_FEATURE / n_rows * len(draft.inputs) * draft.k)
    constants, anchors = {}, {}
    if problem.table is not None and "columns" in draft.weights:
        plain = problem.table.plain[draft.inputs]
        is_knot = np.arange(plain.shape[1]) < problem.table.n_knots[draft.inputs, None]
        # A value that recurs exactly may have a meaning of its own.
        stiffness = np.where(problem.table.discrete[draft.inputs, None], 0.15, 1)
        constants = {"plain_values": plain, "links": (is_knot[:, 1:] * stiffness).astype(np.float32)}
        terms["roughness"] = _ROUGHNESS / n_rows
        anchors["columns"] = ~is_knot * _CATEGORIES / n_rows
    # ReLU coordinates start near zero, where the full decay would hold them.
    decay = (_RELU_DECAY if draft.is_hard else _RELU_DECAY / 3) / n_rows
    linear_head = 6 if problem.design.values is None else 1
    return Stage(
        name=f"{trial.name}, {'hard' if draft.is_hard else 'soft'} masks",
        objective=objective(problem, size),
        strengths=terms,
        learning_rates=learning_rates,
        batch_size=size,
        rates={"gates": 5, "gain": trial.gain_rate, "columns": trial.column_rate, "head": trial.head_rate}
        | dict.fromkeys(LINEAR_HEAD, linear_head),
        anchors=anchors,
        decays={"rho": decay, "phi": decay, "head": _HEAD_DECAY / n_rows},
        constants=constants,
        jitter=0.1,
        check_every=max(len(learning_rates) // 8, 25),
    )

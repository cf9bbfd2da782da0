"""Turn programs into a network that already predicts."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from .._config import Config
from .._core.codes import centred_within
from .._core.design import Design
from .._core.linear import LinearModel, discriminant, least_squares
from .._network.schema import HARD, n_layers
from .._network.weights import Weights, gate_logits, random_stack, with_arrays
from .discover.asked import asked_and_free
from .discover.programs import SIGNIFICANT, Programs, strength_of
from .discover.subclusters import subcluster_programs
from .draft import Draft
from .off_levels import stratum_offsets
from .problem import Problem

# A gate's first logit rises by this much for each multiple of the bar that its evidence reaches, and stays
# within this much of 0: open or shut at 95%, but still within reach of the gradient.
GATE_REACH = 3
# Fewer than one listed gene in a thousand starts below this logit, and each costs as much as any other.
_HOPELESS = -1
# A program that lacks significant features gets a bar a little below the last that it must have.
_BAR_MARGIN = 0.9
# A score's off and on levels start around these percentiles, which leave out stray cells.
_OFF_AND_ON_PERCENTILES = (2, 98)
# Ridges on the scores' covariance: for the discriminant, and for least squares in a regression.
_CLASS_RIDGE = 0.05
_VALUE_RIDGE = 0.002
# Scores are far from Gaussian, so the discriminant's log-odds would be too sure by about this factor.
_OVERCONFIDENCE = 2
HEAD_WIDTH = 32
_SCORE_DEVIATION = 0.17  # of the sigmoid of a logit that has just been started
_HEAD_GAIN = 0.05  # so that a new ReLU path hardly disturbs the trained linear one
_TINY = 1e-6


def complete(found: Programs, problem: Problem, rng: np.random.Generator) -> Programs:
    """Put the programs that the user asked for first, and trim or fill the rest to the number wanted."""
    features, design = problem.sample
    asked, left = asked_and_free(
        found, features, design.known, problem.priors, fixed_signs=problem.fixed_signs
    )
    programs = asked + found.take(left)
    k = len(programs) if problem.n_concepts is None else problem.n_concepts
    # Training chooses a table's columns afresh, so there every concept is the label's.
    origin = "" if problem.table is None else problem.origin
    if len(programs) < k:
        within_classes = subcluster_programs(features, design, k - len(programs), rng)
        programs += (
            Programs.of(within_classes, one_sided=problem.table is None).explaining(origin).as_surplus()
        )
    if len(programs) < k:  # more concepts than the data have directions
        random = rng.normal(0, 1, (features.n_features, k - len(programs)))
        programs += Programs.of(random, one_sided=False).explaining(origin).as_surplus()
    programs = programs.take(slice(k))
    # Every feature that varies has some evidence, so that a mask is never left without candidates.
    varies = (features.squares > _TINY * len(design.codes))[:, None]
    return replace(programs, z=programs.z * varies, evidence=(programs.evidence + _TINY) * varies)


def evidence_bar(z: float, sparsity: float) -> float:
    """The z-score that a feature needs. Sixteen times the sparsity doubles it."""
    return z * sparsity**0.25


def gated_programs(programs: Programs, problem: Problem, *, most: int, least: int) -> Draft:
    """Open the gates of each program's significant features, from ``least`` to ``most`` of them.

    Each concept's logit is the sum of those features by their z-scores.
    """
    candidates = _candidates(programs, problem, most)
    bar = _bar(programs.evidence * candidates, problem.sparsity, least, most)
    open_by_evidence = (GATE_REACH * (programs.evidence / bar - 1)).clip(-GATE_REACH, GATE_REACH)
    gates = np.where(programs.settled | problem.are_fixed(len(programs)), HARD, open_by_evidence)
    if problem.table is None:
        is_asked = np.arange(len(programs)) < problem.n_asked
        candidates &= (gates > _HOPELESS) | is_asked
    inputs = np.flatnonzero(candidates.any(axis=1))
    if not len(inputs):
        inputs = np.arange(1)  # a network needs an input, if only behind closed gates
    weights = with_arrays({}, "gates", logits=np.where(candidates, gates, -HARD)[inputs])
    kernel = (programs.z * candidates)[inputs]
    weights = with_arrays(weights, "linear", kernel=kernel, bias=np.zeros(len(programs)))
    return Draft(weights, inputs, strength_of(programs.evidence), programs.origins)


def warm_start(programs: Programs, problem: Problem, *, most: int, least: int, spread: float) -> Draft:
    """Gate the programs, give their logits the standard deviation ``spread``, and predict the label."""
    features, design = problem.sample
    draft = gated_programs(programs, problem, most=most, least=least)
    kernel = draft.weights["linear"]["kernel"]
    gated_kernel = np.zeros(programs.z.shape)
    gated_kernel[draft.inputs] = kernel * expit(gate_logits(draft.weights))
    logits = features.project(gated_kernel)
    scale = spread / (centred_within(logits, design.stratum_codes).std(axis=0) + 1e-9)
    logits *= scale

    weights = with_arrays(draft.weights, "linear", kernel=kernel * scale)
    weights = with_arrays(weights, "gain", log=np.zeros(len(programs)))
    if design.strata is None:
        bias = -np.percentile(logits, _OFF_AND_ON_PERCENTILES, axis=0).mean(axis=0)
        weights = with_arrays(weights, "linear", bias=bias)
        logits = logits + bias
    else:
        offsets = stratum_offsets(logits, design)
        weights = with_arrays(weights, "strata", offset=offsets)
        logits = logits + offsets[design.strata]
    weights = _with_linear_path(weights, expit(logits), design)
    return replace(draft, weights=with_scoring(weights, problem.config))


def with_scoring(weights: Weights, config: Config) -> Weights:
    if config.scoring != "cosine":
        return weights
    return with_arrays(weights, "cosine", threshold=np.array([config.cosine_threshold]))


def with_relu_coordinates(
    draft: Draft, config: Config, rng: np.random.Generator, *, width: int, size: int, gain: float
) -> Draft:
    """Add the ReLU coordinates of φ and ρ, whose product starts ``gain`` from zero.

    ``width`` and ``size`` are the hidden width and the number of coordinates, unless ``config`` has its own.
    """
    size = config.embedding_size or size
    n_inputs = len(draft.inputs)
    rho_sizes = (n_inputs, *(config.rho_hidden or (width,)), size)
    phi_sizes = (n_inputs, *(config.phi_hidden or (width,)), size)
    rho = random_stack(rho_sizes, rng, copies=draft.k, last_gain=gain)
    phi = random_stack(phi_sizes, rng)
    # A layer sees only what its gates let through.
    n_passing = expit(gate_logits(draft.weights)).sum(axis=0).clip(1)
    rho["kernel_0"] *= np.sqrt(n_inputs / n_passing)[:, None]
    phi["kernel_0"] *= np.sqrt(n_inputs / n_passing.mean())
    # With φ near a constant unit vector, ρ has a gradient from the first step.
    phi[f"bias_{n_layers(phi) - 1}"] += size**-0.5
    return replace(draft, weights={**draft.weights, "rho": rho, "phi": phi})


def with_relu_head(
    draft: Draft, problem: Problem, rng: np.random.Generator, width: int = HEAD_WIDTH
) -> Draft:
    """Add the label predictor's ReLU path, which starts near zero."""
    sizes = (draft.k, *(problem.config.head_hidden or (width,)), problem.design.n_outputs)
    head = random_stack(sizes, rng, last_gain=_HEAD_GAIN)
    # As if the scores were standardised.
    head["kernel_0"] /= _SCORE_DEVIATION
    head["bias_0"] -= head["kernel_0"].sum(axis=0) / 2
    return draft.with_arrays("head", **head)


def _candidates(programs: Programs, problem: Problem, most: int) -> np.ndarray:
    """Features × concepts: each program's best features that may be listed, and its gene set."""
    programs = replace(programs, evidence=programs.evidence * problem.allowed(programs.origins))
    listed = programs.top(most) & (programs.evidence > SIGNIFICANT)
    candidates = np.where(programs.settled, listed, programs.top(problem.config.n_candidates))
    if problem.priors is not None:
        from_sets = slice(problem.n_supervised, problem.n_asked)
        candidates[:, from_sets] |= problem.priors & (programs.evidence[:, from_sets] > 0)
    return problem.with_fixed_lists(candidates)


def _bar(evidence: np.ndarray, sparsity: float, least: int, most: int) -> np.ndarray:
    """For each program, the evidence at which a gate is half open."""
    ranked = np.sort(evidence, axis=0)[::-1]
    first_too_many = ranked[most] if most < len(ranked) else 0
    last_needed = ranked[min(least, len(ranked)) - 1]
    bar = np.maximum(evidence_bar(SIGNIFICANT, sparsity), first_too_many)
    return np.minimum(bar, _BAR_MARGIN * last_needed).clip(_TINY / 10)


def _with_linear_path(weights: Weights, scores: np.ndarray, design: Design) -> Weights:
    """Start the label predictor at a linear model of the scores, or with strata at one for each."""
    pooled = _linear_model(scores, design)
    if design.strata is None:
        return with_arrays(weights, "shortcut", kernel_0=pooled.kernel, bias_0=pooled.bias)
    models = []
    for stratum in range(design.n_strata):
        rows = np.flatnonzero(design.strata == stratum)
        models.append(_linear_model(scores[rows], design.take(rows)) if len(rows) > 1 else pooled)
    kernels = np.stack([model.kernel for model in models])
    biases = np.stack([model.bias for model in models])
    return with_arrays(weights, "strata", kernel=kernels, bias=biases)


def _linear_model(scores: np.ndarray, design: Design) -> LinearModel:
    if design.is_regression:
        return least_squares(scores, design.targets, _VALUE_RIDGE)
    kernel, bias = discriminant(scores, design.codes, design.n_codes, _CLASS_RIDGE)
    return LinearModel(kernel / _OVERCONFIDENCE, bias / _OVERCONFIDENCE)

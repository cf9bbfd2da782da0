"""Turn programs into a network that already predicts."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from .._config import Config
from .._core.codes import centred_within, means_by
from .._core.design import Design
from .._network.weights import HARD, Arrays, Weights, random_stack, with_arrays
from .discover.programs import SIGNIFICANT, Programs, strength_of, subcluster_programs
from .discover.seeds import seeded
from .off_levels import stratum_offsets
from .problem import Draft, Problem


def complete(found: Programs, problem: Problem, rng: np.random.Generator) -> Programs:
    """Put the programs that the user asked for first, and trim or fill the rest to the number wanted."""
    features, design = problem.sample
    asked, free = seeded(found, features, design.known, problem.priors)
    programs = asked + free
    k = len(programs) if problem.n_concepts is None else problem.n_concepts
    if len(programs) < k:
        extra = subcluster_programs(features, design, k - len(programs), rng)
        programs += Programs.of(extra, one_sided=problem.table is None)
    if len(programs) < k:  # more concepts than the data have directions
        programs += Programs.of(rng.normal(0, 1, (len(programs.z), k - len(programs))), one_sided=False)
    programs = programs.take(slice(k))
    varies = (features.squares > 1e-6 * len(design.codes))[:, None]
    return Programs(programs.z * varies, (programs.evidence + 1e-6) * varies)


def warm_start(
    programs: Programs, problem: Problem, rng: np.random.Generator, *, most: int, least: int, spread: float
) -> Draft:
    """Open the gates of each program's significant features, from ``least`` to ``most`` of them."""
    features, design = problem.sample
    candidates = programs.top(problem.config.n_candidates)
    if problem.priors is not None:
        first = problem.n_asked - problem.priors.shape[1]
        candidates[:, first : problem.n_asked] |= problem.priors & (
            programs.evidence[:, first : problem.n_asked] > 0
        )
    ranked = np.sort(programs.evidence, axis=0)[::-1]
    bar = np.maximum(SIGNIFICANT * problem.sparsity**0.25, ranked[most] if most < len(ranked) else 0)
    bar = np.minimum(bar, 0.9 * ranked[min(least, len(ranked)) - 1]).clip(1e-7)
    inputs = np.flatnonzero(candidates.any(axis=1))
    logits = np.where(candidates, (3 * (programs.evidence / bar - 1)).clip(-3, 3), -HARD)[inputs]

    kernel = np.zeros(programs.z.shape)
    kernel[inputs] = programs.z[inputs] * expit(logits)
    along = features.project(kernel)
    scale = spread / (centred_within(along, design.stratum_codes).std(axis=0) + 1e-9)
    along *= scale
    weights: Weights = {
        "gates": {"logits": logits},
        "linear": {"kernel": (programs.z * candidates)[inputs] * scale, "bias": np.zeros(len(programs))},
        "gain": {"log": np.zeros(len(programs))},
    }
    if design.strata is None:
        bias = -np.percentile(along, [2, 98], axis=0).mean(axis=0)
        weights, along = with_arrays(weights, "linear", bias=bias), along + bias
    else:
        offset = stratum_offsets(along, design)
        weights, along = with_arrays(weights, "strata", offset=offset), along + offset[design.strata]
    weights = with_label_predictor(weights, expit(along), design, problem.config, rng)
    if problem.config.scoring == "cosine":
        weights["cosine"] = {"threshold": np.array([problem.config.cosine_threshold])}
    weights = {
        part: {key: one.astype(np.float32) for key, one in arrays.items()} for part, arrays in weights.items()
    }
    return Draft(weights, inputs, strength_of(programs.evidence))


def with_label_predictor(
    weights: Weights, scores: np.ndarray, design: Design, config: Config, rng: np.random.Generator
) -> Weights:
    """Start the linear path at a discriminant analysis of the scores, and the ReLU path near zero."""
    n_outputs = design.n_codes if design.values is None else 1
    head = random_stack((scores.shape[1], *config.head_hidden, n_outputs), rng, last_gain=0.05)
    pooled = _discriminant(scores, design)
    if design.strata is None:
        return {**weights, "head": head, "shortcut": pooled}
    inside = [np.flatnonzero(design.strata == stratum) for stratum in range(design.n_strata)]
    fits = [_discriminant(scores[rows], design.take(rows)) if len(rows) > 1 else pooled for rows in inside]
    kernel, bias = (np.stack([fit[key] for fit in fits]) for key in ("kernel_0", "bias_0"))
    return with_arrays({**weights, "head": head}, "strata", kernel=kernel, bias=bias)


def _discriminant(scores: np.ndarray, design: Design) -> Arrays:
    centre, ridge = scores.mean(axis=0), np.eye(scores.shape[1])
    centred = scores - centre
    if design.values is not None:
        kernel = np.linalg.solve(
            centred.T @ centred + 0.002 * len(scores) * ridge, centred.T @ design.targets
        )
        return {"kernel_0": kernel, "bias_0": design.values.mean() - centre @ kernel}
    means, sizes = means_by(centred, design.codes, design.n_codes)
    residuals = centred - means[design.codes]
    kernel = 0.5 * np.linalg.solve(residuals.T @ residuals / len(scores) + 0.05 * ridge, means.T)
    bias = 0.5 * np.log((sizes + 0.01) / len(scores)) - (means.T * kernel).sum(axis=0) / 2
    return {"kernel_0": kernel, "bias_0": bias - centre @ kernel}


def with_relu_coordinates(
    draft: Draft, config: Config, rng: np.random.Generator, *, width: int, size: int, gain: float
) -> Draft:
    """Add the ReLU coordinates of φ and ρ, whose product starts ``gain`` from zero."""
    size = size if config.embedding_size is None else config.embedding_size
    n_inputs, k = draft.weights["gates"]["logits"].shape
    rho = random_stack((n_inputs, *(config.rho_hidden or (width,)), size), rng, copies=k, last_gain=gain)
    phi = random_stack((n_inputs, *(config.phi_hidden or (width,)), size), rng)
    # A layer sees only what its gates let through.
    passing = expit(draft.weights["gates"]["logits"]).sum(axis=0).clip(1)
    rho["kernel_0"] *= np.sqrt(n_inputs / passing)[:, None]
    phi["kernel_0"] *= np.sqrt(n_inputs / passing.mean())
    phi[f"bias_{len(phi) // 2 - 1}"] += size**-0.5
    return replace(draft, weights={**draft.weights, "rho": rho, "phi": phi})


def hardened(draft: Draft, least: int, most: int | None = None) -> Draft:
    """Round the masks, keeping from ``least`` to ``most`` of each concept's candidates."""
    logits = draft.weights["gates"]["logits"]
    rank = np.argsort(np.argsort(-logits, axis=0, kind="stable"), axis=0)
    members = np.zeros(draft.strength.shape, bool)
    members[draft.inputs] = ((logits >= 0) | (rank < least)) & (rank < (most or len(rank))) & (logits > -HARD)
    return draft.hardened(members)

"""Sample bottlenecks, keep the accurate ones, choose diverse ones, and describe them as they are stored."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .._core.log import announce, warn
from .._data.splits import bounded_sample
from .._store.proposals import Proposed, column_names
from .bottleneck import with_intercept
from .diversity import select, without_copies
from .hardening import Hardened, harden
from .inputs import Inputs
from .request import ProposalRequest
from .sampler import Sample, explore

_MOST_SAMPLED_ROWS = _MOST_COMPARED_ROWS = 2048
# Chains × rows × patterns: what one gradient costs.
_WORK = 2**21
_FEWEST_CHAINS, _MOST_CHAINS = 16, 128
_TOLERANCE = 0.01
# Beside a rare class, the tolerance alone would admit a model that ignores it.
_MOST_GAIN_LOST = 0.2
_SIGNIFICANCE, _FEWEST_TESTED = 0.01, 30
_LISTED = 64
NOTE = (
    "The chains explore separate modes and need not mix between them. ESS is that of the log posterior "
    "within one chain, and how many chains found a proposal is not its posterior probability."
)


@dataclass(frozen=True)
class Pool:
    """The bottlenecks that are accurate enough, from the best down."""

    weights: np.ndarray  # models × free concepts × (features + 1); 0 for a concept that is not needed
    accuracy: np.ndarray
    diagnostics: dict[str, Any]


def sample_chains(inputs: Inputs, rng: np.random.Generator) -> Sample:
    request, codes = inputs.request, inputs.request.labels.codes[inputs.rows]
    task = inputs.task(bounded_sample(inputs.training, codes, _MOST_SAMPLED_ROWS, rng))
    # Large classes were thinned most. Weights undo that, or the boundaries would shift towards them.
    thinned = np.bincount(codes[inputs.training])[task.codes] / np.bincount(task.codes)[task.codes]
    task = replace(task, row_weights=thinned / thinned.min())
    n_chains = int(np.clip(_WORK // (len(task.x) * 2**task.n_concepts), _FEWEST_CHAINS, _MOST_CHAINS))
    return explore(task, max(n_chains, 2 * request.n_proposals), inputs.panel_size, rng)


def accurate_pool(inputs: Inputs, sample: Sample) -> Pool:
    held = inputs.task(inputs.held)
    judged = harden(sample.models, inputs.task(inputs.training), held)
    baseline = float(np.bincount(held.codes).max() / len(held.codes))
    threshold = _threshold(inputs.request, judged, baseline, len(held.codes))
    ranked = np.lexsort((judged.needed.sum(axis=1), -judged.training_accuracy, -judged.accuracy))
    passed = ranked[((judged.accuracy >= threshold) & judged.needed.any(axis=1))[ranked]]
    diagnostics = {
        "n_chains": len(sample.chains),
        "acceptance": float(sample.chains["acceptance"].mean()),
        "divergences": int(sample.chains["divergences"].sum()),
        "ess": float(sample.chains["ess"].median()),
        "chains": sample.chains,
        "note": NOTE,
        "n_held_out": len(held.codes),
        "baseline_accuracy": baseline,
        "best_accuracy": float(judged.accuracy.max()),
        "p_value": judged.p_value,
        "min_accuracy": threshold,
        "n_passed": len(passed),
    }
    weights = sample.models.weights * judged.needed[:, held.given.shape[1] :, None]
    return Pool(weights[passed], judged.accuracy[passed], diagnostics)


def _threshold(request: ProposalRequest, judged: Hardened, baseline: float, n_held: int) -> float:
    """The accuracy to reach. At least one bottleneck does, or this raises an error."""
    useful, asked = judged.accuracy[judged.needed.any(axis=1)], request.min_accuracy
    best = float((useful if len(useful) else judged.accuracy).max())
    reached = f"the best reached {best:.1%} on {n_held} held-out cells (the largest class is {baseline:.1%})"
    if asked is not None and best < asked:
        raise ValueError(
            f"No proposal passes `min_accuracy={asked:g}`: {reached}. "
            "Lower it, leave it out, or raise `n_concepts`."
        )
    if not len(useful) or (judged.p_value > _SIGNIFICANCE and asked is None and n_held >= _FEWEST_TESTED):
        raise ValueError(
            f"No proposal passes, since none is clearly better than chance: {reached}. "
            "Try other features, another label or a larger `n_concepts`."
        )
    if judged.p_value > _SIGNIFICANCE:
        warn(f"The proposals cannot be told from chance, and may all be noise: {reached}.")
    if asked is not None:
        return asked
    tolerance = _TOLERANCE + float(np.sqrt(best * (1 - best) / n_held))
    return best - min(tolerance, _MOST_GAIN_LOST * max(best - baseline, 0))


def choose(inputs: Inputs, pool: Pool, request: ProposalRequest) -> Pool:
    """Keep diverse sets, or single concepts. Given concepts are in every proposal, so they do not count."""
    weights, accuracy = pool.weights, pool.accuracy
    if request.unit == "concept":
        needed = weights.any(axis=2)
        if not needed.any():
            raise ValueError(
                f"`given` alone reaches {accuracy.max():.1%}, and no further concept improves on that, so "
                "there is none to propose."
            )
        weights, accuracy = weights[needed][:, None], accuracy[np.nonzero(needed)[0]]
    # Not every n-th row, which could miss whole classes of an interleaved table.
    x = with_intercept(inputs.x[np.random.default_rng(0).permutation(len(inputs.x))[:_MOST_COMPARED_ROWS]])
    sets = expit(weights @ x.T) * weights.any(axis=2, keepdims=True)
    distinct = without_copies(sets, weights[..., :-1])
    chosen = distinct[select(sets[distinct], request.n_proposals, request.selection, request.distance)]
    return Pool(weights[chosen], accuracy[chosen], pool.diagnostics | {"n_distinct": len(distinct)})


def describe(inputs: Inputs, chosen: Pool) -> Proposed:
    """Score every cell, with a column for each given and each needed concept of each proposal."""
    request, n_given = inputs.request, len(inputs.given_weights)
    if len(chosen.weights) < request.n_proposals:
        announce(
            f"Found {len(chosen.weights)} distinct proposal(s) with an accuracy of at least "
            f"{chosen.diagnostics['min_accuracy']:.1%}. A lower `min_accuracy` may admit more."
        )
    given = np.broadcast_to(inputs.given_weights, (len(chosen.weights), *inputs.given_weights.shape))
    every = np.concatenate([given, _oriented(inputs, chosen.weights)], axis=1)
    kept = every.any(axis=2) | (np.arange(every.shape[1]) < n_given)
    proposals, concepts, weights = np.nonzero(kept)[0], (kept.cumsum(axis=1) - 1)[kept], every[kept]
    is_given = concepts < n_given
    table = pd.DataFrame(
        {
            "proposal": proposals,
            "concept": concepts,
            "accuracy": chosen.accuracy[proposals],
            "name": column_names(proposals, concepts, list(request.given)),
            "given": is_given,
        }
    )
    scores = np.empty((len(request.given), len(table)), np.float32)
    for rows, x in inputs.chunks():
        part = expit(with_intercept(x) @ weights.T)
        part[:, is_given] = inputs.given(rows, x)[:, concepts[is_given]]
        scores[rows] = part

    by_feature = np.zeros((len(request.symbols), len(table)), np.float32)
    if request.representation is None:
        by_feature[inputs.columns] = weights[:, :-1].T
    else:
        by_feature[request.features.usable] = inputs.associations(scores[inputs.rows[inputs.training]])
    features = _leading_features(by_feature, request.symbols)
    return Proposed(scores, by_feature, table, features, request.params, chosen.diagnostics)


def _oriented(inputs: Inputs, weights: np.ndarray) -> np.ndarray:
    """A concept is on where its leading genes are up; in a table, on its rarer side."""
    if inputs.source.kind == "table":
        negate = (weights @ with_intercept(inputs.x).T > 0).mean(axis=2) > 0.5
    else:
        negate = (weights[..., :-1] ** 3).sum(axis=2) < 0
    return np.where(negate[..., None], -weights, weights)


def _leading_features(weights: np.ndarray, symbols: np.ndarray) -> pd.DataFrame:
    """Kept beside ``varm``, so that the lists survive the removal of genes."""
    leading = (-np.abs(weights.T)).argsort(axis=1, kind="stable")[:, :_LISTED]
    columns, features = np.repeat(np.arange(len(leading)), leading.shape[1]), leading.ravel()
    table = pd.DataFrame(
        {"column": columns, "feature": symbols[features], "weight": weights[features, columns]}
    )
    return table[table["weight"] != 0].reset_index(drop=True)

"""Sample bottlenecks, keep the accurate ones, and choose diverse ones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from .._data.splits import bounded_sample
from .bottleneck import with_ones_last
from .diversity import select, without_copies
from .hardening import Hardened, harden
from .inputs import Inputs
from .request import ProposalRequest
from .sampler import Sample, explore

# More rows sharpen the posterior and the distances between sets, at a cost that grows with them.
_MOST_SAMPLED_ROWS = 2048
_MOST_COMPARED_ROWS = 2048
# Chains × rows × patterns: what one gradient may cost. Cheap tasks get more chains, and so more modes.
_WORK = 2**21
_FEWEST_CHAINS = 16
_MOST_CHAINS = 128
# Some chains fail the filter or repeat another.
_CHAINS_A_PROPOSAL = 2
# The accuracy that a proposal may give up, beyond one standard error, for being different.
_TOLERANCE = 0.01
# Beside a rare class, the tolerance alone would admit a bottleneck that ignores it.
_MOST_GAIN_LOST = 0.2
# The share of labels that are pure noise and still get proposals.
_SIGNIFICANCE = 0.01
_NOTE = (
    "The chains explore separate modes and need not mix between them. ESS is that of the log posterior "
    "within one chain, and how many chains found a proposal is not its posterior probability."
)


@dataclass(frozen=True)
class Pool:
    """Bottlenecks that are accurate enough, the best one first."""

    weights: np.ndarray  # bottlenecks × free concepts × (features + 1); 0 for a concept that is not needed
    accuracy: np.ndarray
    min_accuracy: float
    diagnostics: dict[str, object]  # as they are stored

    @property
    def needed(self) -> np.ndarray:
        """Bottlenecks × free concepts."""
        return np.asarray(self.weights.any(axis=2))


def sample_chains(inputs: Inputs, rng: np.random.Generator) -> Sample:
    codes = inputs.request.labels.codes[inputs.drawn.rows]
    training = inputs.drawn.training
    task = inputs.task(bounded_sample(training, codes, _MOST_SAMPLED_ROWS, rng))
    # Large classes were thinned most. Weights undo that, or the boundaries would shift towards them.
    sizes_before = np.bincount(codes[training])[task.codes]
    sizes_after = np.bincount(task.codes)[task.codes]
    thinning = sizes_before / sizes_after
    task = replace(task, row_weights=thinning / thinning.min())

    affordable = _WORK // (len(task.x) * 2**task.n_concepts)
    n_chains = int(np.clip(affordable, _FEWEST_CHAINS, _MOST_CHAINS))
    n_chains = max(n_chains, _CHAINS_A_PROPOSAL * inputs.request.n_proposals)
    return explore(task, n_chains, inputs.panel_size, rng)


def accurate_pool(inputs: Inputs, sample: Sample) -> Pool:
    held = inputs.task(inputs.drawn.validation)
    judged = harden(sample.bottlenecks, inputs.task(inputs.drawn.training), held)
    n_held = len(held.codes)
    baseline = float(np.bincount(held.codes).max() / n_held)
    threshold = _threshold(inputs.request.min_accuracy, judged, baseline, n_held)

    n_needed = judged.needed.sum(axis=1)
    ranked = np.lexsort((n_needed, -judged.training_accuracy, -judged.accuracy))  # the last key leads
    passes = (judged.accuracy >= threshold) & (n_needed > 0)
    passed = ranked[passes[ranked]]
    diagnostics = _chain_diagnostics(sample.chains) | {
        "n_held_out": n_held,
        "baseline_accuracy": baseline,
        "best_accuracy": float(judged.accuracy.max()),
        "p_value": judged.p_value,
        "min_accuracy": threshold,
        "n_passed": len(passed),
    }
    weights = sample.bottlenecks.weights * judged.needed[:, held.n_given :, None]
    return Pool(weights[passed], judged.accuracy[passed], threshold, diagnostics)


def _chain_diagnostics(chains: pd.DataFrame) -> dict[str, object]:
    return {
        "n_chains": len(chains),
        "acceptance": float(chains["acceptance"].mean()),
        "divergences": int(chains["divergences"].sum()),
        "ess": float(chains["ess"].median()),
        "chains": chains,
        "note": _NOTE,
    }


def _threshold(asked: float | None, judged: Hardened, baseline: float, n_held: int) -> float:
    """The accuracy to reach. At least one bottleneck does, or this raises an error."""
    has_concepts = judged.needed.any(axis=1)
    contenders = judged.accuracy[has_concepts] if has_concepts.any() else judged.accuracy
    best = float(contenders.max())
    reached = f"the best reached {best:.1%} on {n_held} held-out cells (the largest class is {baseline:.1%})"
    if asked is not None and best < asked:
        raise ValueError(
            f"No proposal passes `min_accuracy={asked:g}`: {reached}. "
            "Lower it, leave it out, or raise `n_concepts`."
        )
    if not has_concepts.any() or (asked is None and judged.p_value > _SIGNIFICANCE):
        raise ValueError(
            f"No proposal passes, since none is clearly better than chance: {reached}. "
            "Try other features, another label or a larger `n_concepts`, "
            "or set your own bar in `min_accuracy`."
        )
    if asked is not None:
        return asked
    standard_error = float(np.sqrt(best * (1 - best) / n_held))
    gain = max(best - baseline, 0)
    return best - min(_TOLERANCE + standard_error, _MOST_GAIN_LOST * gain)


def choose(inputs: Inputs, pool: Pool, request: ProposalRequest) -> Pool:
    """Keep diverse sets, or single concepts. Given concepts are in every proposal, so they do not count."""
    if request.unit == "concept":
        pool = _single_concepts(pool)
    # Not every n-th row, which could miss whole classes of an interleaved table.
    compared = np.random.default_rng(0).permutation(len(inputs.x))[:_MOST_COMPARED_ROWS]
    x = with_ones_last(inputs.x[compared])
    sets = expit(pool.weights @ x.T) * pool.needed[..., None]
    distinct = without_copies(sets, pool.weights[..., :-1])
    selected = select(sets[distinct], request.n_proposals, request.selection, request.distance)
    chosen = distinct[selected]
    diagnostics = pool.diagnostics | {"n_distinct": len(distinct)}
    return Pool(pool.weights[chosen], pool.accuracy[chosen], pool.min_accuracy, diagnostics)


def _single_concepts(pool: Pool) -> Pool:
    """Make each needed concept a set of its own, with the accuracy of the set that it came from."""
    if not pool.needed.any():
        raise ValueError(
            f"`given` alone reaches {pool.accuracy.max():.1%}, and no further concept improves on that, so "
            "there is none to propose."
        )
    owners, concepts = np.nonzero(pool.needed)
    return replace(pool, weights=pool.weights[owners, concepts, None], accuracy=pool.accuracy[owners])

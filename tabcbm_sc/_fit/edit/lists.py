"""Give a network's changed concepts their lists, and weights to start from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.codes import centred_within
from ..._network.schema import HARD
from ..._network.weights import linear_weights, with_more_concepts, with_unread_concepts
from ..._stats.correlation import correlations
from ..discover.asked import association, of_fixed_lists
from ..discover.programs import SIGNIFICANT, strength_of
from ..draft import Agreement, Draft
from ..free.usage import levelled, logits_of
from ..problem import Problem
from ..target_levels import at_levels
from .plan import Wanted

# A list that follows a concept's activity this well goes on doing its job. Another one starts afresh.
_SAME_JOB_R = 0.5
_LEAST_Z = 0.1  # gives every gene a weight, and so a sign
_TINY = 1e-9


class _Start(NamedTuple):
    kernel: np.ndarray  # of every feature, on any scale
    logits: np.ndarray  # that the problem's rows are to have
    is_afresh: bool


def with_lists(
    draft: Draft, problem: Problem, wanted: list[Wanted], usable: np.ndarray
) -> tuple[Draft, np.ndarray]:
    """Also return each wanted concept's position. Dropped ones stay, unread, so that no shape changes."""
    logits, scores = draft.activity_and_scores(problem, np.arange(len(problem.rows)))
    means = scores[problem.training].mean(axis=0)
    n_new = sum(not one.sources for one in wanted)
    spare = iter(range(draft.k, draft.k + n_new))
    positions = np.array([one.sources[0] if one.sources else next(spare) for one in wanted])
    changed = {position: one for position, one in zip(positions, wanted, strict=True) if one.is_changed}
    starts = {position: _start(draft, problem, one, logits, usable) for position, one in changed.items()}

    draft = _with_blanks(draft, n_new)
    members = draft.members
    kernel = draft.kernel
    strength = draft.strength.copy()
    targets = np.zeros((len(logits), draft.k), np.float32)
    for position, one in changed.items():
        members[:, position] = one.members[usable]
        kernel[:, position] = starts[position].kernel
        targets[:, position] = starts[position].logits
        earlier = draft.strength[:, one.sources].max(axis=1, initial=0)
        strength[:, position] = np.maximum(earlier, strength_of(SIGNIFICANT) * members[:, position])

    is_unread = ~np.isin(np.arange(draft.k), positions)
    afresh = [position for position, start in starts.items() if start.is_afresh]
    is_unread[afresh] = True
    origins = draft.origins.copy()
    origins[afresh] = ""
    weights = with_unread_concepts(draft.weights, is_unread, np.pad(means, (0, n_new)))
    inputs = np.union1d(draft.inputs, np.flatnonzero(members.any(axis=1)))
    draft = replace(draft, weights=weights, strength=strength, origins=origins).widened(inputs, problem)
    draft = draft.with_arrays("linear", kernel=kernel[inputs]).with_members(members)
    # ReLU coordinates have a part in a concept's level, which training then has to restore.
    to_level = [one for one, start in starts.items() if start.is_afresh or "rho" not in draft.weights]
    return at_levels(draft, problem, targets, np.isin(np.arange(draft.k), to_level)), positions


def _with_blanks(draft: Draft, n_new: int) -> Draft:
    if not n_new:
        return draft
    closed = {"gates": {"logits": np.full((len(draft.inputs), n_new), -HARD, np.float32)}}
    agreement = draft.agreement and Agreement(*(_padded(values, n_new) for values in draft.agreement))
    return replace(
        draft,
        weights=with_more_concepts(draft.weights, closed),
        strength=_padded(draft.strength, n_new),
        origins=np.append(draft.origins, np.full(n_new, "", object)),
        agreement=agreement,
    )


def _padded(values: np.ndarray, n_concepts: int) -> np.ndarray:
    return np.concatenate([values, np.zeros((*values.shape[:-1], n_concepts), values.dtype)], axis=-1)


def _start(draft: Draft, problem: Problem, wanted: Wanted, logits: np.ndarray, usable: np.ndarray) -> _Start:
    members = wanted.members[usable]
    signs = None if wanted.signs is None else wanted.signs[usable]
    if wanted.sources:
        # Merged concepts are on where any of them was.
        activity = logits[:, wanted.sources].max(axis=1)
        kernel = _continued(draft, problem, wanted.sources, members, logits[:, wanted.sources])
        kernel = kernel if signs is None else np.abs(kernel) * signs
        has_new_genes = (members & ~draft.members[:, wanted.sources].any(axis=1)).any()
        if not has_new_genes or _follows(problem, kernel, activity):
            return _Start(kernel, activity, is_afresh=False)
    features, _ = problem.sample
    kernel = of_fixed_lists((members if signs is None else signs)[:, None], features).z[:, 0]
    usage = levelled(problem.features.project(kernel[:, None]), problem.design.stratum_codes)
    return _Start(kernel, logits_of(usage)[:, 0], is_afresh=True)


def _continued(
    draft: Draft, problem: Problem, sources: tuple[int, ...], members: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Genes keep their weights. New ones are weighed by how they go with the sources' ``logits``."""
    centred = centred_within(logits[problem.training], problem.design.stratum_codes[problem.training])
    spreads = centred.std(axis=0) + _TINY
    gain = np.exp(draft.weights["gain"]["log"][sources[0]]) if "gain" in draft.weights else 1
    # Merged concepts count alike, on the first one's scale.
    factors = spreads[0] / spreads / gain
    earlier = np.zeros(len(members))
    earlier[draft.inputs] = linear_weights(draft.weights)[:, sources] @ factors
    was_listed = earlier != 0
    z = association(problem.features.take(problem.training), centred @ factors[:, None])[:, 0]
    z = np.copysign(np.abs(z).clip(_LEAST_Z), z)
    scale = np.abs(earlier).sum() / np.abs(z[was_listed]).sum() if was_listed.any() else 1
    return np.where(was_listed, earlier, scale * z) * members


def _follows(problem: Problem, kernel: np.ndarray, activity: np.ndarray) -> bool:
    pair = np.column_stack([problem.features.project(kernel[:, None]), activity])
    pair = centred_within(pair, problem.design.stratum_codes)[problem.training]
    return bool(correlations(pair[:, :1], pair[:, 1:])[0, 0] >= _SAME_JOB_R)

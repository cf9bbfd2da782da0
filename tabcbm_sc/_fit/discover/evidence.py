"""How many directions of the label reproduce, and whether it is predictable at all."""

from dataclasses import replace

import numpy as np

from ..._core.codes import centred_within, compact
from ..._core.design import Design
from ..._core.features import Features
from .contrasts import class_contrasts, noise
from .programs import leading_directions

# The z-score from which a direction counts as a concept.
REPRODUCED = 5.0
_MOST_DIRECTIONS = 500
_PERMUTATIONS = 199
_TESTED_FEATURES = 2000


def _halves(design: Design, rng: np.random.Generator) -> np.ndarray:
    """Deal the rows of each class, or its groups, into two halves."""
    units = np.arange(len(design.codes)) if design.groups is None else compact(design.groups)
    kind = np.full(units.max() + 1, design.stratum_classes.max())
    np.minimum.at(kind, units, design.stratum_classes if design.groups is None else design.codes)
    order = rng.permutation(len(kind))
    first = np.zeros(len(kind), bool)
    first[order[np.argsort(kind[order], kind="stable")][::2]] = True
    return first[units]


def reproduction(features: Features, design: Design, rng: np.random.Generator) -> np.ndarray:
    """Find the directions in which one half's class means differ; return their z in the other half."""
    first = _halves(design, rng)
    on_both_sides = np.isin(design.codes, np.intersect1d(design.codes[first], design.codes[~first]))
    if on_both_sides.mean() < 0.5 and not design.label_is_by_group:
        # Such as cell type × condition with one sample of each condition: types still differ inside a sample.
        first = _halves(design := replace(design, groups=None), rng)
    found, tested = np.flatnonzero(first), np.flatnonzero(~first)
    if not len(tested):
        return np.zeros(1)
    contrasts = class_contrasts(features.take(found), design.take(found), from_median=False)
    if not len(contrasts.z):
        return np.zeros(1)
    effects = contrasts.effects
    rank = len(effects) - (len(effects) > 1 and design.strata is None)
    along = features.project(leading_directions(effects, min(rank, _MOST_DIRECTIONS)))
    other, cells = design.take(tested), design.stratum_classes
    n_cells = int(cells.max()) + 1
    pattern = Features.plain(centred_within(along[found], design.stratum_codes[found]))
    expected = centred_within(
        pattern.means(cells[found], n_cells)[0][other.stratum_classes], other.stratum_codes
    )
    seen = centred_within(along[tested], other.stratum_codes)
    # A class's mean along strong directions must not count again along weak ones.
    basis, triangle = np.linalg.qr(expected)
    sign = np.sign(np.diag(triangle)) * (np.abs(np.diag(triangle)) > 1e-6)
    seen = seen[:, : basis.shape[1]]
    variance, inflation = noise(Features.plain(seen), other.stratum_classes, other.groups)
    return sign * (basis * seen).sum(axis=0) / np.sqrt(variance * inflation + 1e-9)


def groups_differ(features: Features, design: Design, rng: np.random.Generator) -> bool:
    """Test a label that belongs to whole groups, by dealing it to the groups anew."""
    groups = compact(design.groups)  # type: ignore[arg-type]
    first = np.unique(groups, return_index=True)[1]
    codes, targets = design.codes[first], design.take(first).targets
    orders = rng.permuted(np.tile(np.arange(len(first)), (_PERMUTATIONS + 1, 1)), axis=1)
    orders[0] = np.arange(len(first))
    strength = np.zeros(len(orders))
    for stratum in np.unique(design.stratum_codes):
        rows = np.flatnonzero(design.stratum_codes == stratum)
        means, sizes = features.take(rows).means(groups[rows], len(first))
        if (sizes > 0).sum() > 3:
            strength += _explained(means, sizes / (sizes + np.median(sizes[sizes > 0])), targets[orders])
    # Swapping the classes' names gives the same test again.
    differs = np.array([compact(codes, codes[order]).max() > compact(codes).max() for order in orders])
    rivals = np.unique(strength[differs].round(4))
    if len(rivals) >= 100:
        return bool((rivals >= strength[0]).sum() <= 1)
    # With few groups no rank is rare enough, so the label must dwarf every other way to split them.
    return bool(len(rivals) and strength[0] > 2 * rivals.max())


def _explained(means: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each dealing of the targets, the sum of the features' outstanding moderated F statistics."""
    root = np.sqrt(weights, dtype=np.float32)[:, None]
    means = root * (means - np.average(means, axis=0, weights=weights)).astype(np.float32)
    total = (means**2).sum(axis=0)
    kept = np.argsort(-total)[:_TESTED_FEATURES]
    means, total = means[:, kept], total[kept]
    centred = targets - np.average(targets, axis=1, weights=weights)[:, None]
    basis, values, _ = np.linalg.svd((root * centred).astype(np.float32), full_matrices=False)
    used = values > 1e-4
    rank = used.sum(axis=1, keepdims=True).clip(1)
    between = np.stack(
        [((one[:, keep].T @ means) ** 2).sum(axis=0) for one, keep in zip(basis, used, strict=True)]
    )
    spare, typical = ((weights > 0).sum() - 1 - rank).clip(0), np.median(total) / ((weights > 0).sum() - 1)
    ratio = between / rank / (((total - between).clip(0) + 4 * typical + 1e-9) / (spare + 4))
    return (ratio - 1 - 3 / np.sqrt(rank)).clip(0).sum(axis=1)


def validation_z(predicted: np.ndarray, design: Design) -> float:
    """How surely predictions go with the label inside strata, with the group as the unit if there is one."""
    strata = design.stratum_codes
    agreement = (centred_within(predicted, strata) * centred_within(design.targets, strata)).sum(axis=1)
    by_unit = agreement if design.groups is None else np.bincount(design.groups, agreement)
    return float(by_unit.sum() / (np.linalg.norm(by_unit) + 1e-4))

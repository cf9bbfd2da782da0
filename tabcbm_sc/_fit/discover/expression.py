"""Find the programs of expression, and decide how many there are."""

import numpy as np

from ..._core.design import Design
from ..._core.features import Features
from .close import close_class_programs
from .contrasts import Contrasts, class_contrasts
from .factors import are_used_alike, factorise
from .programs import CLEAR, LEAST_FEATURES, SOLID, Programs


def expression_programs(
    features: Features, design: Design, *, n_directions: int, n_concepts: int | None, n_asked: int
) -> Programs:
    """``n_directions`` is how many directions of the label reproduce, and ``n_concepts`` is None for "auto".

    ``n_asked`` of the concepts will come from annotations and gene sets.
    """
    # Without strata, classes are taken to be identities, each with a program that the median class lacks.
    are_identities = design.strata is None
    contrasts = class_contrasts(features, design, from_median=are_identities)
    if not len(contrasts):
        return Programs.blank(features.n_features, 1)
    # Identities differ in one direction fewer than they have programs.
    n_shown = n_directions + 1 if are_identities and n_directions > 1 else max(n_directions, 1)
    if n_concepts is None:
        z = _well_founded_factors(contrasts, n_shown, merge=not are_identities)
    else:
        # What was asked for may be any of the programs, so all must be there to be recognised.
        z = factorise(contrasts, max(n_concepts, n_shown) if n_asked else n_concepts)

    is_one_difference = are_identities and z.shape[1] == 1
    if is_one_difference and _has_two_sides(z) and n_concepts != 1 and not n_asked:
        sides = np.hstack([z, -z]).clip(0)
        return Programs.of(sides, one_sided=True)
    # A program that rises lowers the share of every other gene.
    found = Programs.of(z, one_sided=not is_one_difference)
    if n_concepts is None and are_identities and not design.is_regression:
        found += close_class_programs(found, features, design, contrasts)
    elif n_concepts is not None:
        found = found.as_surplus((np.arange(len(found)) >= n_shown) & (_excess(z) < SOLID))
    return found


def _well_founded_factors(contrasts: Contrasts, most: int, *, merge: bool) -> np.ndarray:
    """Factorise into as many programs as are solid and, if ``merge``, are not used alike."""
    z = factorise(contrasts, most)
    n_solid = _count_solid(z)
    if n_solid < z.shape[1]:
        z = factorise(contrasts, n_solid)
    while merge and z.shape[1] > 2 and are_used_alike(contrasts, z):
        z = factorise(contrasts, z.shape[1] - 1)
    return z


def _count_solid(z: np.ndarray) -> int:
    """How many programs rest on more than a few borderline features, or on half of what is typical."""
    excess = _excess(z)
    return int((excess >= min(SOLID, np.median(excess) / 2)).sum())


def _excess(z: np.ndarray) -> np.ndarray:
    return (np.abs(z) - CLEAR).clip(0).sum(axis=0)


def _has_two_sides(z: np.ndarray) -> bool:
    """Whether the genes that go up, and those that go down, could each be a program."""
    return bool(min((z > CLEAR).sum(), (z < -CLEAR).sum()) >= LEAST_FEATURES)

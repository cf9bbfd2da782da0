"""Find the programs of expression, and decide how many there are."""

import numpy as np

from ..._core.design import Design
from ..._core.features import Features
from .close import close_class_programs
from .contrasts import class_contrasts
from .programs import SIGNIFICANT, Programs, count_solid, factorise, split_sides, used_alike

_LEAST_GENES = 3


def expression_programs(
    features: Features, design: Design, *, n_directions: int, n_concepts: int | None, n_asked: int
) -> Programs:
    """``n_directions`` is how many directions of the label reproduce, and ``n_concepts`` is None for "auto".

    ``n_asked`` of the concepts will come from annotations and gene sets.
    """
    by_strata = design.strata is not None
    contrasts = class_contrasts(features, design, from_median=not by_strata)
    if not len(contrasts.z):
        return Programs.of(np.zeros((features.n_features, 1)), one_sided=False)
    # Classes that are identities differ in one direction fewer than they have programs.
    wanted = max(n_directions, 1) + (not by_strata and n_directions > 1)
    if n_concepts is not None:
        wanted = max(n_concepts, wanted if n_asked else 1)
    z = factorise(contrasts, wanted)
    if n_concepts is None and (n_solid := count_solid(z)) < z.shape[1]:
        z = factorise(contrasts, n_solid)
    while n_concepts is None and by_strata and z.shape[1] > 2 and used_alike(contrasts, z):
        z = factorise(contrasts, z.shape[1] - 1)
    # A program that rises lowers the share of every other gene.
    found = Programs.of(z, one_sided=z.shape[1] > 1 or by_strata)
    two_sided = min((z > SIGNIFICANT + 1).sum(), (z < -SIGNIFICANT - 1).sum()) >= _LEAST_GENES
    if z.shape[1] == 1 and two_sided and not by_strata and n_concepts != 1 and not n_asked:
        found = split_sides(z)
    elif n_concepts is None and not by_strata and design.values is None:
        found += close_class_programs(found, features, design, contrasts)
    return found

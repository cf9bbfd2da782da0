"""Empty the programs that nothing but their own selection speaks for."""

from dataclasses import replace

import numpy as np

from .._core.codes import compact
from .._evidence.coherence import Halves, depth_terms, is_beyond_chance
from .discover.programs import SIGNIFICANT, Programs
from .problem import Problem

_ODD_CELLS = 2  # genes that were seen only in one and the same cell agree perfectly


def only_coherent(programs: Programs, problem: Problem) -> Programs:
    """Judge surplus programs, and those of clusters, whose genes pass any test since they made the clusters.

    A surplus program must add to the others. One of an experiment is real without being coherent.
    """
    kinds = [one.part for one in problem.evidence.found if not one.part.is_condition]
    of_clusters = all(part.may_be_clusters for part in kinds) & ~programs.settled & (programs.origins != "")
    judged = np.flatnonzero(programs.surplus | of_clusters).tolist()
    if not judged:
        return programs
    features, design = problem.sample
    is_listed = problem.allowed(programs.origins) & (programs.evidence > SIGNIFICANT)
    halves = Halves.of(features, programs.z, programs.evidence * is_listed)
    depth = depth_terms(features)

    # A donor's own levels make any genes agree.
    samples = design.stratum_codes if design.groups is None else compact(design.stratum_codes, design.groups)

    kept = ~programs.surplus
    for position in judged:
        if programs.surplus[position]:
            others = np.column_stack([depth, halves.wholes[:, kept]])
            r = halves.correlation(position, others, samples, _ODD_CELLS)
        else:
            r = halves.correlation(position, depth, design.stratum_codes)
        kept[position] = is_beyond_chance(r, len(depth), were_tested=not programs.surplus[position])
    return replace(programs, z=programs.z * kept, evidence=programs.evidence * kept)

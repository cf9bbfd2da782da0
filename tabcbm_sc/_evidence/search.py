"""Find the programs that vary between the cells of a sample. The search never sees the label."""

import numpy as np

from .._core.linear import leading_directions, varimax
from .._core.rows import ranks_from_top
from .coherence import Halves, is_beyond_chance
from .residuals import Residuals
from .sparse import sparse_z

MEMBER_Z = 3.0  # noise passes in 1 of 370 genes
LEAST_MEMBERS = 5  # fewer may be one gene's kin, such as the chains of an antibody
_MOST_PROGRAMS = 10  # each one more is one more test to adjust for
_CELLS_A_PROGRAM = 40  # in fewer, a direction is mostly their noise


def programs_in(residuals: Residuals) -> np.ndarray:
    """Genes × programs: the z-scores of the coherent programs' genes, and 0 for other genes."""
    values = residuals.values
    k = min(len(values) // _CELLS_A_PROGRAM, _MOST_PROGRAMS)
    start = varimax(leading_directions(values, k)).astype(np.float32)
    z = sparse_z(values, start, MEMBER_Z, residuals.net_of_total)
    z *= np.abs(z) >= MEMBER_Z

    is_even = ranks_from_top(np.abs(z)) % 2 == 0
    halves = Halves(values @ (z * is_even), values @ (z * ~is_even))
    no_nuisance = np.zeros((len(values), 0))
    coherent = [
        position
        for position in np.flatnonzero(np.count_nonzero(z, axis=0) >= LEAST_MEMBERS).tolist()
        if is_beyond_chance(
            halves.correlation(position, no_nuisance, residuals.stratum.samples),
            len(values),
            were_tested=False,
        )
    ]
    return z[:, coherent]

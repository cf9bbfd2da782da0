"""Find the programs that vary between the cells of a sample. The search never sees the label."""

import numpy as np

from .._core.features import Features
from .._core.linear import leading_directions, varimax
from .._core.rows import scattered
from .coherence import Halves
from .residuals import Residuals
from .sparse import sparse_z

MEMBER_Z = 3.0  # noise passes in 1 of 370 genes
LEAST_MEMBERS = 5  # fewer may be one gene's kin, such as the chains of an antibody
_MOST_PROGRAMS = 10  # each one more is one more test to adjust for
_CELLS_A_PROGRAM = 40  # in fewer, a direction is mostly their noise
_CELLS_FOR_A_HELD = 4
_COHERENT_Z = 3.5  # in the held cells; noise passes in 1 of 4,000 programs


def programs_in(residuals: Residuals) -> np.ndarray:
    """Genes × programs: the z-scores of the coherent programs' genes, and 0 for other genes."""
    values = residuals.values
    k = min(len(values) // _CELLS_A_PROGRAM, _MOST_PROGRAMS)
    held = scattered(np.arange(len(values)), len(values) // _CELLS_FOR_A_HELD)
    seen = np.delete(values, held, axis=0)
    z = _refined(seen, varimax(leading_directions(seen, k)).astype(np.float32), residuals)
    # In the cells that it was fitted to, the noise of the noisiest donors would pass for a program.
    halves = Halves.weighted(Features.plain(values[held]), z, np.abs(z))
    no_nuisance = np.zeros((len(held), 0))
    one_group = np.zeros(len(held), np.intp)
    r = np.array([halves.correlation(position, no_nuisance, one_group) for position in range(z.shape[1])])
    z = z[:, r * np.sqrt(len(held)) >= _COHERENT_Z]
    if z.size:
        z = _refined(values, z, residuals)
    return z[:, np.count_nonzero(z, axis=0) >= LEAST_MEMBERS]


def _refined(values: np.ndarray, start: np.ndarray, residuals: Residuals) -> np.ndarray:
    z = sparse_z(values, start, MEMBER_Z, residuals.net_of_total)
    return z * (np.abs(z) >= MEMBER_Z)

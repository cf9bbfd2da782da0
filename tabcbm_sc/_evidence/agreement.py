"""Whether the sums of cells move as a program's share says they should."""

import numpy as np
from scipy.special import stdtr

from .effects import Effects

_TINY = 1e-9


def agreement_p(effects: Effects, expected: np.ndarray, passing: np.ndarray) -> float:
    """A one-sided t-test of the sum of genes that each have unit length, like limma's ``fry``.

    ``expected`` has a signed weight for each of the program's genes, and ``passing`` marks those that change
    by themselves. A change of all cells in a few genes must not carry a program that happens to have them, so
    the passing ones are left out, up to half of the list.
    """
    listed = np.flatnonzero(expected[effects.features])
    if not len(listed):
        return 1.0
    weights = expected[effects.features[listed]]
    along = np.sign(weights) * effects.z[listed]
    is_kept = ~passing[effects.features[listed]] | (along <= np.median(along))
    genes = np.vstack([effects.z[listed], effects.residuals[:, listed]])
    total = genes / (np.linalg.norm(genes, axis=0) + _TINY) @ (weights * is_kept)
    error = np.linalg.norm(total[1:]) / np.sqrt(effects.freedom)
    return float(stdtr(effects.freedom, -total[0] / (error + _TINY)))

"""Find the programs that whole samples run, which a search inside the samples cannot see.

Each sample has its own level of every gene, so any direction among the samples is coherent. But those levels
are spread smoothly over the genes, and a program's few genes stand far out.
"""

import numpy as np

from ..._core.codes import centred_within, means_by
from ..._core.linear import leading_directions, median_trend, robust_deviation, varimax
from ..discover.programs import heavier_side

_MOST_PROGRAMS = 10
_ENOUGH_CELLS = 50  # in a sample, for its mean to weigh fully
_OUTLYING = 6  # in robust standard deviations among genes of like expression
_GENES_A_BIN = 200
_TINY = 1e-9


def between_samples(
    residuals: np.ndarray, samples: np.ndarray, strata: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Genes × programs: how far each gene stands out, or 0. ``residuals`` are what other programs leave."""
    means, sizes = means_by(centred_within(residuals, strata), samples)
    n_directions = min(len(np.unique(samples)) - len(np.unique(strata)), _MOST_PROGRAMS)
    if n_directions < 1:
        return np.zeros((len(levels), 0))
    weighted = means * np.sqrt(sizes.clip(max=_ENOUGH_CELLS))[:, None]
    directions = varimax(leading_directions(weighted, n_directions))
    directions -= median_trend(directions, levels, _GENES_A_BIN)
    deviations = robust_deviation(median_trend(np.abs(directions), levels, _GENES_A_BIN))
    z = directions * heavier_side(directions) / (deviations + _TINY)
    return z * (z > _OUTLYING)

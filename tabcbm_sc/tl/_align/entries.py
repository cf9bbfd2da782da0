"""Align scores with known programs, and remember how to correct each concept by each program."""

import numpy as np
import pandas as pd

from ..._stats.correlation import alignment_table, correlations
from ..._stats.score_levels import fair_to_rare, pair_levels

THRESHOLD = 0.7
# On fewer rows than these, some concept would follow any program by chance.
LEAST_ROWS, LEAST_ROWS_A_SIDE = 20, 3
_MOST_ROWS = 100_000


def program_levels(
    scores: np.ndarray, programs: pd.DataFrame, rows: np.ndarray, *, published: bool
) -> pd.DataFrame:
    """For each concept and program: their correlation on ``rows``, and the score where that is off and on.

    A program with too few annotated rows is left out.
    """
    values = programs.to_numpy(np.float32)
    rows = rows[~np.isnan(values).all(axis=1)[rows]]
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    scores, values = scores[rows], values[rows]
    # Continuous programs are cut at their middle.
    middle = (np.fmin.reduce(values, initial=np.nan) + np.fmax.reduce(values, initial=np.nan)) / 2
    states = np.where(np.isnan(values), np.nan, values > middle)
    sizes = np.array([(states == side).sum(axis=0) for side in (0, 1)])
    kept = (sizes.min(axis=0) >= LEAST_ROWS_A_SIDE) & (sizes.sum(axis=0) >= LEAST_ROWS)
    r = correlations(scores, values[:, kept])
    r = r if published else fair_to_rare(scores, states[:, kept], r)
    off, on = pair_levels(scores, states[:, kept], r, published=published) if kept.any() else (r, r)
    concept, program = np.indices(r.shape).reshape(2, -1)
    names = programs.columns.to_numpy(object)[kept][program]
    return pd.DataFrame(
        {"concept": concept, "program": names, "r": r.ravel(), "off": off.ravel(), "on": on.ravel()}
    )


def aligned(
    scores: np.ndarray, programs: pd.DataFrame, training: np.ndarray, threshold: float, *, published: bool
) -> dict[str, pd.DataFrame]:
    """The entries of ``uns[key]`` that depend on the known programs. ``training`` are row numbers."""
    return {
        "alignment": alignment_table(scores, programs, threshold),
        "program_levels": program_levels(scores, programs, training, published=published),
    }

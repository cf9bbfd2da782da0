"""Align scores with known programs, and remember how to correct each concept by each program."""

import numpy as np
import pandas as pd

from ..._core.rows import scattered
from ..._stats.correlation import alignment_table, correlations
from ..._stats.score_levels import fair_to_rare, pair_levels

# The |r| from which a concept follows a program. They then share about half their variance.
THRESHOLD = 0.7
# On fewer rows than these, some concept would follow any program by chance.
LEAST_ROWS = 20
LEAST_ROWS_A_SIDE = 3
# With so many rows, a correlation is known to about 0.003.
_MOST_ROWS = 100_000


def aligned(
    scores: np.ndarray, programs: pd.DataFrame, training: np.ndarray, threshold: float, *, is_published: bool
) -> dict[str, pd.DataFrame]:
    """The entries of ``uns[key]`` that depend on the known programs. ``training`` are row numbers."""
    return {
        "alignment": alignment_table(scores, programs, threshold),
        "program_levels": program_levels(scores, programs, training, is_published=is_published),
    }


def program_levels(
    scores: np.ndarray, programs: pd.DataFrame, rows: np.ndarray, *, is_published: bool
) -> pd.DataFrame:
    """For each concept and program: their correlation on ``rows``, and the score where that is off and on.

    A program with too few annotated rows is left out.
    """
    values = programs.to_numpy(np.float32)
    is_annotated = ~np.isnan(values).all(axis=1)
    rows = rows[is_annotated[rows]]
    rows = scattered(rows, _MOST_ROWS)
    scores = scores[rows]
    values = values[rows]
    states = _states(values)
    kept = _has_enough_rows(states)

    r = correlations(scores, values[:, kept])
    if not is_published:
        r = fair_to_rare(scores, states[:, kept], r)
    off = on = np.zeros(r.shape)
    if kept.any():
        off, on = pair_levels(scores, states[:, kept], r, is_published=is_published)

    concept, program = np.indices(r.shape).reshape(2, -1)
    names = programs.columns.to_numpy(object)[kept]
    return pd.DataFrame(
        {"concept": concept, "program": names[program], "r": r.ravel(), "off": off.ravel(), "on": on.ravel()}
    )


def _states(values: np.ndarray) -> np.ndarray:
    """0, 1 or NaN. A continuous program is cut at the middle of its range."""
    lowest = np.fmin.reduce(values, initial=np.nan)
    highest = np.fmax.reduce(values, initial=np.nan)
    middle = (lowest + highest) / 2
    return np.where(np.isnan(values), np.nan, values > middle)


def _has_enough_rows(states: np.ndarray) -> np.ndarray:
    n_off = (states == 0).sum(axis=0)
    n_on = (states == 1).sum(axis=0)
    return (np.minimum(n_off, n_on) >= LEAST_ROWS_A_SIDE) & (n_off + n_on >= LEAST_ROWS)

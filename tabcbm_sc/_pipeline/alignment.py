"""Align scores with known programs, and remember how to correct each concept by its program."""

import numpy as np
import pandas as pd

from .._stats.alignment import alignment_table, correlations
from .._stats.levels import score_levels

THRESHOLD = 0.7


def best_programs(scores: np.ndarray, programs: pd.DataFrame, *, published: bool) -> pd.DataFrame:
    """For each concept: its closest program, their correlation, and its score where that is off and on."""
    values = programs.to_numpy(np.float32)
    r = correlations(scores, values)
    best = np.abs(r).argmax(axis=1)
    r, values = r[np.arange(len(r)), best], values[:, best]
    # Continuous programs are cut at their middle.
    middle = (np.fmin.reduce(values) + np.fmax.reduce(values)) / 2
    high = np.where(np.isnan(values), np.nan, (values > middle) == (r >= 0))
    low_level, high_level = score_levels(scores, high, published=published)
    off, on = np.where(r >= 0, (low_level, high_level), (high_level, low_level))
    names = programs.columns.to_numpy(object)[best]
    return pd.DataFrame({"concept": np.arange(len(r)), "program": names, "r": r, "off": off, "on": on})


def aligned(
    scores: np.ndarray, programs: pd.DataFrame, training: np.ndarray, threshold: float, *, published: bool
) -> dict[str, pd.DataFrame]:
    """The entries of ``uns[key]`` that depend on the known programs. ``training`` are row numbers."""
    training = training[:: -(-len(training) // 100_000)]
    return {
        "alignment": alignment_table(scores, programs, threshold),
        "program_levels": best_programs(scores[training], programs.iloc[training], published=published),
    }

"""Vital signs, and an early warning when they breach their limits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.args import Seed, generator, whole_number
from ._truth import with_truth

if TYPE_CHECKING:
    from anndata import AnnData

VITALS = ("hr", "resp", "temp", "map", "o2sat")
BREACHES = ("high_hr", "high_resp", "high_temp", "low_map", "low_o2sat")
# Of each sign, in its usual unit.
_MEANS = np.array([92, 19, 37.5, 78, 95])
_SPREADS = np.array([19, 5, 0.9, 15, 3])
# How closely each sign follows a patient's overall state.
_LOADINGS = np.array([0.55, 0.45, 0.4, -0.2, -0.35])
# Saturation is a percentage.
_HIGHEST = np.array([np.inf, np.inf, np.inf, np.inf, 100])


def vitals(*, n_obs: int = 2252, rng: Seed = 0) -> AnnData:
    """Simulate an early-warning task: five vital signs, and whether at least two breach their limits.

    The limits are a heart rate above 110, a respiratory rate above 20, a temperature of 38.5 °C or more,
    a mean arterial pressure below 65 and an oxygen saturation below 92. The signs are correlated
    Gaussians; no row is a patient's.

    Parameters
    ----------
    n_obs
        Number of rows.
    rng
        Seed or generator.

    Returns
    -------
    A table with the float32 features ``hr``, ``resp``, ``temp``, ``map`` and ``o2sat``, and:

    ``obs["label"]``
        1 where two or more limits are breached, else 0; categorical.
    ``obsm["concepts"]``
        DataFrame of 0 and 1: ``high_hr``, ``high_resp``, ``high_temp``, ``low_map`` and ``low_o2sat``.
    ``varm["concept_masks"]``
        Boolean array, features × concepts.
    """
    values = _draw_vitals(whole_number("n_obs", n_obs), generator(rng))
    return early_warning(values)


def early_warning(values: np.ndarray) -> AnnData:
    """Pose the task on any rows of the five signs."""
    breached = _breaches(values)
    is_warned = breached.sum(axis=1) >= 2
    adata = with_truth(
        values.astype(np.float32),
        labels=is_warned.astype(int),
        is_on=breached,
        masks=np.eye(len(VITALS)),
        names=list(BREACHES),
        obs_prefix="row",
        var_prefix="feature",
    )
    adata.var_names = list(VITALS)
    return adata


def _draw_vitals(n_obs: int, rng: np.random.Generator) -> np.ndarray:
    """A model of one factor: mean + spread × (loading × state + √(1 − loading²) × noise)."""
    state = rng.standard_normal((n_obs, 1))
    noise = rng.standard_normal((n_obs, len(VITALS)))
    standard = state * _LOADINGS + noise * np.sqrt(1 - _LOADINGS**2)
    values = _MEANS + _SPREADS * standard
    return values.clip(0, _HIGHEST).astype(np.float32)


def _breaches(values: np.ndarray) -> np.ndarray:
    """Rows × ``BREACHES``, by the limits that :func:`vitals` states."""
    hr, resp, temp, pressure, o2sat = values.T
    return np.column_stack([hr > 110, resp > 20, temp >= 38.5, pressure < 65, o2sat < 92])

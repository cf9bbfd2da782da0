"""Vital signs, and the limits whose breach is a concept."""

import numpy as np

VITALS = ("hr", "resp", "temp", "map", "o2sat")
BREACHES = ("high_hr", "high_resp", "high_temp", "low_map", "low_o2sat")
_MEANS = np.array([92, 19, 37.5, 78, 95])
_SPREADS = np.array([19, 5, 0.9, 15, 3])
# How closely each sign follows a patient's overall state.
_LOADINGS = np.array([0.55, 0.45, 0.4, -0.2, -0.35])


def draw_vitals(n_obs: int, rng: np.random.Generator) -> np.ndarray:
    state, own = rng.standard_normal((n_obs, 1)), rng.standard_normal((n_obs, len(VITALS)))
    values = _MEANS + _SPREADS * (state * _LOADINGS + own * np.sqrt(1 - _LOADINGS**2))
    return values.clip(0, [np.inf, np.inf, np.inf, np.inf, 100]).astype(np.float32)


def breaches(values: np.ndarray) -> np.ndarray:
    hr, resp, temp, pressure, o2sat = values.T
    return np.column_stack([hr > 110, resp > 20, temp >= 38.5, pressure < 65, o2sat < 92])

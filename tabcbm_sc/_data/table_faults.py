"""What can make a query's column say nothing to a model, or the wrong thing."""

import numpy as np
from scipy.special import bdtr

from .._core.args import listing
from .table import Column, category_name

# A column is lost if the model knows its value in less than this part of the share that it did in training.
_LOST_BELOW = 0.25
# A few rows can lack a value by chance, so the loss must be this unlikely.
_CHANCE = 0.01
# One patient's rows lack the same values, so this many count as one draw. So do two new categories.
_ROWS_A_DRAW = 25
_CATEGORIES_A_DRAW = 2
# Fewer values outside the training range may be extreme rows, unless all lie far from it.
_LEAST_OUTSIDE = 10
# One patient's many rows may share a value that lies this part of the range beyond it.
_NEAR = 0.05
# Values in a larger unit can stay within a range that starts near 0, but this far below its middle.
_SHRUNK = 20


def find_fault(fitted: Column, values: np.ndarray, categories: list[str] | None) -> str | None:
    """The end of a sentence that begins with the column's name, and advice."""
    is_filled = ~np.isnan(values)
    is_known = fitted.places(values, categories) != fitted.unknown_slot
    unseen = _spelled(np.unique(values[is_filled & ~is_known]), categories)
    n_draws = max(len(values) // _ROWS_A_DRAW, len(unseen) // _CATEGORIES_A_DRAW)
    if not _is_lost(fitted, is_known.mean(), n_draws):
        return _range_fault(fitted, values[is_known]) if len(fitted.knots) > 1 else None
    if not unseen:
        return f"is blank in {1 - is_known.mean():.0%} of the rows. Fill it in"
    return (
        f"has {listing(unseen, most=4)} where the model knows {listing(fitted.categories or (), most=4)}. "
        "Spell the categories as the reference does"
    )


def _spelled(codes: np.ndarray, categories: list[str] | None) -> list[str]:
    return [category_name(code) if categories is None else categories[int(code)] for code in codes]


def _is_lost(fitted: Column, known_share: float, n_draws: int) -> bool:
    if fitted.known_share is None:
        return known_share == 0 and n_draws > 0
    chance = bdtr(int(known_share * n_draws), n_draws, fitted.known_share)
    return bool(known_share < _LOST_BELOW * fitted.known_share and chance < _CHANCE)


def _range_fault(fitted: Column, values: np.ndarray) -> str | None:
    values = values[~np.isin(values, fitted.special)]
    if not len(values) or not _is_on_another_scale(fitted.knots, values):
        return None
    return (
        f"runs from {values.min():.6g} to {values.max():.6g}, but the model was trained on about "
        f"{fitted.knots[0]:.6g} to {fitted.knots[-1]:.6g}. If the unit differs, convert it"
    )


def _is_on_another_scale(knots: np.ndarray, values: np.ndarray) -> bool:
    low = knots[0]
    high = knots[-1]
    beyond = np.maximum(low - values, values - high)
    if beyond.min() > high - low:
        return True
    amounts = values[values != 0]  # 0 is the same in any unit
    has_variety = len(np.unique(amounts)) >= _LEAST_OUTSIDE
    margin = 0 if has_variety else _NEAR * (high - low)
    n_outside = (beyond[values != 0] > margin).sum()
    if n_outside >= _LEAST_OUTSIDE and n_outside > len(amounts) / 2:
        return True
    return bool(has_variety and _SHRUNK * np.abs(amounts).max() < np.median(np.abs(knots)))

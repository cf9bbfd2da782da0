"""The values that a table's slots start from.

A column's knots stand for a quantity. Its other slots are states: categories, special codes and missing.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._core.interpolation import interpolate
from .._core.linear import leading_directions
from .._core.namespace import NUMPY
from .._core.rows import blocks
from .knots import MOST_EXACT_KNOTS
from .table import Column

# A column whose normal scores correlate with it this well is left as it is: ranks would only add noise.
_NEARLY_NORMAL = 0.998
# Down to this it has no long tail, and a network may prefer its own scale, on which its laws are linear.
_WITHOUT_LONG_TAIL = 0.85
# Rows without an effect that each state is given, so that a rare one starts near 0.
_PRIOR_ROWS = 20
# Keeps the states finite beside a quantity that says nothing of the label.
_SLOPE_RIDGE = 1e-4
# In standard deviations of the quantity, so that no state starts as an outlier.
_FARTHEST_STATE = 3
# Keeps categories apart that matter only in an interaction, and is too small to outweigh an effect.
_TIE_BREAK = 1e-4
# Interpolation makes several arrays as large as its input, and at this size they stay in the cache.
_BLOCK_VALUES = 2**16


class SlotValues(NamedTuple):
    plain: np.ndarray  # columns × slots: normal scores, and for categories their effect on the label
    standard: np.ndarray  # the same, but with quantities only standardised
    mild: np.ndarray  # for each column one of the two: normal scores only if it has a long tail
    discrete: np.ndarray  # the columns that have few different values


class _ColumnValues(NamedTuple):
    """One column's part of :class:`SlotValues`."""

    plain: np.ndarray
    standard: np.ndarray
    has_long_tail: bool


class _Standardised(NamedTuple):
    by_slot: np.ndarray
    by_row: np.ndarray


def slot_values(columns: list[Column], places: np.ndarray, targets: np.ndarray) -> SlotValues:
    """Give every column mean 0 and variance 1 on the training rows. A state without rows stands for 0."""
    shape = (len(columns), max(column.n_slots for column in columns))
    plain = np.zeros(shape, np.float32)
    standard = np.zeros(shape, np.float32)
    has_long_tail = np.zeros(len(columns), bool)
    centred_targets = targets - targets.mean(axis=0)
    places_by_column = np.ascontiguousarray(places.T)
    for position, column in enumerate(columns):
        values = _column_values(column, places_by_column[position], centred_targets)
        plain[position, : column.n_slots] = values.plain
        standard[position, : column.n_slots] = values.standard
        has_long_tail[position] = values.has_long_tail
    n_distinct = np.array([len(pd.unique(column)) for column in places_by_column])
    discrete = n_distinct <= MOST_EXACT_KNOTS
    mild = np.where(has_long_tail[:, None], plain, standard)
    return SlotValues(plain, standard, mild, discrete)


def placed_values(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Turn rows × columns of places into the numbers that they stand for, given columns × slots of those."""
    n_rows, n_columns = places.shape
    precise = values.astype(float)
    result = np.empty_like(places)
    # A block has at least as many rows as there are slots, or preparing those would take longer than it.
    block_size = max(_BLOCK_VALUES // n_columns, values.shape[1])
    for rows in blocks(n_rows, block_size):
        result[rows] = interpolate(NUMPY, precise, places[rows])
    return result


def _column_values(column: Column, places: np.ndarray, targets: np.ndarray) -> _ColumnValues:
    n_knots = len(column.knots)
    has_quantity = n_knots > 1
    plain = np.zeros(column.n_slots)
    standard = np.zeros(column.n_slots)
    has_long_tail = False
    if has_quantity:
        knots = _knot_values(column.knots, places[places < n_knots])
        has_long_tail = knots.has_long_tail
        plain[:n_knots] = knots.plain
        standard[:n_knots] = knots.standard

    slots = np.rint(places).astype(np.intp)
    slot_sizes = np.bincount(slots, minlength=column.n_slots)
    state_sizes = slot_sizes[n_knots:]
    if not state_sizes.any():
        return _ColumnValues(plain, standard, has_long_tail)
    effects = _effects(slots, slot_sizes, targets)[n_knots:]
    if has_quantity:
        # The states still stand for 0, so only the rows with a quantity add to this.
        slope = _at(plain, places) @ targets / slot_sizes[:n_knots].sum()
        states = _on_scale_of_quantity(effects, slope)
    else:
        states = _along_main_direction(effects, state_sizes)
    for values in (plain, standard):
        values[n_knots:] = states
        values[:] = _standardised(values, places).by_slot
        values[n_knots:] *= state_sizes > 0
    return _ColumnValues(plain, standard, has_long_tail)


def _knot_values(knots: np.ndarray, places: np.ndarray) -> _ColumnValues:
    """``places`` are those of the rows that have a quantity."""
    ordered = np.sort(places)
    raw = _standardised(knots, ordered)
    normal = _standardised(_normal_scores(len(knots), ordered), ordered)
    correlation = (raw.by_row * normal.by_row).mean()
    plain = raw if correlation > _NEARLY_NORMAL else normal
    return _ColumnValues(plain.by_slot, raw.by_slot, has_long_tail=correlation < _WITHOUT_LONG_TAIL)


def _normal_scores(n_knots: int, ordered: np.ndarray) -> np.ndarray:
    """Φ⁻¹(r / (n + 1)), where r is a knot's mid-rank among n sorted places (van der Waerden 1952)."""
    knot_places = np.arange(n_knots)
    n_below = np.searchsorted(ordered, knot_places, "left")
    n_up_to = np.searchsorted(ordered, knot_places, "right")
    mid_ranks = (n_below + n_up_to + 1) / 2
    return ndtri(mid_ranks / (len(ordered) + 1))


def _effects(slots: np.ndarray, slot_sizes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Slots × outputs: Σy / (n + prior) over a slot's n centred targets y (Micci-Barreca 2001)."""
    sums = [np.bincount(slots, target, len(slot_sizes)) for target in targets.T]
    return np.stack(sums, axis=1) / (slot_sizes[:, None] + _PRIOR_ROWS)


def _on_scale_of_quantity(effects: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Put each state where the quantity would say the same of the label.

    With the state's effect e and the targets' slope b on the quantity, that is e·b / (b·b + ridge).
    """
    values = effects @ slope / (slope @ slope + _SLOPE_RIDGE)
    return values.clip(-_FARTHEST_STATE, _FARTHEST_STATE)


def _along_main_direction(effects: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Project the states' effects on the direction in which those of the rows vary most."""
    weighted = effects * np.sqrt(sizes)[:, None]
    direction = leading_directions(weighted, 1)[:, 0]
    order = np.arange(len(sizes))
    values = effects @ direction + _TIE_BREAK * (order + 1) / len(sizes)
    # The direction's sign is arbitrary, so let the values rise with the order of the states.
    trend = values @ (sizes * order)
    return -values if trend < 0 else values


def _standardised(values: np.ndarray, places: np.ndarray) -> _Standardised:
    """Shift and scale slot values so that the rows at these places have mean 0 and variance 1."""
    by_row = _at(values, places)
    mean = by_row.mean()
    # An infinite spread makes a constant column exactly 0.
    spread = by_row.std() if np.ptp(by_row) > 0 else np.inf
    return _Standardised((values - mean) / spread, (by_row - mean) / spread)


def _at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate in one column."""
    return interpolate(NUMPY, values[None], places[:, None])[:, 0]

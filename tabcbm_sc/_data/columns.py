"""The values that a table's slots start from."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .table import Column

# A column whose normal scores correlate with it this well is left as it is: ranks would only add noise.
_NEARLY_NORMAL = 0.998
_PRIOR_ROWS = 20


class SlotValues(NamedTuple):
    plain: np.ndarray  # columns × slots: normal scores, and for categories their effect on the label
    standard: np.ndarray  # the same, but with quantities only standardised
    discrete: np.ndarray  # the columns that have a slot for every value


def slot_values(columns: list[Column], places: np.ndarray, targets: np.ndarray) -> SlotValues:
    """Give every column mean 0 and variance 1 on the training rows. A slot without rows stands for 0."""
    shape = (2, len(columns), max(column.n_slots for column in columns))
    result = SlotValues(*np.zeros(shape, np.float32), (places == np.rint(places)).all(axis=0))  # type: ignore[call-arg]
    targets = targets - targets.mean(axis=0)
    for position, (column, placed) in enumerate(zip(columns, np.ascontiguousarray(places.T), strict=True)):
        n_knots, slots = len(column.knots), np.rint(placed).astype(np.intp)
        counts = np.bincount(slots, minlength=column.n_slots)
        standard, plain = np.zeros((2, column.n_slots))
        if n_knots > 1:
            ordered = np.sort(placed[placed < n_knots])
            below = sum(np.searchsorted(ordered, np.arange(n_knots), side) for side in ("left", "right")) / 2
            normal = ndtri((below + 0.5) / (len(ordered) + 1))
            (standard[:n_knots], raw), (plain[:n_knots], ranked) = (
                _standardised(values, ordered) for values in (column.knots, normal)
            )
            if (raw * ranked).mean() > _NEARLY_NORMAL:
                plain = standard.copy()
        if counts[n_knots:].any():
            quantity = _at(plain, placed)
            plain[n_knots:] = standard[n_knots:] = _states(slots, counts, n_knots, quantity, targets)
        for table, values in zip(result, (plain, standard), strict=False):
            table[position, : column.n_slots] = _standardised(values, placed)[0]
            table[position, n_knots : column.n_slots] *= counts[n_knots:] > 0
    return result


def placed_values(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Turn rows × columns of places into the numbers that they stand for, given columns × slots of those."""
    result = np.empty_like(places)
    for position, one in enumerate(values):
        result[:, position] = _at(one, places[:, position])
    return result


def _at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.interp(places, np.arange(len(values)), values)


def _standardised(values: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rescale slot values so that the rows' values are standardised; return both."""
    by_row = _at(values, places)
    mean, spread = by_row.mean(), by_row.std() if np.ptp(by_row) > 0 else np.inf
    return (values - mean) / spread, (by_row - mean) / spread


def _states(
    slots: np.ndarray, counts: np.ndarray, n_knots: int, quantity: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Place categories, special codes and missing values by how the label differs in them."""
    sums = np.stack([np.bincount(slots, target, len(counts)) for target in targets.T], axis=1)[n_knots:]
    sizes = counts[n_knots:]
    effects = sums / (sizes[:, None] + _PRIOR_ROWS)
    if n_knots > 1:  # on the quantity's own scale: where it would say the same of the label
        slope = quantity @ targets / counts[:n_knots].sum()
        return (effects @ slope / (slope @ slope + 1e-4)).clip(-3, 3)
    direction = np.linalg.svd(effects * np.sqrt(sizes)[:, None], full_matrices=False)[2][0]
    # The order breaks ties, so that categories that matter only in an interaction stay apart.
    values = effects @ direction + 1e-4 * np.arange(1, len(sizes) + 1) / len(sizes)
    return values * np.sign(values @ (sizes * np.arange(len(sizes))) or 1)

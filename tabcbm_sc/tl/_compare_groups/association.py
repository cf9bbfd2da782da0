"""How nearly one variable tells another.

A variable is either codes, as integers with -1 for missing, or a quantity, as floats with NaN for missing.
"""

import numpy as np
from scipy import sparse

# Bounds the dense matrix whose norm is taken.
_MOST_LEVELS = 500


def is_quantity(values: np.ndarray) -> bool:
    return values.dtype.kind == "f"


def is_known(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values) if is_quantity(values) else values >= 0


def association(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """The largest weighted correlation between a recoding of ``a`` and one of ``b``, which miss no value.

    Codes may be recoded freely; quantities count by their order. It is 1 when any set of one side's levels
    is fixed by the other side, and 0 when either is constant. For codes this is the maximal correlation of
    Hirschfeld (1935): the largest singular value of the covariance of two orthonormal bases.
    """
    if not (np.ptp(a) and np.ptp(b)):
        return 0.0
    if _is_cut_from(a, b) or _is_cut_from(b, a):
        return 1.0
    weights = weights / weights.sum()
    left = _basis(a, weights)
    right = _basis(b, weights)
    if min(left.shape[1], right.shape[1]) > _MOST_LEVELS:
        return 1.0  # too many to show otherwise
    mean_products = (left.T @ (right * weights[:, None])).toarray()
    covariance = mean_products - np.outer(weights @ left, weights @ right)
    return float(np.linalg.norm(covariance, 2))


def _basis(values: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Rows × functions of the values that are orthonormal under the weights.

    These are each level's indicator over the root of its weight, or a quantity's standardised ranks.
    """
    codes = np.unique_inverse(values).inverse_indices
    mass = np.bincount(codes, weights)
    if not is_quantity(values):
        rows = np.arange(len(codes))
        return sparse.csr_array((mass[codes] ** -0.5, (rows, codes)))
    midranks = np.cumsum(mass) - mass / 2
    centred = midranks - 0.5
    standardised = centred / np.sqrt(mass @ centred**2)
    return sparse.csr_array(standardised[codes, None])


def _is_cut_from(codes: np.ndarray, values: np.ndarray) -> bool:
    """Whether some level of ``codes`` is exactly a range of ``values``."""
    if is_quantity(codes) or not is_quantity(values):
        return False
    sizes = np.bincount(codes)
    low = np.full(len(sizes), np.inf)
    high = np.full(len(sizes), -np.inf)
    np.minimum.at(low, codes, values)
    np.maximum.at(high, codes, values)
    ordered = np.sort(values)
    n_in_range = np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low, "left")
    return bool(((n_in_range == sizes) & (sizes > 0)).any())

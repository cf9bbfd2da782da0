"""How nearly one variable tells another."""

import numpy as np
from scipy import sparse

_MOST_LEVELS = 500


def association(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """The largest weighted correlation between a recoding of ``a`` and one of ``b``.

    Integers are codes, and may be recoded freely; floats are quantities, and count by their order. It is
    1 when any set of one side's levels is fixed by the other side, and 0 when either is constant.
    """
    if not (np.ptp(a) and np.ptp(b)):
        return 0.0
    if _cuts(a, b) or _cuts(b, a):
        return 1.0
    weights = weights / weights.sum()
    left, right = _basis(a, weights), _basis(b, weights)
    if min(left.shape[1], right.shape[1]) > _MOST_LEVELS:
        return 1.0  # too many to show otherwise
    joint = (left.T @ (right * weights[:, None])).toarray() - np.outer(weights @ left, weights @ right)
    return float(np.linalg.norm(joint, 2))


def _basis(values: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Rows × functions of the values that are orthonormal under the weights."""
    codes = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(codes, weights)
    if values.dtype.kind != "f":
        return sparse.csr_array((mass[codes] ** -0.5, (np.arange(len(codes)), codes)))
    ranks = np.cumsum(mass) - mass / 2 - 0.5
    return sparse.csr_array((ranks / np.sqrt(mass @ ranks**2))[codes, None])


def _cuts(codes: np.ndarray, values: np.ndarray) -> bool:
    """Whether some level of ``codes`` is exactly a range of ``values``."""
    if codes.dtype.kind == "f" or values.dtype.kind != "f":
        return False
    sizes, ordered = np.bincount(codes), np.sort(values)
    low, high = np.full(len(sizes), np.inf), np.full(len(sizes), -np.inf)
    np.minimum.at(low, codes, values)
    np.maximum.at(high, codes, values)
    inside = np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low, "left")
    return bool(((inside == sizes) & (sizes > 0)).any())

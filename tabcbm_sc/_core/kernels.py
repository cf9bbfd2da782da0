"""The compiled loops of ``sparse_rows``. Numba keeps them on disk, and they run without Python's lock.

Each takes a matrix as ``data`` and ``indices``, and the rows to visit as their ``starts`` and ``stops`` in
those. ``places`` gives each column of the matrix its position in the result, or -1.
"""

import numpy as np
from numba import njit
from numpy import ndarray

# Sums may be reordered, so that they vectorise. No thread is started, which keeps forks safe.
_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


@_compiled
def select(
    data: ndarray,
    indices: ndarray,
    starts: ndarray,
    stops: ndarray,
    places: ndarray,
    kept_data: ndarray,
    kept_places: ndarray,
) -> ndarray:
    ends = np.zeros(len(starts) + 1, np.int64)
    n_kept = np.uint64(0)
    for row in range(len(starts)):
        for entry in range(starts[row], stops[row]):
            # An unwanted value is overwritten by the next, since a branch would often be guessed wrong.
            place = places[indices[entry]]
            kept_data[n_kept] = data[entry]
            kept_places[n_kept] = place
            n_kept += np.uint64(place >= 0)
        ends[row + 1] = n_kept
    return ends


@_compiled
def densify(
    data: ndarray,
    indices: ndarray,
    starts: ndarray,
    stops: ndarray,
    places: ndarray,
    less: ndarray,
    out: ndarray,
) -> None:
    width = out.shape[1]
    scratch = np.empty(width + 1, np.float32)  # the first takes what has no place
    for row in range(len(starts)):
        scratch[:] = 0
        for entry in range(starts[row], stops[row]):
            scratch[np.uint32(places[indices[entry]] + 1)] += data[entry]
        for place in range(width):
            out[row, place] = scratch[place + 1] - less[place]


@_compiled
def totals(
    data: ndarray, indices: ndarray, starts: ndarray, stops: ndarray, counted: ndarray | None
) -> ndarray:
    out = np.empty(len(starts))
    for row in range(len(starts)):
        total = 0.0
        for entry in range(starts[row], stops[row]):
            total += data[entry] if counted is None else data[entry] * counted[indices[entry]]
        out[row] = total
    return out


@_compiled
def add_by_code(
    data: ndarray,
    indices: ndarray,
    starts: ndarray,
    stops: ndarray,
    codes: ndarray,
    weights: ndarray,
    power: int,
    out: ndarray,
) -> None:
    for row in range(len(starts)):
        sums = out[codes[row]]
        weight = weights[row]
        for entry in range(starts[row], stops[row]):
            value = np.float64(data[entry])
            sums[indices[entry]] += weight * (1.0 if power == 0 else value if power == 1 else value * value)


@_compiled
def scale(data: ndarray, indices: ndarray, factors: ndarray, ceilings: ndarray, out: ndarray) -> None:
    for entry in range(len(data)):
        column = indices[entry]
        out[entry] = min(data[entry] * factors[column], ceilings[column])

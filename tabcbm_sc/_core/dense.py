"""Make dense arrays, in a way that also works in a forked process."""

from typing import Any

import numpy as np
from fast_array_utils import conv
from scipy import sparse

from .parallel import dask_client

_ALIGNMENT = 64  # bytes; TensorFlow copies an array that does not start at a multiple of this


def aligned_empty(shape: tuple[int, int]) -> np.ndarray:
    """In single precision."""
    n_bytes = shape[0] * shape[1] * np.dtype(np.float32).itemsize
    room = np.empty(n_bytes + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return room[start : start + n_bytes].view(np.float32).reshape(shape)


def aligned(values: np.ndarray) -> np.ndarray:
    """A matrix in single precision that TensorFlow can read in place."""
    if values.flags.carray and not values.ctypes.data % _ALIGNMENT:
        return values
    copy = aligned_empty(values.shape)
    copy[:] = values
    return copy


def computed(value: Any) -> Any:
    """A Dask array's values, and anything else as it is."""
    if not hasattr(value, "dask"):
        return value
    if (client := dask_client()) is not None:
        from distributed import futures_of

        if futures_of(value):  # persisted blocks lie on the workers
            return client.compute(value, sync=True)
    return value.compute(scheduler="synchronous")  # a fork has lost the other schedulers' threads


def to_dense(values: Any) -> np.ndarray:
    """From any kind of array that AnnData holds."""
    values = computed(values)
    if hasattr(values, "to_memory"):
        values = values.to_memory()
    # fast-array-utils would use numba here, whose OpenMP layer ends a fork if the parent has used it too.
    if sparse.issparse(values):
        return values.toarray()
    return conv.to_dense(values, to_cpu_memory=True)

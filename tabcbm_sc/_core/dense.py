"""Make a matrix dense in a way that also works in a forked process."""

from typing import Any

import numpy as np
from fast_array_utils import conv
from scipy import sparse

from .parallel import dask_client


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

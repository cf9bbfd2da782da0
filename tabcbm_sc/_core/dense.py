"""Make a matrix dense in a way that also works in a forked process."""

from typing import Any

import numpy as np
from fast_array_utils import conv
from scipy import sparse


def to_dense(values: Any) -> np.ndarray:
    """From any kind of array that AnnData holds."""
    if hasattr(values, "dask"):  # a fork has lost the threads of Dask's other schedulers
        values = values.compute(scheduler="synchronous")
    if hasattr(values, "to_memory"):
        values = values.to_memory()
    # fast-array-utils would use numba here, whose OpenMP layer ends a fork if the parent has used it too.
    if sparse.issparse(values):
        return values.toarray()
    return conv.to_dense(values, to_cpu_memory=True)

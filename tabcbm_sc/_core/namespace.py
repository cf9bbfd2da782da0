"""Array namespaces, so that one formula serves NumPy, which predicts, and Keras, which trains.

A function that takes ``xp`` computes with that namespace alone, under the names of ``keras.ops``.
"""

from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit

type Namespace = Any  # a module, or an object that stands in for one
# An array of whichever library the namespace stands for. Those libraries share no base class.
type Tensor = Any


def numpy_like(
    module: ModuleType, *, sigmoid: Callable[[Tensor], Tensor], relu: Callable[[Tensor], Tensor]
) -> SimpleNamespace:
    """A module with NumPy's functions, and those of ``keras.ops`` that NumPy lacks."""
    namespace = SimpleNamespace(**vars(module))
    namespace.sigmoid = sigmoid
    namespace.relu = relu
    namespace.rsqrt = lambda x: 1 / module.sqrt(x)
    namespace.cast = lambda x, dtype: x.astype(dtype)
    namespace.one_hot = lambda codes, n_codes: (codes[:, None] == np.arange(n_codes)).astype(np.float32)
    return namespace


NUMPY = numpy_like(np, sigmoid=expit, relu=lambda x: np.maximum(x, 0))

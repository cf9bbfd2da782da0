"""Give a fit's concepts their names."""

from itertools import count, islice

import numpy as np

from .._model.model import Model
from .problem import Problem
from .request import Request


def name_columns(request: Request, problem: Problem, model: Model) -> dict[str, np.ndarray]:
    """Columns of the table of concepts. Those that were asked for come first."""
    return {"name": _names(request.asked, model.masks.shape[1])}


def _names(asked: list[str], k: int) -> np.ndarray:
    numbered = (f"concept_{position}" for position in count(len(asked)))
    free = (name for name in numbered if name not in asked)
    return np.array([*asked, *islice(free, k - len(asked))], object)

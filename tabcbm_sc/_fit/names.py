"""Give a fit's concepts their names."""

from itertools import count, islice
from typing import NamedTuple

import numpy as np

from .._model.model import Model
from .problem import Problem
from .request import Request


class Naming(NamedTuple):
    columns: dict[str, np.ndarray]  # of the table of concepts
    warnings: list[str]


def name_concepts(request: Request, problem: Problem, model: Model) -> Naming:
    """Those that were asked for come first."""
    return Naming({"name": _names(request.asked, model.masks.shape[1])}, [])


def _names(asked: list[str], k: int) -> np.ndarray:
    numbered = (f"concept_{position}" for position in count(len(asked)))
    free = (name for name in numbered if name not in asked)
    return np.array([*asked, *islice(free, k - len(asked))], object)

"""The fit on all genes, which a panel is chosen for and learns its concepts from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._model.model import Model
from ..._network import inference
from ..posing import draw, pose_with_tests
from ..problem import Problem
from ..request import Request
from ..run import Fit, fit
from .whole import Tested, Whole

_MOST_ROWS = 10_000  # they are made dense, and more would hardly change a covariance


@dataclass(frozen=True)
class Teacher:
    """Its features are the usable ones, by their positions among those."""

    request: Request
    problem: Problem
    tested: Tested
    fitted: Fit

    @classmethod
    def of(cls, request: Request, rng: np.random.Generator) -> "Teacher":
        problem, tested = pose_with_tests(request, draw(request, rng), rng)
        return cls(request, problem, tested, fit(replace(request, whole=Whole(request.source, tested)), rng))

    @property
    def model(self) -> Model:
        return self.fitted.model

    @cached_property
    def rows(self) -> np.ndarray:
        """The problem's rows that may choose genes. Validation rows never do."""
        return self.problem.some_training(_MOST_ROWS)

    @cached_property
    def members(self) -> np.ndarray:
        return self.model.members[self.model.usable]

    @cached_property
    def inputs(self) -> np.ndarray:
        return np.searchsorted(np.flatnonzero(self.model.usable), self.model.inputs)

    @cached_property
    def activity(self) -> np.ndarray:
        """All of the problem's rows × concepts."""
        x = self.inputs_of(np.arange(len(self.problem.rows)))
        return inference.activity_and_scores(self.model.weights, x, self.problem.design.strata)[0]

    def inputs_of(self, rows: np.ndarray) -> np.ndarray:
        """Rows × inputs, as the gates see them."""
        table = self.problem.table
        if table is None:
            return self.problem.features.dense(self.inputs, rows)
        return inference.transform(self.model.weights, table.places[np.ix_(rows, self.inputs)])

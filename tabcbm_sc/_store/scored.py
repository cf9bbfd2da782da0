"""The matrix that was scored, which users may have dropped or changed since."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.preprocessing import TablePreprocessing
from .._data.rescale import query_kind
from .._data.training import Source
from .._model.bound import BoundModel
from .read import Result


@dataclass(frozen=True)
class ScoredMatrix:
    """It is read once, when it is first needed. Its properties raise a ValueError if it is unfit."""

    result: Result

    @cached_property
    def bound(self) -> BoundModel:
        return self.result.bound()

    @cached_property
    def source(self) -> Source:
        """With the features that the fit could choose from."""
        bound = self.bound
        fitted = bound.model.preprocessing
        kind = "table" if isinstance(fitted, TablePreprocessing) else query_kind(fitted, bound.matrix)
        usable = np.isin(np.arange(len(bound.matrix.var)), bound.columns[bound.model.usable])
        return Source(bound.matrix, kind, usable)

    def source_if_any(self) -> Source | None:
        """Most scores can be tested without their matrix."""
        try:
            return self.source
        except ValueError:
            return None

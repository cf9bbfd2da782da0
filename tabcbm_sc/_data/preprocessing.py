"""What a fit learns about its matrix before it trains, so that other matrices can be read the same way."""

from dataclasses import dataclass, replace

import numpy as np

from .expression import GeneSummaries, Scaling
from .table import Column


@dataclass(frozen=True, kw_only=True)
class ExpressionPreprocessing:
    kind: str  # "counts", "log" or "scaled"
    looked_like: str  # the kind that the values suggested, which the user may have overruled
    target: float  # a training cell's total on the linear scale
    unit: float | None  # for logs, the natural log of their base. With "counts", they are normalised again
    total: float | None  # for logs, the total that cells were normalised to before they lost genes, if known
    scaling: Scaling  # of each input
    genes: GeneSummaries | None  # of every gene; None for scaled values
    floors: np.ndarray | None  # for scaled values, what each input is in a cell without it, or NaN
    totalled: np.ndarray | None = None  # marks the genes of a panel, which alone make a cell's total

    def take(self, inputs: np.ndarray) -> "ExpressionPreprocessing":
        scaling = Scaling(self.scaling.mean[inputs], self.scaling.scale[inputs])
        return replace(self, scaling=scaling, floors=None if self.floors is None else self.floors[inputs])


@dataclass(frozen=True)
class TablePreprocessing:
    columns: list[Column]  # one for each input

    def take(self, inputs: np.ndarray) -> "TablePreprocessing":
        return TablePreprocessing([self.columns[position] for position in inputs])


type Preprocessing = ExpressionPreprocessing | TablePreprocessing

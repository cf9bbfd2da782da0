"""The last stage of a stored model, which needs the scores but not the matrix."""

import numpy as np

from .._network.inference import Predictor
from .._store.read import Result
from .query import query_strata
from .score import predictions


class LabelPredictor:
    def __init__(self, result: Result) -> None:
        self.model = result.uns["model"]
        self.strata = query_strata(result.adata.obs, result.uns, result.uns["source"].get("within"))
        self.predictor = Predictor(self.model["weights"])

    def __call__(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Probabilities, or a column of values, from the scores of those rows."""
        strata = None if self.strata is None else self.strata[rows]
        return predictions(self.model, self.predictor.outputs(scores, strata))
